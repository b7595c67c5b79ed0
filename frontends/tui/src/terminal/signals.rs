//! The signals that ask CLAT to leave. None ends it before the terminal is given back.

use std::io;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use tokio::signal::unix::{self, SignalKind};

/// A program that Ctrl+C has ended may be seen to exit before the same interrupt gets here.
const LATE_INTERRUPT: Duration = Duration::from_secs(1);

pub(crate) struct Signals {
    interrupt: unix::Signal,
    terminate: unix::Signal,
    hangup: unix::Signal,
    heeds_interrupts_from: Instant,
}

impl Signals {
    pub(crate) fn listen() -> io::Result<Self> {
        Ok(Self {
            interrupt: unix::signal(SignalKind::interrupt())?,
            terminate: unix::signal(SignalKind::terminate())?,
            hangup: unix::signal(SignalKind::hangup())?,
            heeds_interrupts_from: Instant::now(),
        })
    }

    pub(crate) async fn next(&mut self) -> Signal {
        loop {
            tokio::select! {
                _ = self.terminate.recv() => return Signal::TERM,
                _ = self.hangup.recv() => return Signal::HUP,
                _ = self.interrupt.recv() => if Instant::now() >= self.heeds_interrupts_from {
                    return Signal::INT;
                },
            }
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

    /// Forgets the interrupts so far, and any that is on its way.
    pub(crate) fn forget_interrupts(&mut self) {
        self.heeds_interrupts_from = Instant::now() + LATE_INTERRUPT;
    }
}
