//! One person's place in a workspace.

use std::sync::Arc;

use clat_profiles::ModelBook;
use clat_protocol::{
    Command, CommandOutcome, CommandSpec, Error, ErrorKind, ImageDraft, ImageSource, Mode, Prompt,
    SessionChoice, SessionHandle, Status, Switch, WorkspaceHandle, split_command,
};
use tokio::sync::watch;

use crate::{mode, model, overview, sessions};

/// The names of the commands below, which no component may take.
pub const COMMAND_NAMES: &[&str] =
    &["model", "perm", "permission", "reasoning", "new", "clear", "resume", "rename", "overview"];

const SETTING_COMMANDS: [(&[&str], &str); 3] = [
    (&["model"], "Switch, add, edit or remove a model"),
    (&["perm", "permission"], "Choose what may happen without asking"),
    (&["reasoning"], "Choose how hard the model thinks"),
];
const SESSION_COMMANDS: [(&[&str], &str); 4] = [
    (&["new", "clear"], "Start an empty session"),
    (&["resume"], "Go on with one of this project's sessions"),
    (&["rename"], "Name this session"),
    (&["overview"], "Show every live session, or start one: /overview [start|worktree TASK]"),
];

pub struct Client {
    workspace: Arc<dyn WorkspaceHandle>,
    profiles: Option<ModelBook>,
    selection: watch::Sender<Selection>,
    /// Held for a whole switch, so that each session is released once.
    switching: tokio::sync::Mutex<()>,
}

#[derive(Clone)]
pub struct Selection {
    pub session: Arc<dyn SessionHandle>,
    /// It grows with each switch.
    pub generation: u64,
}

/// The images of a prompt that a command has handed back, on their way to the session that it
/// leads to, which may be in another process.
pub struct ReturnedImages(Vec<ImageSource>);

impl ReturnedImages {
    /// `session` is the one that the command was run in.
    pub async fn take(
        session: &dyn SessionHandle,
        outcome: &CommandOutcome,
    ) -> Result<Self, Error> {
        let mut sources = Vec::new();
        for id in &outcome.returned_attachments {
            let found = session.image(id).await?;
            sources.extend(
                found.map(|(image, bytes)| ImageSource::Bytes { name: image.name().into(), bytes }),
            );
        }
        Ok(Self(sources))
    }

    /// One that the present model cannot take is left behind.
    pub async fn stage(self, session: &dyn SessionHandle) -> Vec<ImageDraft> {
        let mut drafts = Vec::new();
        for source in self.0 {
            match session.stage_image(source).await {
                Ok(draft) => drafts.push(draft),
                Err(error) => tracing::warn!(%error, "a returned image was not attached"),
            }
        }
        drafts
    }
}

impl Client {
    /// The client takes over the caller's hold on `session`. With no `profiles`, the session's
    /// host has models and modes of its own, and gets the commands that choose them.
    pub fn new(
        workspace: Arc<dyn WorkspaceHandle>,
        session: Arc<dyn SessionHandle>,
        profiles: Option<ModelBook>,
    ) -> Self {
        let selection = watch::Sender::new(Selection { session, generation: 0 });
        Self { workspace, profiles, selection, switching: Default::default() }
    }

    pub fn workspace(&self) -> &Arc<dyn WorkspaceHandle> {
        &self.workspace
    }

    pub fn profiles(&self) -> Option<&ModelBook> {
        self.profiles.as_ref()
    }

    pub fn session(&self) -> Arc<dyn SessionHandle> {
        Arc::clone(&self.selection.borrow().session)
    }

    pub fn selection(&self) -> Selection {
        self.selection.borrow().clone()
    }

    /// It changes before the session that is left is released.
    pub fn watch(&self) -> watch::Receiver<Selection> {
        self.selection.subscribe()
    }

    /// A session's status, with the client's commands among its own.
    pub async fn status(&self, session: &dyn SessionHandle) -> Result<Status, Error> {
        let mut status = session.status().await?;
        let settings = SETTING_COMMANDS.iter().filter(|_| self.profiles.is_some());
        let own = settings.chain(&SESSION_COMMANDS);
        status.commands.splice(..0, own.map(|(names, about)| CommandSpec::new(names, about)));
        Ok(status)
    }

    /// Runs a slash command in the selected session, and goes where it leads. The caller runs the
    /// outcome's sequel, once it shows that session's questions.
    pub async fn run(&self, line: impl Into<Prompt>) -> Result<CommandOutcome, Error> {
        let left = self.session();
        let mut outcome = self.run_in(&*left, line).await?;
        let Some(switch) = outcome.switch.clone() else { return Ok(outcome) };
        let was_at_work = left.attach(0).await.is_ok_and(|(now, _)| !now.activity.is_idle());
        let images = ReturnedImages::take(&*left, &outcome).await?;
        let session = self.switch(switch).await?;
        outcome.returned_images = images.stage(&*session).await;
        if outcome.text.is_empty() {
            let info = session.status().await?.session;
            outcome.text = format!("Resumed: {}", info.title.unwrap_or(info.id));
        }
        if left.id() != session.id() && was_at_work {
            outcome.text += "\nThe run in the session that you left goes on. /resume shows whether it needs you.";
        }
        Ok(outcome)
    }

    /// Runs a slash command in any session. The caller acts on the outcome's switch.
    pub async fn run_in(
        &self,
        session: &dyn SessionHandle,
        line: impl Into<Prompt>,
    ) -> Result<CommandOutcome, Error> {
        let line: Prompt = line.into();
        match (split_command(&line.text), &self.profiles) {
            (("overview", arguments), _) => {
                overview::command(&*self.workspace, session, arguments).await
            }
            (("new" | "clear", _), _) => {
                let to = sessions::beside(&*self.workspace, session).await;
                Ok(CommandOutcome::switch_to(to, "Started a new session."))
            }
            (("resume", ""), _) => sessions::picker(&*self.workspace, session).await,
            (("resume", id), _) => Ok(CommandOutcome::switch_to(SessionChoice::Id(id.into()), "")),
            (("rename", title), _) => sessions::rename(session, title).await,
            (("model", arguments), Some(book)) => model::command(session, book, arguments).await,
            (("perm" | "permission", tag), Some(_)) => mode::command(session, tag).await,
            (("reasoning", level), Some(_)) => model::reasoning_command(session, level).await,
            _ => self.pass_on(session, line).await,
        }
    }

    /// Selects another session. If it cannot be opened, nothing changes.
    pub async fn switch(&self, switch: Switch) -> Result<Arc<dyn SessionHandle>, Error> {
        let _alone = self.switching.lock().await;
        self.move_to(switch).await
    }

    /// The selection. A session that was stopped, or whose process has ended, is opened again.
    pub async fn open_selection(&self) -> Result<Selection, Error> {
        if self.session().is_closed() {
            let _alone = self.switching.lock().await;
            let closed = self.session();
            let switch = |to| Switch { to, mode: None };
            // One that has had no prompt is gone.
            if closed.is_closed()
                && self.move_to(switch(SessionChoice::Id(closed.id().into()))).await.is_err()
            {
                self.move_to(switch(SessionChoice::New)).await?;
            }
        }
        Ok(self.selection())
    }

    async fn move_to(&self, switch: Switch) -> Result<Arc<dyn SessionHandle>, Error> {
        let left = self.selection();
        let mut spare = self.in_mode(self.workspace.select(switch.to).await?, switch.mode).await?;
        if left.session.id() != spare.id() || left.session.is_closed() {
            let selection = Selection { session: spare, generation: left.generation + 1 };
            spare = self.selection.send_replace(selection).session;
        }
        if let Err(error) = self.workspace.release(&*spare).await {
            tracing::error!(%error, "the session that was left did not close well");
        }
        Ok(self.session())
    }

    /// Opens the session that a switch leads to, for the caller to release.
    pub async fn open(&self, Switch { to, mode }: Switch) -> Result<Arc<dyn SessionHandle>, Error> {
        self.in_mode(self.workspace.open(to).await?, mode).await
    }

    /// It releases the session if that fails.
    async fn in_mode(
        &self,
        session: Arc<dyn SessionHandle>,
        mode: Option<Mode>,
    ) -> Result<Arc<dyn SessionHandle>, Error> {
        let Some(mode) = mode else { return Ok(session) };
        if let Err(error) = session.command(Command::SetMode(mode)).await {
            self.workspace.release(&*session).await?;
            return Err(error);
        }
        Ok(session)
    }

    async fn pass_on(
        &self,
        session: &dyn SessionHandle,
        line: Prompt,
    ) -> Result<CommandOutcome, Error> {
        match session.command(Command::Line(line)).await {
            Err(error) if error.kind == ErrorKind::UnknownCommand => {
                let commands = self.status(session).await?.commands;
                let names: Vec<_> = commands.iter().map(|it| format!("/{}", it.name)).collect();
                Err(error.kind.because(format!("{error}; the commands are {}", names.join(", "))))
            }
            outcome => outcome,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_its_name_reserved() {
        let commands = SETTING_COMMANDS.iter().chain(&SESSION_COMMANDS);
        let names: Vec<_> = commands.flat_map(|(names, _)| names.iter().copied()).collect();
        assert_eq!(names, COMMAND_NAMES);
    }
}
