//! The flags of plain `clat` and of `clat attach`, and their wiring.

use std::cell::OnceCell;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use clap::CommandFactory;
use clat_commands::{InputHistory, Startup};
use clat_exec::Exit;
use clat_profiles::{Model, ModelBook};
use clat_protocol::{ClientOptions, Error, ImageSource, Mode, Profile, Prompt, SessionChoice};
use clat_runtime::{Archive, ProjectStorage, Reach, Storage, Trust, WorkspaceSetup};
use clat_tui::{Ending, Opened, Start};

use crate::detach::StandIn;
use crate::local::Local;
use crate::{background, flags, local};

const NO_TERMINAL: &str = "this needs a terminal. For scripts and pipes, use `clat exec`";

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The first message
    prompt: Option<String>,
    // Taken only so as to say what is wrong with them.
    #[arg(hide = true)]
    more_words: Vec<String>,
    /// Go on with the session that you last worked in here
    #[arg(long = "continue", short = 'c', conflicts_with = "resume")]
    continue_latest: bool,
    /// Go on with this session, or pick one
    #[arg(long, short, value_name = "ID", alias = "session", conflicts_with = "worktree")]
    resume: Option<Option<String>>,
    /// Work on the prompt in the background, and print the session's id
    #[arg(long = "bg")]
    is_in_background: bool,
    #[command(flatten)]
    worktree: flags::Worktree,
    /// What may happen without asking [default: workspace-write]
    #[arg(long, value_parser = flags::modes())]
    mode: Option<Mode>,
    #[command(flatten)]
    message: flags::Message,
    #[command(flatten)]
    model: flags::ModelChoice,
    #[command(flatten)]
    folder: flags::Folder,
}

#[derive(clap::Args)]
pub(crate) struct Attach {
    /// A session's id, or the start of one. Without it, pick one of this project's
    id: Option<String>,
}

pub(crate) fn run(arguments: Arguments) -> Result<Exit> {
    if let Some(remedy) = slip(&arguments) {
        return Ok(Exit::Usage(remedy));
    }
    let Arguments { mut prompt, resume, model, message, mode, folder, is_in_background, .. } =
        arguments;
    let (picks_session, in_worktree) =
        (resume == Some(None), arguments.worktree.choice(&mut prompt));
    if is_in_background && prompt.as_ref().is_none_or(|text| text.trim().is_empty()) {
        let remedy = match in_worktree {
            Some(_) => "--bg needs a prompt; one word after --worktree is the worktree's name",
            None => "--bg needs a prompt, as in `clat --bg \"Fix the tests\"`",
        };
        return Ok(Exit::Usage(remedy.into()));
    } else if !is_in_background && !has_terminal() {
        return Ok(Exit::Usage(NO_TERMINAL.into()));
    } else if picks_session && (prompt.is_some() || mode.is_some()) {
        return Ok(Exit::Usage("with a prompt or --mode, --resume needs a session's id".into()));
    }
    let storage = Storage::inspect(&crate::storage_root()?)?;
    if is_in_background {
        folder.check_trust(&storage)?;
    }
    let launch = Launch {
        project: storage.project(&folder.path)?,
        folder: folder.path.canonicalize()?,
        storage,
        is_trust_given: folder.trust,
        is_live: false,
        session: in_worktree
            .unwrap_or(local::session_choice(resume.flatten(), arguments.continue_latest)),
        model_choice: model.name,
        model_changes: Profile { reasoning: message.reasoning, ..Profile::default() },
        folders: folder.further.paths,
        mode,
    };
    if is_in_background {
        return launch.in_background(prompt.unwrap_or_default(), &message.images);
    }
    let images = message.images.into_iter().map(ImageSource::File).collect();
    launch.in_terminal(Start {
        prompt,
        images,
        command: picks_session.then(|| "/resume".into()),
        ..Start::default()
    })
}

/// A session that has closed meanwhile is opened here.
pub(crate) fn attach(Attach { id }: Attach) -> Result<Exit> {
    let (root, here) = (crate::storage_root()?, PathBuf::from("."));
    let location = id.map(|id| Archive::open(&here, &root)?.locate(&id)).transpose()?;
    if !has_terminal() {
        return Ok(Exit::Usage(
            "this needs a terminal. `clat session show` prints a session".into(),
        ));
    }
    let storage = Storage::inspect(&root)?;
    let folder = location.as_ref().map_or(here, |it| it.project.clone().into());
    let start = Start { command: location.is_none().then(|| "/resume".into()), ..Start::default() };
    let launch = Launch {
        project: storage.project(&folder)?,
        folder: folder.canonicalize()?,
        storage,
        is_trust_given: false,
        is_live: location.as_ref().is_none_or(|it| it.holder.is_some()),
        session: location.map_or(SessionChoice::New, |it| SessionChoice::Id(it.id)),
        model_choice: None,
        model_changes: Profile::default(),
        folders: Vec::new(),
        mode: None,
    };
    launch.in_terminal(start)
}

/// What the user asked for as they started CLAT.
struct Launch {
    storage: Storage,
    project: ProjectStorage,
    folder: PathBuf,
    is_trust_given: bool,
    /// Another process has the session, and a model for it.
    is_live: bool,
    session: SessionChoice,
    model_choice: Option<String>,
    model_changes: Profile,
    folders: Vec<PathBuf>,
    mode: Option<Mode>,
}

impl Launch {
    fn in_terminal(self, start: Start) -> Result<Exit> {
        let (stand_in, router) = (StandIn::fork()?, Rc::new(OnceCell::new()));
        let (start, opened_router) =
            (Start { folder: self.folder.clone(), ..start }, Rc::clone(&router));
        let inputs = InputHistory::new(self.project.root.clone(), self.project.project.clone());
        let open = async move |startup: &Startup| {
            let Some(model) = self.prepare(startup).await? else { return Ok(None) };
            let Local { client, router } = self.open(model, "clat").await?;
            let can_detach = opened_router.get_or_init(|| router).listen().is_ok();
            Ok(Some(Opened { client, inputs: Some(inputs), can_detach }))
        };
        crate::block_on(async {
            match (clat_tui::run(open, start).await, router.get()) {
                (Ending::Detach, Some(router)) => background::go_on_alone(router, stand_in).await,
                (ending, _) => Ok(exit_for(ending)),
            }
        })
    }

    fn in_background(self, text: String, images: &[PathBuf]) -> Result<Exit> {
        let (stand_in, book) = (StandIn::fork()?, ModelBook::new(self.storage.root.clone()));
        let route = book.route(self.model_choice.as_deref(), self.model_changes.clone())?;
        crate::block_on(async {
            let local = self.open(Arc::new(route), "clat --bg").await?;
            let drafts = crate::exec::stage(&local.client, images).await?;
            background::run(local, Prompt { text, drafts }, stand_in).await
        })
    }

    /// None if the user does not trust the project, or gives up on setting up a model.
    async fn prepare(&self, startup: &Startup) -> Result<Option<Arc<dyn Model>>, Error> {
        let is_trusted = self.project.is_trusted()? || self.is_trust_given;
        for notice in self.storage.root.take_notices() {
            startup.warn(notice);
        }
        if !is_trusted {
            let ProjectStorage { root, project, .. } = &self.project;
            let account = local::account(self.storage.clone(), &self.folder).await?;
            if !startup.ask_for_trust(project, &account).await? {
                return Ok(None);
            }
            // Now, since the user may yet give up on setting up a model.
            root.mount()?;
            root.trust(project)?;
        }
        let book = ModelBook::new(self.storage.root.clone());
        if self.is_live {
            return Ok(Some(book.route_or_unset(None)?));
        }
        let chosen =
            startup.choose_model(&book, self.model_choice.as_deref(), self.model_changes.clone());
        Ok(chosen.await?.map(|route| Arc::new(route) as _))
    }

    async fn open(self, model: Arc<dyn Model>, client: &'static str) -> Result<Local, Error> {
        let Self { storage, session, model_choice, model_changes, folders, .. } = self;
        let setup = WorkspaceSetup {
            model_choice,
            model_changes,
            folders,
            ..WorkspaceSetup::new(Trust::Granted, model)
        };
        // Only now, as finding the plugins may compile and save code.
        let start = move || {
            local::runtime(
                storage,
                crate::plugin::package_set(),
                ClientOptions::interactive(client),
            )
        };
        let runtime = tokio::task::spawn_blocking(start).await.map_err(|_| Error::closed())??;
        let local = local::open(&runtime, &self.folder, setup, session, Reach::OneProject).await?;
        local::set_mode(&local.client, self.mode).await?;
        Ok(local)
    }
}

/// A misplaced or mistyped command must not become a task for the model.
fn slip(Arguments { prompt, more_words, .. }: &Arguments) -> Option<String> {
    let (word, cli) = (prompt.as_deref()?, crate::Cli::command());
    let is_near =
        |name: &&str| strsim::damerau_levenshtein(name, word) <= usize::from(name.len() > 4);
    let is_meant = std::env::args_os().any(|given| given == "--");
    match cli.get_subcommands().map(|command| command.get_name()).find(is_near) {
        Some(name) if !is_meant => Some(format!(
            "for the command, write `clat {name}` and then its flags. To send {word:?} as a prompt, put -- before it"
        )),
        _ => (!more_words.is_empty()).then(|| "put a prompt of several words in quotes".into()),
    }
}

pub(crate) fn has_terminal() -> bool {
    let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
    io::stdin().is_terminal() && io::stdout().is_terminal() && !is_dumb
}

pub(crate) fn exit_for(ending: Ending) -> Exit {
    match ending {
        Ending::Quit | Ending::Detach => Exit::Success,
        Ending::Signal(number) => Exit::Interrupted(number),
        Ending::Failure(message) => Exit::Failure(message),
    }
}
