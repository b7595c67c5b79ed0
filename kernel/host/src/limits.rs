//! What one instance may use, and the reasons for stopping it.

use std::time::{Duration, Instant};

use clat_engine::MAX_MEMORY_BYTES;
use tokio_util::sync::CancellationToken;
use wasmtime::ResourceLimiter;

/// After a cancel, a guest has this long to report what it had done.
const CANCEL_GRACE: Duration = Duration::from_millis(250);
const TABLE_ENTRY_BYTES: usize = size_of::<usize>();

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Roughly, WebAssembly instructions.
    pub fuel: u64,
    /// Waiting for a person or a command does not count.
    pub time: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self { fuel: 20_000_000_000, time: Duration::from_secs(60) }
    }
}

/// Completes "the component was stopped: …".
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Stop {
    #[error("it went over its memory limit of {} MiB", MAX_MEMORY_BYTES >> 20)]
    Memory,
    #[error("it ran past its time limit of {0:?}")]
    Time(Duration),
    #[error("the run was cancelled")]
    Cancelled,
    #[error("{0}")]
    Violation(String),
}

/// Counts all of an instance's memories and tables together.
#[derive(Default)]
pub(crate) struct MemoryCap {
    used: usize,
}

impl MemoryCap {
    /// A trap, where a refusal would only make most guests abort with no reason.
    fn grow(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        self.used = self.used.saturating_add(bytes);
        if self.used > MAX_MEMORY_BYTES { Err(Stop::Memory.into()) } else { Ok(true) }
    }
}

impl ResourceLimiter for MemoryCap {
    fn memory_growing(
        &mut self,
        from: usize,
        to: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(to.saturating_sub(from))
    }

    fn table_growing(
        &mut self,
        from: usize,
        to: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(to.saturating_sub(from).saturating_mul(TABLE_ENTRY_BYTES))
    }
}

pub(crate) struct Clock {
    allowance: Duration,
    deadline: Instant,
    cancel: CancellationToken,
}

impl Clock {
    pub(crate) fn start(allowance: Duration, cancel: CancellationToken) -> Self {
        Self { allowance, deadline: Instant::now() + allowance, cancel }
    }

    /// Runs `wait` off the clock.
    pub(crate) fn pause<T>(&mut self, wait: impl FnOnce() -> T) -> T {
        let began = Instant::now();
        let outcome = wait();
        self.deadline += began.elapsed();
        outcome
    }

    /// For the host's own long work, which stops as soon as it is cancelled.
    pub(crate) fn check(&self) -> Result<(), Stop> {
        if self.cancel.is_cancelled() {
            Err(Stop::Cancelled)
        } else if Instant::now() > self.deadline {
            Err(Stop::Time(self.allowance))
        } else {
            Ok(())
        }
    }

    /// For the guest, which gets a moment after a cancel.
    pub(crate) fn tick(&mut self) -> Result<(), Stop> {
        let now = Instant::now();
        if self.cancel.is_cancelled() {
            self.deadline = self.deadline.min(now + CANCEL_GRACE);
        }
        if now > self.deadline { self.check() } else { Ok(()) }
    }
}
