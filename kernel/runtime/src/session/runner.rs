//! Decides what becomes of a message, and keeps a session to one run or compaction at a time.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use clat_agent::{AutoRun, Run, RunScope, Submission, Work, account, after_turn, review_prompt};
use clat_profiles::ProfileError;
use clat_protocol::{Delivery, Error, MessageState, Prompt, Standing};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::core::Core;

/// So many of the latest messages are known by their content, to tell a repeat from a reused id.
const KEPT_DIGESTS: usize = 1024;

pub(super) struct Runner {
    core: Arc<Core>,
    /// Held while a message is admitted, and for all of a compaction. Messages wait for it in order.
    turnstile: tokio::sync::Mutex<()>,
    /// The turnstile is held for work that may take minutes.
    is_occupied: AtomicBool,
    /// The latest run, which may have ended.
    run: Mutex<Option<Arc<Run>>>,
    digests: Mutex<VecDeque<(String, u64)>>,
    /// Ends all that the user has begun so far. A cancel puts a new one in its place.
    cancel: Mutex<CancellationToken>,
    /// Ends the hooks that follow the latest run.
    after_turn: Mutex<CancellationToken>,
    closing: CancellationToken,
    /// Commands that are under way, and work that no run waits for.
    pub(super) tasks: TaskTracker,
}

impl Runner {
    pub(super) fn new(core: Arc<Core>) -> Self {
        let closing = CancellationToken::new();
        Self {
            core,
            turnstile: Default::default(),
            is_occupied: false.into(),
            run: Mutex::default(),
            digests: Mutex::default(),
            cancel: closing.child_token().into(),
            after_turn: closing.child_token().into(),
            closing,
            tasks: TaskTracker::new(),
        }
    }

    pub(super) async fn submit(
        &self,
        id: &str,
        prompt: Prompt,
        delivery: Delivery,
    ) -> Result<MessageState, Error> {
        let (cancel, queue) = (self.token(), &self.core.state.queue);
        match delivery {
            Delivery::Start if self.is_occupied() => return Err(Error::busy()),
            Delivery::Steer if self.is_occupied() => return Err(Error::idle()),
            _ => {}
        }
        let _turn = self.enter(&cancel).await?;
        let digest = digest_of(&prompt);
        if let Some(state) = self.state_of(id) {
            let is_other = self.digests.lock().iter().any(|(of, it)| of == id && *it != digest);
            return if is_other { Err(Error::id_reused(state)) } else { Ok(state) };
        }
        let message = self.core.environment().drafts.check(id, prompt, &self.core.model())?;
        let run = self.run.lock().clone();
        let is_queued = match run.filter(|_| delivery != Delivery::Start && queue.is_open()) {
            Some(run) => {
                let additions = review_prompt(&run.scope, &message.text, true).await?;
                queue.push(&message, additions).await?
            }
            None => false,
        };
        let state = if is_queued {
            MessageState::Reserved
        } else if delivery == Delivery::Steer {
            return Err(Error::idle());
        } else {
            self.start(message, None, cancel).await?;
            // It may be one that an earlier run had returned.
            queue.withdraw(id).await;
            MessageState::Committed
        };
        let mut digests = self.digests.lock();
        digests.retain(|(of, _)| of != id);
        digests.push_front((id.into(), digest));
        digests.truncate(KEPT_DIGESTS);
        Ok(state)
    }

    /// Starts the run that a component's command has asked for.
    pub(super) async fn start_for_command(
        &self,
        prompt: Prompt,
        auto_run: Option<AutoRun>,
    ) -> Result<(), Error> {
        let drafts = &self.core.environment().drafts;
        let message = drafts.check(&clat_protocol::new_id(), prompt, &self.core.model())?;
        let cancel = self.token();
        let _turn = self.enter_unless_occupied(&cancel).await?;
        self.start(message, auto_run, cancel).await
    }

    /// Starts a child's run for its parent.
    pub(super) async fn start_for_parent(
        &self,
        scope: Arc<RunScope>,
        message: Submission,
    ) -> Result<Arc<Run>, Error> {
        let _turn = self.enter(&scope.cancel).await?;
        self.launch(scope, message).await
    }

    /// Keeps runs out while `work` lasts, and lets a cancel end it.
    pub(super) async fn between_runs<T, Done: Future<Output = Result<T, Error>>>(
        &self,
        work: impl FnOnce(Arc<RunScope>) -> Done,
    ) -> Result<T, Error> {
        let cancel = self.token();
        let _turn = self.enter_unless_occupied(&cancel).await?;
        self.wait_until_idle().await?;
        self.core.recover().await?;
        let scope = self.core.scope(Work::Command, cancel.clone())?;
        let (_occupied, _over) = (Raised::new(&self.is_occupied), cancel.drop_guard());
        work(scope).await
    }

    /// A token for work that begins now, which the next cancel ends.
    pub(super) fn token(&self) -> CancellationToken {
        self.cancel.lock().child_token()
    }

    pub(super) fn cancel(&self) {
        let fresh = self.closing.child_token();
        std::mem::replace(&mut *self.cancel.lock(), fresh).cancel();
    }

    pub(super) fn is_at_rest(&self) -> bool {
        let has_run = self.run.lock().as_ref().is_some_and(|run| !run.has_ended());
        !has_run && self.tasks.is_empty() && self.turnstile.try_lock().is_ok()
    }

    pub(super) fn check_open(&self) -> Result<(), Error> {
        if self.closing.is_cancelled() { Err(Error::closed()) } else { Ok(()) }
    }

    /// Cancels all work, and lets no more begin.
    pub(super) fn abandon(&self) {
        self.closing.cancel();
    }

    /// The same, and waits for the work to end.
    pub(super) async fn stop(&self) {
        self.abandon();
        let _turn = self.turnstile.lock().await;
        let run = self.run.lock().clone();
        if let Some(run) = run {
            run.ended().await;
        }
        self.tasks.close();
        self.tasks.wait().await;
    }

    fn is_occupied(&self) -> bool {
        self.is_occupied.load(Ordering::Relaxed)
    }

    /// None for a message that is new, or that has been returned.
    fn state_of(&self, id: &str) -> Option<MessageState> {
        // In this order, a message that moves from the queue to the journal meanwhile is found.
        let is_sending = self.core.state.queue.is_sending(id);
        let recorder = &self.core.state.recorder;
        let is_journaled = recorder.state().transcript.turn_of(id).is_some();
        if is_journaled && recorder.health().is_ok() {
            Some(MessageState::Committed)
        } else {
            is_sending.then_some(MessageState::Reserved)
        }
    }

    async fn enter(
        &self,
        cancel: &CancellationToken,
    ) -> Result<tokio::sync::MutexGuard<'_, ()>, Error> {
        let turn = cancel.run_until_cancelled(self.turnstile.lock()).await;
        self.check_open()?;
        turn.ok_or_else(Error::cancelled)
    }

    async fn enter_unless_occupied(
        &self,
        cancel: &CancellationToken,
    ) -> Result<tokio::sync::MutexGuard<'_, ()>, Error> {
        if self.is_occupied() {
            return Err(Error::busy());
        }
        self.enter(cancel).await
    }

    /// A run that is winding down is waited for, so that a message which came too late to steer
    /// it can always start the next.
    async fn wait_until_idle(&self) -> Result<(), Error> {
        if self.core.state.queue.is_open() {
            return Err(Error::busy());
        }
        let run = self.run.lock().clone();
        if let Some(run) = run {
            run.ended().await;
        }
        // A local server answers one request at a time, so even a title would hold up what comes next.
        self.after_turn.lock().cancel();
        Ok(())
    }

    async fn start(
        &self,
        message: Submission,
        auto_run: Option<AutoRun>,
        cancel: CancellationToken,
    ) -> Result<(), Error> {
        let environment = self.core.environment();
        if !self.core.shared.is_trusted.load(Ordering::Relaxed) {
            return Err(Error::untrusted(&environment.project));
        }
        if self.core.model().model.is_empty() {
            return Err(ProfileError::ModelUnset.into());
        }
        self.wait_until_idle().await?;
        self.core.shared.model.renew()?;
        environment.fence.find_project()?;
        self.core.recover().await?;
        let scope = self.core.scope(Work::Run(auto_run), cancel)?;
        if self.core.shared.is_newly_trusted.swap(false, Ordering::Relaxed)
            && let Some(unused) = account(&self.core.reading_scope()).await.line(Standing::Unused)
        {
            self.core.state.notify_later(format!("{unused}. `clat doctor` says why."));
        }
        let run = self.launch(scope, message).await?;
        if *self.core.shared.selected.lock() == self.core.state.id() {
            self.select_in_background();
        }
        if environment.client.is_interactive {
            self.follow_up(run);
        }
        Ok(())
    }

    async fn launch(&self, scope: Arc<RunScope>, message: Submission) -> Result<Arc<Run>, Error> {
        let run = Run::start(scope, message).await?;
        self.core.set_latest_run(&run.scope);
        *self.run.lock() = Some(Arc::clone(&run));
        Ok(run)
    }

    /// Runs the hooks that follow a completed turn.
    fn follow_up(&self, run: Arc<Run>) {
        let cancel = self.closing.child_token();
        *self.after_turn.lock() = cancel.clone();
        self.tasks.spawn(async move {
            if let Some(event) = run.ended().await {
                after_turn(&run.scope.afterwards(cancel), event).await;
            }
        });
    }

    /// No start and no run waits for the registry of sessions, which may have thousands.
    fn select_in_background(&self) {
        let core = Arc::clone(&self.core);
        // A task that is sent off to the background is not where the user works.
        let is_by_person = core.environment().client.is_interactive && core.state.feed.is_watched();
        self.tasks.spawn_blocking(move || {
            if let Err(error) = core.shared.storage.select(core.state.id(), is_by_person) {
                core.state
                    .recorder
                    .notify(format!("The list of sessions was not updated: {error}."));
            }
        });
    }
}

/// A flag that is true until this is dropped.
struct Raised<'a>(&'a AtomicBool);

impl<'a> Raised<'a> {
    fn new(flag: &'a AtomicBool) -> Self {
        flag.store(true, Ordering::Relaxed);
        Self(flag)
    }
}

impl Drop for Raised<'_> {
    fn drop(&mut self) {
        self.0.store(false, Ordering::Relaxed);
    }
}

fn digest_of(prompt: &Prompt) -> u64 {
    let mut hasher = DefaultHasher::new();
    prompt.hash(&mut hasher);
    hasher.finish()
}
