//! The [`Port`] onto a project on this machine, from the first question to the close.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use async_trait::async_trait;
use clat_host::Lineup;
use clat_protocol::{
    Answer, Choice, CommandOutcome, Form, HistoryPage, ImageDraft, ImageSource, Mode, Port,
    PortError, Profile, Prompt, Reasoning, RunEvent, Status,
};
use clat_provider::Route;

use crate::forms::Forms;
use crate::models::{Guide, ModelBook};
use crate::{Bootstrap, Error, Events, Project, RunOptions, SessionChoice, Setup, Trust};

const ACTOR: &str = "user, at the terminal";

pub struct LocalPort {
    unopened: Mutex<Option<(Bootstrap, Launch)>>,
    project: OnceLock<Project>,
    forms: Arc<Forms>,
    events: tokio::sync::Mutex<Events>,
}

/// What the user asked for as they started CLAT.
#[non_exhaustive]
pub struct Launch {
    plugins: Box<dyn FnOnce() -> Lineup + Send + Sync>,
    pub session: SessionChoice,
    /// With [`Trust::Remembered`], a project that is not trusted yet is asked about.
    pub trust: Trust,
    /// A profile's name, or a model's id.
    pub model: Option<String>,
    pub reasoning: Option<Reasoning>,
    pub mode: Option<Mode>,
}

impl Launch {
    /// A new session with the usual model. `plugins` is called once the project is trusted, as
    /// it may have to compile and save code.
    pub fn new<P: Into<Lineup>>(plugins: impl FnOnce() -> P + Send + Sync + 'static) -> Self {
        let (session, trust) = (SessionChoice::New, Trust::Remembered);
        let plugins = Box::new(|| plugins().into());
        Self { plugins, session, trust, model: None, reasoning: None, mode: None }
    }
}

impl LocalPort {
    pub fn new(bootstrap: Bootstrap, launch: Launch) -> Self {
        bootstrap.forms.attend();
        Self {
            forms: Arc::clone(&bootstrap.forms),
            events: bootstrap.subscribers.add().into(),
            project: OnceLock::new(),
            unopened: Some((bootstrap, launch)).into(),
        }
    }

    fn project(&self) -> Result<&Project, Error> {
        self.project.get().ok_or(Error::Closed)
    }

    async fn asks_trust(&self, project: &str) -> Result<bool, Error> {
        let text = format!("{project}\n\n{}", crate::bootstrap::TRUST_MEANS);
        let choices = [Choice::new("yes", "Yes, and remember it"), Choice::new("no", "No, quit")];
        let answer = self.forms.choose(Form::new("Do you trust this folder?", text), choices);
        Ok(answer.await?.is_some_and(|value| value == "yes"))
    }

    /// Helps to set up a model if there is none to use. None if the user gives up.
    async fn route(&self, book: &ModelBook, launch: &Launch) -> Result<Option<Route>, Error> {
        let changes = Profile { reasoning: launch.reasoning, ..Profile::default() };
        let guide = Guide::new(book, &self.forms);
        let name = match book.route(launch.model.as_deref(), changes.clone()) {
            Err(Error::NoModel) => guide.add().await?,
            Err(Error::NoActiveProfile { .. }) => guide.pick_or_add().await?,
            Err(Error::NoKey { name, .. }) => guide.change(&name).await?,
            route => return route.map(Some),
        };
        let Some(name) = name else { return Ok(None) };
        book.activate(&name)?;
        book.route(Some(&name), changes).map(Some)
    }
}

impl From<Error> for PortError {
    fn from(error: Error) -> Self {
        Self(error.to_string())
    }
}

#[async_trait]
impl Port for LocalPort {
    async fn next_event(&self) -> Option<RunEvent> {
        self.events.lock().await.next().await
    }

    async fn open(&self) -> Result<bool, PortError> {
        let unopened = self.unopened.lock().unwrap_or_else(PoisonError::into_inner).take();
        let (bootstrap, launch) = unopened.ok_or(Error::Closed)?;
        bootstrap.take_notices().into_iter().for_each(|notice| self.forms.warn(notice));
        let is_trusted = bootstrap.is_trusted() || launch.trust == Trust::Granted;
        if !is_trusted && !self.asks_trust(&bootstrap.project).await? {
            return Ok(false);
        }
        let book = ModelBook(bootstrap.root.clone());
        let Some(route) = self.route(&book, &launch).await? else { return Ok(false) };

        let setup = move || Setup::new("clat", (launch.plugins)(), Arc::new(route));
        let mount = move || bootstrap.mount(Trust::Granted, setup(), launch.session);
        let project = tokio::task::spawn_blocking(mount).await.map_err(|_| Error::Closed)??;
        project.announce_notices();
        project.start_servers();
        launch.mode.inspect(|&mode| project.set_mode(mode));
        Ok(self.project.set(project).is_ok())
    }

    async fn status(&self) -> Result<Status, PortError> {
        Ok(self.project()?.status().await?)
    }

    async fn history(
        &self,
        before_seq: Option<u64>,
        messages: usize,
    ) -> Result<HistoryPage, PortError> {
        Ok(self.project()?.history(before_seq, messages))
    }

    async fn send(&self, prompt: Prompt) -> Result<(), PortError> {
        let project = self.project()?;
        Ok(match project.steer(prompt.clone()) {
            Err(Error::Idle) => {
                match project.start_run(prompt.clone(), RunOptions::default()).await {
                    // The message before this one has started a run meanwhile.
                    Err(Error::Busy) => project.steer(prompt).map_err(|_| Error::Busy),
                    started => started,
                }
            }
            steered => steered,
        }?)
    }

    async fn take_back(&self) -> Result<Option<String>, PortError> {
        Ok(self.project()?.take_back())
    }

    async fn cancel(&self) -> Result<(), PortError> {
        self.project()?.cancel();
        Ok(())
    }

    async fn answer(&self, approval_id: &str, answer: Answer) -> Result<(), PortError> {
        Ok(self.project()?.answer(approval_id, answer, ACTOR)?)
    }

    async fn reply(&self, form_id: &str, values: Option<Vec<String>>) -> Result<(), PortError> {
        Ok(self.forms.reply(form_id, values, ACTOR)?)
    }

    async fn run_command(&self, line: &str) -> Result<CommandOutcome, PortError> {
        let outcome = self.project()?.run_command(line).await;
        self.project()?.announce_notices();
        Ok(outcome?)
    }

    async fn run_shell(&self, script: &str, tell_model: bool) -> Result<(), PortError> {
        Ok(self.project()?.run_shell(script, tell_model).await?)
    }

    async fn stage_image(&self, source: ImageSource) -> Result<ImageDraft, PortError> {
        Ok(self.project()?.stage_image(source).await?)
    }

    async fn discard_image(&self, draft_id: &str) -> Result<(), PortError> {
        self.project()?.discard_image(draft_id);
        Ok(())
    }

    async fn paths(&self) -> Result<Vec<String>, PortError> {
        Ok(self.project()?.paths().await?)
    }

    async fn past_inputs(&self) -> Result<Vec<String>, PortError> {
        Ok(self.project()?.past_inputs().await?)
    }

    async fn remember_input(&self, text: &str) -> Result<(), PortError> {
        Ok(self.project()?.remember_input(text.into()).await?)
    }

    async fn close(&self) -> Result<(), PortError> {
        match self.project.get() {
            Some(project) => Ok(project.close().await?),
            None => Ok(()),
        }
    }
}
