//! The clock and the user's calendar.

// The C library reads the one zone that it needs. Jiff lists all that the system has, which would
// add a millisecond to each start.
#![allow(unsafe_code)]

/// Milliseconds since the Unix epoch, as stored times are.
pub fn now_ms() -> u64 {
    let since_epoch = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
    since_epoch.as_millis().try_into().unwrap_or(u64::MAX)
}

/// The day of such a time where the user is, as in 2026-03-01.
pub fn local_date(ms: u64) -> String {
    let seconds = (ms / 1000) as libc::time_t;
    // SAFETY: all zeros is a valid `tm`, and both pointers are to locals that outlive the call.
    let day = unsafe {
        let mut day = std::mem::zeroed();
        libc::localtime_r(&seconds, &mut day);
        day
    };
    format!("{}-{:02}-{:02}", day.tm_year + 1900, day.tm_mon + 1, day.tm_mday)
}
