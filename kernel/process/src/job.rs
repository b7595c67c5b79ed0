//! One command, from its start until the last of its processes is gone.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use clat_permission::{Command, Fence, Stdio};
use parking_lot::{Mutex, MutexGuard};
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;
use tokio::sync::{Notify, SetOnce};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::activity::Activity;
use crate::connections::Connections;
use crate::output::Buffer;
use crate::spool::Spool;
use crate::tree::{Root, Tree, Trigger};
use crate::watch::Watch;
use crate::{Output, Refusal, refusal};

const RING_BYTES: usize = 256 << 10;
const CHUNK_BYTES: usize = 64 << 10;
/// The most that a process without privileges can make a pipe hold.
const PIPE_BYTES: usize = 1 << 20;
/// Frontends get at most this much of the latest output, this often.
const LIVE_BYTES: usize = 8 << 10;
const LIVE_EVERY: Duration = Duration::from_millis(100);
/// How long output may trail the shell's exit, when a child keeps the pipe open.
const DRAIN: Duration = Duration::from_millis(100);
/// How long a process has between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_millis(500);
/// A timer that is later than this shows that CLAT was stopped, or the machine asleep.
const OVERSLEPT: Duration = Duration::from_millis(50);
/// How long it may then take to hear of an exit that happened meanwhile.
const CATCHING_UP: Duration = Duration::from_secs(2);
const BLOCKED_INPUT: Duration = Duration::from_secs(5);
const END_OF_TRANSMISSION: &[u8] = b"\x04";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Exited(i32),
    Signalled(i32),
    /// On request.
    Stopped,
    /// With the run or the session that owned it.
    Cancelled,
    /// Nobody had looked at it for too long.
    Expired,
}

pub struct Job {
    pub id: u32,
    /// The component that started it. No other can see it.
    pub(crate) owner: String,
    pub command: Command,
    pub started: Instant,
    /// None if it runs unconfined.
    pub(crate) watch: Option<Watch>,
    connections: Arc<Connections>,
    /// The variables that it has not been given.
    withheld: Vec<String>,
    fence: Arc<Fence>,
    input: tokio::sync::Mutex<Option<pipe::Sender>>,
    state: Mutex<State>,
    ending: SetOnce<Ending>,
    stop: CancellationToken,
    touched: Notify,
    /// Ends the waits that are under way, each of which holds a clone.
    release: Mutex<Arc<CancellationToken>>,
    root: Root,
    spool: Mutex<Spool>,
    pub(crate) spool_folder: PathBuf,
    /// Unlike its id, it means no other job after a resume.
    pub(crate) output_name: String,
}

struct State {
    output: Buffer,
    live: Buffer,
    /// Why it is being stopped.
    stopping: Option<Ending>,
    is_alive: bool,
    /// Its end has been read, so nothing is left to learn.
    is_spent: bool,
    has_been_read: bool,
    /// Its owner has read of the shell's exit, or been told of it.
    is_end_known: bool,
    has_filled_memory: bool,
}

/// A command that has just been started.
pub(crate) struct Started {
    pub(crate) command: Command,
    pub(crate) watch: Option<Watch>,
    pub(crate) connections: Arc<Connections>,
    pub(crate) withheld: Vec<String>,
    pub(crate) input: Option<pipe::Sender>,
    pub(crate) root: Root,
    pub(crate) spool_folder: PathBuf,
}

pub struct Report {
    /// None while the shell runs.
    pub ending: Option<Ending>,
    /// The shell or something that it started is still running.
    pub is_alive: bool,
    pub output: Output,
    pub refusals: Vec<Refusal>,
    /// Identifies the confinement. None if there is none.
    pub policy_digest: Option<String>,
}

impl Job {
    pub(crate) fn new(
        id: u32,
        owner: &str,
        Started { command, watch, connections, withheld, input, root, spool_folder }: Started,
        fence: Arc<Fence>,
        stop: CancellationToken,
    ) -> Arc<Self> {
        let state = State {
            output: Buffer::new(RING_BYTES / 2, RING_BYTES / 2),
            live: Buffer::new(0, LIVE_BYTES),
            stopping: None,
            is_alive: true,
            is_spent: false,
            has_been_read: false,
            is_end_known: false,
            has_filled_memory: false,
        };
        Arc::new(Self {
            id,
            owner: owner.into(),
            command,
            started: Instant::now(),
            watch,
            connections,
            withheld,
            fence,
            input: input.into(),
            state: state.into(),
            ending: SetOnce::new(),
            stop,
            touched: Notify::new(),
            release: Mutex::default(),
            root,
            spool: Spool::new(&spool_folder).into(),
            spool_folder,
            output_name: format!("o{:08x}", uuid::Uuid::new_v4().as_fields().0),
        })
    }

    pub fn is_confined(&self) -> bool {
        self.watch.is_some()
    }

    pub fn is_alive(&self) -> bool {
        self.state().is_alive
    }

    /// It runs on, although the call that started it has returned.
    pub(crate) fn is_in_background(&self) -> bool {
        let state = self.state();
        state.is_alive && state.has_been_read
    }

    /// The ports of the user's loopback at which it serves.
    pub fn ports(&self) -> Vec<u16> {
        self.connections.published.lock().iter().copied().collect()
    }

    pub(crate) fn is_spent(&self) -> bool {
        self.state().is_spent
    }

    /// True once, after a shell that was last seen running has exited.
    pub(crate) fn take_news_of_end(&self) -> bool {
        let mut state = self.state();
        let is_news = state.has_been_read && !state.is_end_known && self.ending.initialized();
        state.is_end_known |= is_news;
        is_news
    }

    /// None if that cannot be seen, or nothing of it runs. It blocks.
    pub fn activity(&self) -> Option<Activity> {
        Activity::of(*self.root.get().filter(|_| self.is_alive())?)
    }

    /// Waits at most `limit` for what the shell has left behind, and says whether that has gone.
    pub async fn wait_for_all(&self, limit: Duration) -> bool {
        let release = Arc::clone(&self.release.lock());
        let gone = async {
            while self.is_alive() && !release.is_cancelled() {
                self.touched.notify_one();
                sleep(LIVE_EVERY).await;
            }
        };
        tokio::time::timeout(limit, gone).await.is_ok() && !self.is_alive()
    }

    /// Ends the waits that are under way, and says whether there were any.
    pub fn release(&self) -> bool {
        let release = std::mem::take(&mut *self.release.lock());
        let is_awaited = Arc::strong_count(&release) > 1;
        release.cancel();
        is_awaited
    }

    /// All that it has printed, masked. It blocks.
    pub(crate) fn copy_output(&self, to: &mut impl io::Write) -> io::Result<()> {
        let is_alive = self.is_alive();
        if is_alive {
            self.fence.learn_all_secrets();
        }
        self.spool.lock().copy_to(to, &self.fence.masks(), is_alive)
    }

    /// Waits at most `limit` for the shell to exit, and shows `live` its output
    /// meanwhile. A cancel ends the job, unless it may outlive the run.
    pub async fn wait(
        &self,
        limit: Duration,
        cancel: &CancellationToken,
        live: impl Fn(String),
    ) -> Option<Ending> {
        self.touched.notify_one();
        let release = Arc::clone(&self.release.lock());
        let show = async {
            let mut pause = LIVE_EVERY;
            loop {
                sleep(pause).await;
                self.touched.notify_one();
                if self.state().live.is_empty() {
                    continue;
                }
                // The command may have read a secret file that is newer than itself.
                let (began, fence) = (Instant::now(), Arc::clone(&self.fence));
                if let Err(error) =
                    tokio::task::spawn_blocking(move || fence.learn_all_secrets()).await
                {
                    tracing::error!(%error, "the secret files were not read for masks");
                }
                pause = LIVE_EVERY.max(began.elapsed() * 10);
                let masks = self.fence.masks();
                let Output { head, tail, .. } = self.state().live.take(LIVE_BYTES, true, &masks);
                let text = head + &tail;
                if !text.is_empty() {
                    live(text);
                }
            }
        };
        tokio::select! {
            biased;
            _ = self.ending.wait() => {}
            () = cancel.cancelled() => if !self.command.outlives_run {
                self.end(Ending::Cancelled).await;
            },
            () = release.cancelled() => {}
            () = self.time_out(limit) => {}
            never = show => never,
        }
        self.ending.get().copied()
    }

    /// The time that a person takes to answer about a connection does not count.
    async fn time_out(&self, mut limit: Duration) {
        let mut is_deciding = self.connections.is_deciding.subscribe();
        while !limit.is_zero() {
            let _ = is_deciding.wait_for(|is_deciding| !is_deciding).await;
            let began = Instant::now();
            let _ = timeout(limit, is_deciding.wait_for(|is_deciding| *is_deciding)).await;
            if began.elapsed().saturating_sub(limit) > OVERSLEPT {
                sleep(CATCHING_UP).await;
            }
            limit = limit.saturating_sub(began.elapsed());
        }
    }

    /// What has happened since the last read. It must be called on a thread that may block.
    pub fn read(&self, limit: usize) -> Report {
        let ending = self.ending.get().copied();
        let has_news = |state: &State| state.is_alive && !state.output.is_empty();
        if has_news(&self.state()) {
            self.fence.learn_all_secrets();
        }
        let (masks, mut state) = (self.fence.masks(), self.state());
        let (is_alive, is_first) = (state.is_alive, !state.has_been_read);
        let output = state.output.take(limit, is_alive, &masks);
        state.live.take(0, is_alive, &masks);
        (state.is_spent, state.has_been_read) = (!is_alive && ending.is_some(), true);
        state.is_end_known |= ending.is_some();
        let mut refusals = Vec::from_iter(state.has_filled_memory.then_some(Refusal::Memory));
        drop(state);
        refusals.extend(self.connections.take_untold());

        let (fence, command) = (&*self.fence, &self.command);
        let has_failed = matches!(ending, Some(Ending::Exited(1..)));
        if let Some(watch) = &self.watch {
            let reader = refusal::Reader { watch, fence, command, has_failed };
            let mut read = reader.refusals(&output, is_first);
            read.retain(|refusal| !refusals.contains(refusal));
            refusals.extend(read);
        }
        let script = if is_first { command.script.as_str() } else { "" };
        let failure = has_failed.then_some(&output);
        refusals.extend(refusal::variables(&self.withheld, script, failure));
        let policy_digest = self.watch.as_ref().map(|watch| watch.digest.clone());
        Report { ending, is_alive, output, refusals, policy_digest }
    }

    /// A job that leaves its input unread for too long is ended.
    pub async fn write(&self, bytes: &[u8]) -> io::Result<()> {
        let mut input = self.input.lock().await;
        let input = input.as_mut().ok_or_else(|| io::Error::other("its input is closed"))?;
        let Ok(written) = timeout(BLOCKED_INPUT, input.write_all(bytes)).await else {
            self.stop().await;
            return Err(io::Error::other("it read none of its input for 5 s, and was stopped"));
        };
        written
    }

    /// Gives it all of its input, which it need not read.
    pub async fn feed(&self, bytes: &[u8]) {
        let input = self.input.lock().await.take();
        if let Some(mut input) = input
            && let Err(error) = input.write_all(bytes).await
        {
            tracing::debug!(%error, "a job did not take its input");
        }
    }

    pub async fn close_input(&self) -> io::Result<()> {
        if self.command.stdio == Stdio::Terminal {
            return self.write(END_OF_TRANSMISSION).await;
        }
        *self.input.lock().await = None;
        Ok(())
    }

    /// Returns once every process of the job is gone.
    pub async fn stop(&self) {
        self.end(Ending::Stopped).await;
    }

    async fn end(&self, reason: Ending) {
        self.state().stopping.get_or_insert(reason);
        self.stop.cancel();
        while self.is_alive() {
            sleep(Duration::from_millis(2)).await;
        }
        self.ending.wait().await;
    }

    /// Drives the job. What the shell left in the background lives on, and its
    /// output is still read, until the job is stopped.
    pub(crate) async fn supervise(
        self: Arc<Self>,
        (mut tree, trigger): (Tree, Trigger),
        pipe: pipe::Receiver,
        idle_limit: Option<Duration>,
        memory_filled: impl Future<Output = ()>,
    ) {
        let drained = CancellationToken::new();
        let pump = async {
            self.pump(&pipe).await;
            drained.cancel();
            std::future::pending().await
        };
        let life = async {
            let (ending, mut lingers) = tree.shell_exit().await;
            let settle = async {
                drained.cancelled().await;
                if lingers {
                    tree.gone().await;
                    lingers = false;
                }
            };
            let _ = timeout(DRAIN, settle).await;
            if lingers {
                self.drain(&pipe);
                self.conclude(ending, true).await;
                tree.gone().await;
            }
            ending
        };
        let termination = async {
            tokio::select! {
                () = self.stop_or_expiry(idle_limit) => {}
                () = memory_filled => {
                    self.state().has_filled_memory = true;
                    trigger.signal(true);
                }
            }
            for by_force in [false, true] {
                trigger.signal(by_force);
                sleep(GRACE).await;
            }
        };
        let ending = tokio::select! {
            ending = life => ending,
            () = termination => Ending::Cancelled,
            never = pump => never,
        };
        self.drain(&pipe);
        self.connections.close().await;
        self.conclude(ending, false).await;
    }

    /// Nobody hears of an end before what the command did has been looked over.
    async fn conclude(self: &Arc<Self>, ending: Ending, is_alive: bool) {
        let (job, ending) = (Arc::clone(self), self.state().stopping.unwrap_or(ending));
        let look_over = move || match &job.watch {
            Some(watch) => watch.sweep(&job.fence),
            None => job.fence.learn_all_secrets(),
        };
        if let Err(error) = tokio::task::spawn_blocking(look_over).await {
            tracing::error!(%error, "a job's protected paths were not checked");
        }
        self.state().is_alive = is_alive;
        let _ = self.ending.set(ending);
    }

    async fn stop_or_expiry(&self, idle_limit: Option<Duration>) {
        let reason = loop {
            tokio::select! {
                () = self.stop.cancelled() => break Ending::Cancelled,
                () = sleep(idle_limit.unwrap_or(Duration::MAX)) => break Ending::Expired,
                () = self.touched.notified() => {}
            }
        };
        self.state().stopping.get_or_insert(reason);
    }

    async fn pump(&self, pipe: &pipe::Receiver) {
        let mut chunk = Vec::with_capacity(CHUNK_BYTES);
        while pipe.readable().await.is_ok() {
            match pipe.try_read_buf(&mut chunk) {
                Ok(1..) => self.keep(&chunk),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                _ => break,
            }
            chunk.clear();
            // Without this, a command that never stops printing could not be stopped.
            tokio::task::consume_budget().await;
        }
    }

    /// Takes what the pipe holds now. An end can be heard of before the output that preceded it,
    /// so this asks the system and not the reactor.
    fn drain(&self, pipe: &pipe::Receiver) {
        let (mut chunk, mut taken) = (Vec::with_capacity(CHUNK_BYTES), 0);
        while taken < PIPE_BYTES
            && let Ok(1..) = rustix::io::read(pipe, rustix::buffer::spare_capacity(&mut chunk))
        {
            self.keep(&chunk);
            taken += chunk.len();
            chunk.clear();
        }
    }

    fn keep(&self, chunk: &[u8]) {
        self.spool.lock().push(chunk);
        let mut state = self.state();
        state.output.push(chunk);
        state.live.push(chunk);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }
}
