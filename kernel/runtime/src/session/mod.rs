//! A session that runs in this process.
//!
//! `runner` decides what becomes of each message, and `commands` of each command. Both work on
//! the `core`.

mod commands;
mod core;
mod extensions;
mod overview;
mod reports;
mod runner;
mod shell;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use clat_agent::{
    ChildSession, Environment, Record, Run, RunScope, SessionState, Submission, Work, blocking,
    check_image_count,
};
use clat_journal::Opened;
use clat_protocol::{
    Account, ChangedFile, Command, CommandOutcome, Delivery, Error, Events, Form, HistoryPage,
    Image, ImageDraft, ImageSource, LiveSession, MessageState, OutlineRow, Pending, Prompt,
    Questions, QueuedMessage, Response, RunEvent, SessionHandle, SessionInfo, Snapshot, Status,
};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use self::commands::Commands;
pub(crate) use self::commands::command_names;
use self::core::Core;
pub(crate) use self::core::Shared;
use self::overview::LineCounts;
use self::runner::Runner;

pub(crate) const MAX_PAGE_MESSAGES: usize = 200;

pub struct LocalSession {
    core: Arc<Core>,
    runner: Arc<Runner>,
    commands: Commands,
    line_counts: Arc<LineCounts>,
}

impl LocalSession {
    pub(crate) fn open(
        shared: Arc<Shared>,
        environment: Arc<Environment>,
        opened: Opened,
    ) -> Result<Self, Error> {
        let core = Arc::new(Core::open(shared, environment, opened)?);
        tracing::debug!(session = core.state.id(), "session opened");
        let runner = Arc::new(Runner::new(Arc::clone(&core)));
        let commands = Commands::new(Arc::clone(&core), Arc::clone(&runner));
        Ok(Self { commands, core, runner, line_counts: Arc::default() })
    }

    /// What opening the session had to mend. Whatever is not taken here comes as events.
    pub fn take_notices(&self) -> Vec<String> {
        self.state().take_notices(self.core.environment())
    }

    pub(crate) fn info(&self) -> SessionInfo {
        reports::info(self.state())
    }

    pub(crate) async fn overview(&self, info: SessionInfo) -> Result<LiveSession, Error> {
        overview::row(Arc::clone(&self.core), Arc::clone(&self.line_counts), info).await
    }

    /// Keeps its row in the overview once it has closed.
    pub(crate) async fn leave_word(&self) -> Result<(), Error> {
        let (row, root) = (self.overview(self.info()).await?, self.core.environment().root.clone());
        blocking(move || crate::unseen::add(&root, row)).await
    }

    /// Whether its latest run has ended with nobody there to see it, and nobody has come since.
    pub(crate) fn is_unseen(&self) -> bool {
        self.core.environment().client.is_interactive
            && self.info().parent.is_none()
            && self.state().feed.has_unseen_end()
    }

    pub(crate) async fn account(&self) -> Account {
        clat_agent::account(&self.core.reading_scope()).await
    }

    pub(crate) fn has_turns(&self) -> bool {
        self.state().recorder.has_turns()
    }

    /// Whether closing it now would end nothing and lose nothing.
    pub(crate) fn is_at_rest(&self) -> bool {
        let SessionState { recorder, processes, .. } = self.state();
        let is_unsaved = recorder.has_backlog() && recorder.health().is_ok();
        self.runner.is_at_rest() && !processes.has_running_jobs() && !is_unsaved
    }

    /// Tries again to write what a full disk or the like has held up.
    pub(crate) async fn save_backlog(&self) {
        if let Err(error) = self.state().recorder.save_backlog().await {
            tracing::debug!(%error, "a session still cannot be saved");
        }
    }

    /// Returns once all that it has is on the disk, if it has had a prompt.
    pub(crate) async fn save(&self) -> Result<(), Error> {
        self.state().recorder.commit_once_begun(Record::default()).await
    }

    /// Cancels its work without waiting for that.
    pub(crate) fn abandon(&self) {
        self.runner.abandon();
    }

    /// Ends its run and its commands, and lets no more begin.
    pub(crate) async fn stop(&self) {
        self.runner.abandon();
        self.state().questions.close();
        self.runner.stop().await;
    }

    pub(crate) async fn close(&self) -> Result<(), Error> {
        self.stop().await;
        if self.state().has_started() {
            match self.core.scope(Work::Command, CancellationToken::new()) {
                Ok(scope) => clat_agent::end_session(&scope).await,
                Err(error) => tracing::warn!(%error, "no hook hears of the session's end"),
            }
        }
        self.announce_notices();
        tracing::debug!(session = self.id(), "session closed");
        self.state().close().await
    }

    fn announce_notices(&self) {
        for message in self.take_notices() {
            self.state().recorder.announce(RunEvent::Notice { message });
        }
    }

    /// A script's events open with its run, so its notices wait for that.
    fn announce_notices_to_a_person(&self) {
        if self.core.environment().client.is_interactive {
            self.announce_notices();
        }
    }
}

impl ChildSession for LocalSession {
    fn state(&self) -> &SessionState {
        &self.core.state
    }

    fn scope(&self) -> Result<Arc<RunScope>, Error> {
        self.core.scope(Work::Run(None), self.runner.token())
    }

    fn start(
        &self,
        scope: Arc<RunScope>,
        prompt: Submission,
    ) -> BoxFuture<'_, Result<Arc<Run>, Error>> {
        self.runner.start_for_parent(scope, prompt).boxed()
    }
}

impl SessionHandle for LocalSession {
    fn is_closed(&self) -> bool {
        self.state().feed.is_closed()
    }

    fn id(&self) -> &str {
        self.state().id()
    }

    fn attach(&self, messages: usize) -> Pending<'_, (Snapshot, Events)> {
        Box::pin(async move {
            let (mut snapshot, events) = self.state().feed.attach();
            if messages > 0 {
                snapshot.history = self.history(Some(snapshot.history_end), messages).await?;
            }
            self.announce_notices_to_a_person();
            Ok((snapshot, events))
        })
    }

    fn submit<'a>(
        &'a self,
        id: &'a str,
        prompt: Prompt,
        delivery: Delivery,
    ) -> Pending<'a, MessageState> {
        Box::pin(async move {
            // A task of its own, so that a client which goes away leaves no message half admitted.
            let (runner, id) = (Arc::clone(&self.runner), id.to_owned());
            let submitted = tokio::spawn(async move { runner.submit(&id, prompt, delivery).await });
            submitted.await.map_err(|_| Error::closed())?
        })
    }

    fn withdraw<'a>(&'a self, id: &'a str) -> Pending<'a, Option<QueuedMessage>> {
        Box::pin(async move {
            let Some((message, described)) = self.state().queue.withdraw(id).await else {
                return Ok(None);
            };
            self.core.environment().drafts.restore(&message);
            Ok(Some(described))
        })
    }

    fn answer<'a>(&'a self, id: &'a str, response: Response, actor: &'a str) -> Pending<'a, ()> {
        Box::pin(async move { self.state().questions.answer(id, response, actor) })
    }

    fn command(&self, command: Command) -> Pending<'_, CommandOutcome> {
        Box::pin(async move {
            let outcome = self.commands.run(command).await;
            self.announce_notices_to_a_person();
            outcome
        })
    }

    fn cancel(&self) -> Pending<'_, ()> {
        Box::pin(async move {
            self.runner.cancel();
            Ok(())
        })
    }

    fn ask(&self, form: Form) -> Pending<'_, Option<Vec<String>>> {
        Box::pin(async move {
            if !self.core.environment().client.can_fill_forms {
                return Err(Questions::unattended());
            }
            self.runner.check_open()?;
            self.state().questions.ask(Form { is_for_command: true, ..form }).await
        })
    }

    fn stage_image(&self, source: ImageSource) -> Pending<'_, ImageDraft> {
        Box::pin(async move {
            check_image_count(1, &self.core.model())?;
            let core = Arc::clone(&self.core);
            blocking(move || core.environment().drafts.stage(&source)).await
        })
    }

    fn discard_image<'a>(&'a self, draft_id: &'a str) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            self.core.environment().drafts.discard(draft_id);
        })
    }

    fn status(&self) -> Pending<'_, Status> {
        Box::pin(async move {
            if !self.state().is_running() && self.core.shared.is_trusted.load(Ordering::Relaxed) {
                self.commands.find().await;
            }
            Ok(Status { commands: self.commands.list(), ..reports::status(&self.core).await? })
        })
    }

    fn history(&self, before_seq: Option<u64>, messages: usize) -> Pending<'_, HistoryPage> {
        Box::pin(async move {
            let state = self.state().recorder.state();
            let page = state.transcript.page(before_seq, messages.min(MAX_PAGE_MESSAGES));
            Ok(page.with_captions(|call| self.core.environment().host.caption(call)))
        })
    }

    fn outline(&self) -> Pending<'_, Vec<OutlineRow>> {
        Box::pin(async move { Ok(self.state().recorder.state().transcript.outline()) })
    }

    fn changed_files(&self) -> Pending<'_, Vec<ChangedFile>> {
        Box::pin(async move {
            if !self.state().is_running() {
                self.state().changes.flush().await;
            }
            Ok(reports::changed_files(&self.state().recorder.state()))
        })
    }

    fn image<'a>(&'a self, attachment_id: &'a str) -> Pending<'a, Option<(Image, Vec<u8>)>> {
        Box::pin(async move {
            let journaled = self.state().recorder.state().images.get(attachment_id).cloned();
            let Some(image) = journaled else {
                let queued = self.state().queue.picture(attachment_id);
                let unsent =
                    queued.or_else(|| self.core.environment().drafts.picture(attachment_id));
                return Ok(unsent.map(|picture| (picture.image.clone(), picture.bytes.clone())));
            };
            let attachments = Arc::clone(&self.state().attachments);
            blocking(move || Ok(Some((image.clone(), attachments.read(&image)?)))).await
        })
    }

    fn paths(&self) -> Pending<'_, Vec<String>> {
        Box::pin(async move {
            let fence = Arc::clone(&self.core.environment().fence);
            blocking(move || Ok(clat_host::project_paths(&fence))).await
        })
    }
}
