//! The only way from a frontend to a session, wherever that session runs.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use crate::{
    Account, ChangedFile, Command, CommandOutcome, Delivery, Error, Events, Form, HistoryPage,
    Image, ImageDraft, ImageSource, LiveSession, MessageState, OutlineRow, Prompt, QueuedMessage,
    Response, SessionChoice, SessionInfo, Snapshot, Status,
};

/// What a handle's methods return. With `async_trait`, the compiler proves anew for each signature
/// that a whole session is `Send`, which doubles the time to build the runtime.
pub type Pending<'a, T> = BoxFuture<'a, Result<T, Error>>;

/// One session. Any number of clients may use it at once.
///
/// A call may put a question to the user and wait for the answer, so a client keeps reading
/// events while its calls are under way.
pub trait SessionHandle: Send + Sync {
    fn id(&self) -> &str;

    /// It has been stopped, or its process has gone. Nobody holds it any longer.
    fn is_closed(&self) -> bool {
        false
    }

    /// It runs in another CLAT process, and goes on when this one ends.
    fn is_remote(&self) -> bool {
        false
    }

    /// How things stand, with the last `messages` of the history, and every event after that.
    fn attach(&self, messages: usize) -> Pending<'_, (Snapshot, Events)>;

    /// Sends a message. The same `id` twice is one message, unless the first has been returned.
    /// By the time that it returns, the event which names the message has been sent.
    fn submit<'a>(
        &'a self,
        id: &'a str,
        prompt: Prompt,
        delivery: Delivery,
    ) -> Pending<'a, MessageState>;

    /// Takes a message out of the queue, with its images as drafts. None if it is not there.
    fn withdraw<'a>(&'a self, id: &'a str) -> Pending<'a, Option<QueuedMessage>>;

    /// Answers an approval or a form. The first answer wins. `actor` says who gave it.
    fn answer<'a>(&'a self, id: &'a str, response: Response, actor: &'a str) -> Pending<'a, ()>;

    fn command(&self, command: Command) -> Pending<'_, CommandOutcome>;

    /// Stops the run, a compaction, and the user's own commands.
    fn cancel(&self) -> Pending<'_, ()>;

    /// Puts a form to every client of the session. None if the user declines.
    fn ask(&self, form: Form) -> Pending<'_, Option<Vec<String>>>;

    /// Checks and normalises an image, for a [`Prompt`] to name.
    fn stage_image(&self, source: ImageSource) -> Pending<'_, ImageDraft>;

    fn discard_image<'a>(&'a self, draft_id: &'a str) -> BoxFuture<'a, ()>;

    fn status(&self) -> Pending<'_, Status>;

    /// The last `messages` messages before a seq, in whole turns.
    fn history(&self, before_seq: Option<u64>, messages: usize) -> Pending<'_, HistoryPage>;

    /// One row for each of the latest messages.
    fn outline(&self) -> Pending<'_, Vec<OutlineRow>>;

    /// By path. A file that is again as it was is left out.
    fn changed_files(&self) -> Pending<'_, Vec<ChangedFile>>;

    /// An image of the history or the queue, with its bytes.
    fn image<'a>(&'a self, attachment_id: &'a str) -> Pending<'a, Option<(Image, Vec<u8>)>>;

    /// Its checkout's files and folders, less what is ignored or secret. A folder ends in a slash.
    fn paths(&self) -> Pending<'_, Vec<String>>;
}

/// A project's folder with its sessions.
pub trait WorkspaceHandle: Send + Sync {
    /// The canonical path of the folder.
    fn project(&self) -> &str;

    fn is_trusted(&self) -> bool;

    /// What the folder has for agents. It starts nothing, so it can be asked before the user trusts it.
    fn account(&self) -> Pending<'_, Account> {
        Box::pin(async { Ok(Account::default()) })
    }

    /// Remembers that the user trusts the folder.
    fn trust(&self) -> Pending<'_, ()>;

    /// The session stays open at least until it is released, once for each time that it was opened.
    fn open(&self, choice: SessionChoice) -> Pending<'_, Arc<dyn SessionHandle>>;

    /// Opens the session that the user turns to, which is then the one to continue.
    fn select(&self, choice: SessionChoice) -> Pending<'_, Arc<dyn SessionHandle>>;

    /// Ends nothing: a session that nobody holds closes once its run and its jobs are over.
    fn release<'a>(&'a self, session: &'a dyn SessionHandle) -> Pending<'a, ()>;

    /// The sessions whose runs closing the workspace would end, without their children.
    fn live_runs(&self) -> Vec<SessionInfo>;

    /// The latest first. With a `query`, those that have it in their title or a message.
    fn sessions(&self, query: Option<String>) -> Pending<'_, Vec<SessionInfo>>;

    /// The projects in which it can open a session, its own first.
    fn projects(&self) -> Pending<'_, Vec<String>> {
        Box::pin(async move { Ok(vec![self.project().into()]) })
    }

    /// The [`sessions`](Self::sessions) of one of those.
    fn sessions_in<'a>(
        &'a self,
        project: &'a str,
        query: Option<String>,
    ) -> Pending<'a, Vec<SessionInfo>> {
        Box::pin(async move {
            if project == self.project() {
                self.sessions(query).await
            } else {
                Err(Error::untrusted(project))
            }
        })
    }

    /// The live sessions of every project and process that have had a prompt, in order.
    fn overview(&self) -> Pending<'_, Vec<LiveSession>> {
        Box::pin(async move {
            let open = self.sessions(None).await?.into_iter().filter(SessionInfo::is_open);
            let live = open.map(|info| LiveSession { info, ..LiveSession::default() });
            Ok(LiveSession::arrange(live.collect()))
        })
    }

    /// Deletes a session with its children, unless it is at work or another process has it.
    fn delete<'a>(&'a self, _id: &'a str) -> Pending<'a, ()> {
        Box::pin(async { Err(Error::invalid("sessions cannot be deleted from here")) })
    }

    /// A page of any session's history, with no need to open it.
    fn history_of<'a>(
        &'a self,
        id: &'a str,
        before_seq: Option<u64>,
        messages: usize,
    ) -> Pending<'a, HistoryPage>;

    /// Copies a session, or its first turns, and returns the id of the copy.
    fn fork<'a>(&'a self, id: &'a str, last_turn: Option<u32>) -> Pending<'a, String>;

    /// Ends every session's run and jobs, and then their events. Closing twice is harmless.
    fn close(&self) -> Pending<'_, ()>;
}
