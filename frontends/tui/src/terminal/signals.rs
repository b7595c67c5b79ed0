//! The signals that ask CLAT to leave. None ends it before the terminal is given back.

use std::io;

use futures_util::FutureExt;
use rustix::process::Signal;
use tokio::signal::unix::{self, SignalKind};

pub(crate) struct Signals {
    interrupt: unix::Signal,
    terminate: unix::Signal,
    hangup: unix::Signal,
}

impl Signals {
    pub(crate) fn listen() -> io::Result<Self> {
        Ok(Self {
            interrupt: unix::signal(SignalKind::interrupt())?,
            terminate: unix::signal(SignalKind::terminate())?,
            hangup: unix::signal(SignalKind::hangup())?,
        })
    }

    pub(crate) async fn next(&mut self) -> Signal {
        tokio::select! {
            _ = self.terminate.recv() => Signal::TERM,
            _ = self.hangup.recv() => Signal::HUP,
            _ = self.interrupt.recv() => Signal::INT,
        }
    }

    /// For while another program has the terminal, and Ctrl+C is meant for that one.
    pub(crate) async fn next_but_interrupt(&mut self) -> Signal {
        loop {
            match self.next().await {
                Signal::INT => {}
                other => return other,
            }
        }
    }

    /// Forgets the interrupts so far.
    pub(crate) fn forget_interrupts(&mut self) {
        self.interrupt.recv().now_or_never();
    }
}
