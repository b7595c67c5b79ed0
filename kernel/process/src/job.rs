//! One command, from its start until the last process of its group is gone.

use std::os::unix::process::ExitStatusExt;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::process::Child;
use tokio::sync::SetOnce;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::Output;
use crate::output::Buffer;

/// How long output may trail the shell's exit, when a child keeps the pipe open.
const DRAIN: Duration = Duration::from_millis(100);
/// How long a process has between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_millis(500);
const GROUP_POLL: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Exited(i32),
    Signalled(i32),
    TimedOut,
    Cancelled,
}

pub struct Job {
    output: Mutex<Buffer>,
    ending: SetOnce<Ending>,
    stop: CancellationToken,
}

impl Job {
    pub(crate) fn new(stop: CancellationToken) -> Arc<Self> {
        Arc::new(Self { output: Mutex::default(), ending: SetOnce::new(), stop })
    }

    /// Waits for the shell to exit, and ends its group at `limit` or on `cancel`.
    pub async fn finish(&self, limit: Duration, cancel: &CancellationToken) -> Ending {
        let ending = tokio::select! {
            biased;
            ending = self.ending.wait() => return *ending,
            () = cancel.cancelled() => Ending::Cancelled,
            () = sleep(limit) => Ending::TimedOut,
        };
        self.stop.cancel();
        self.ending.wait().await;
        ending
    }

    /// The output since the last call.
    pub fn take_output(&self, limit: usize) -> Output {
        self.output.lock().unwrap_or_else(PoisonError::into_inner).take(limit)
    }

    /// Drives the job. What the shell left in the background lives on, and its
    /// output is still read, until the job is stopped.
    pub(crate) async fn supervise(self: Arc<Self>, mut shell: Child, pipe: pipe::Receiver) {
        let group = shell.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        let drained = CancellationToken::new();
        let pump = async {
            self.pump(pipe).await;
            drained.cancel();
            std::future::pending().await
        };
        let life = async {
            let status = shell.wait().await.ok();
            let _ = timeout(DRAIN, drained.cancelled()).await;
            let _ = self.ending.set(match status.and_then(|status| status.signal()) {
                Some(signal) => Ending::Signalled(signal),
                None => Ending::Exited(status.and_then(|status| status.code()).unwrap_or(-1)),
            });
            while group.is_some_and(|group| test_kill_process_group(group).is_ok()) {
                sleep(GROUP_POLL).await;
            }
        };
        let termination = async {
            self.stop.cancelled().await;
            for signal in [Signal::TERM, Signal::KILL] {
                group.map(|group| kill_process_group(group, signal));
                sleep(GRACE).await;
            }
        };
        tokio::select! {
            () = life => {}
            () = termination => drop(self.ending.set(Ending::Cancelled)),
            () = pump => {}
        }
    }

    async fn pump(&self, mut pipe: pipe::Receiver) {
        let mut chunk = vec![0; 64 << 10];
        while let Ok(length @ 1..) = pipe.read(&mut chunk).await {
            self.output.lock().unwrap_or_else(PoisonError::into_inner).push(&chunk[..length]);
        }
    }
}
