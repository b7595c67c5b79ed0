//! The first signal asks for a clean stop. The second exits at once.

use std::io;

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

/// Resolves to the first signal's number.
///
/// It listens on a thread of its own, so that the second signal works even
/// while the main one is stuck writing to a full pipe.
pub(crate) fn interrupt() -> io::Result<impl Future<Output = u8>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let [mut interrupt, mut terminate, mut hangup] = {
        let _context = runtime.enter();
        [
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
            signal(SignalKind::hangup())?,
        ]
    };
    let (sender, first) = oneshot::channel();
    std::thread::Builder::new().name("signals".into()).spawn(move || {
        let mut next = || {
            runtime.block_on(async {
                tokio::select! {
                    _ = hangup.recv() => 1,
                    _ = interrupt.recv() => 2,
                    _ = terminate.recv() => 15,
                }
            })
        };
        let _ = sender.send(next());
        std::process::exit(128 + i32::from(next()));
    })?;
    Ok(async { first.await.unwrap_or(2) })
}
