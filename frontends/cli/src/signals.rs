//! The first signal asks for a clean stop. The second exits at once.

use std::io;
use std::task::Poll;

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

/// Resolves to the first signal's number.
///
/// It listens on a thread of its own, so that the second signal works even
/// while the main one is stuck writing to a full pipe.
pub(crate) fn interrupt() -> io::Result<impl Future<Output = u8>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    // Under `nohup`, a hangup is meant to pass unnoticed.
    let kinds = [SignalKind::interrupt(), SignalKind::terminate()].into_iter();
    let kinds = kinds.chain(Some(SignalKind::hangup()).filter(|&kind| !is_ignored(kind)));
    let mut listeners = {
        let _context = runtime.enter();
        kinds
            .map(|kind| Ok((kind.as_raw_value() as u8, signal(kind)?)))
            .collect::<io::Result<Vec<_>>>()?
    };
    let (sender, first) = oneshot::channel();
    std::thread::Builder::new().name("signals".into()).spawn(move || {
        let mut next = || {
            runtime.block_on(std::future::poll_fn(|context| {
                let mut numbers = listeners.iter_mut().filter_map(|(number, listener)| {
                    listener.poll_recv(context).is_ready().then_some(*number)
                });
                numbers.next().map_or(Poll::Pending, Poll::Ready)
            }))
        };
        let _ = sender.send(next());
        std::process::exit(128 + i32::from(next()));
    })?;
    Ok(async { first.await.unwrap_or(2) })
}

// No safe interface reads a signal's disposition.
#[allow(unsafe_code)]
fn is_ignored(kind: SignalKind) -> bool {
    // SAFETY: with no new action the call only fills in `current`, for which zeros are valid.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(kind.as_raw_value(), std::ptr::null(), &raw mut current);
        current.sa_sigaction == libc::SIG_IGN
    }
}
