//! The flags of plain `clat`, and its wiring.

use std::io::{self, IsTerminal};
use std::sync::Arc;

use anyhow::Result;
use clap::CommandFactory;
use clat_app::{Bootstrap, Launch, LocalPort, SessionChoice, Trust};
use clat_exec::Exit;
use clat_protocol::{ImageSource, Mode, Port};
use clat_tui::{Ending, Start};

use crate::flags;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The first message
    prompt: Option<String>,
    // Taken only so as to say what is wrong with them.
    #[arg(hide = true)]
    more_words: Vec<String>,
    /// Go on with this project's latest session
    #[arg(long = "continue", short = 'c', conflicts_with = "resume")]
    continue_latest: bool,
    /// Go on with this session, or pick one
    #[arg(long, short, value_name = "ID", alias = "session")]
    resume: Option<Option<String>>,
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

pub(crate) fn run(arguments: Arguments) -> Result<Exit> {
    if let Some(remedy) = slip(&arguments) {
        return Ok(Exit::Usage(remedy));
    } else if !has_terminal() {
        let remedy = "this needs a terminal. For scripts and pipes, use `clat exec`";
        return Ok(Exit::Usage(remedy.into()));
    }
    let Arguments { prompt, resume, model, message, mode, folder, .. } = arguments;
    let picks_session = resume == Some(None);
    if picks_session && (prompt.is_some() || mode.is_some()) {
        return Ok(Exit::Usage("with a prompt or --mode, --resume needs a session's id".into()));
    }
    let bootstrap = Bootstrap::open(&folder.path, &crate::storage_root()?)?;
    let mut launch = Launch::new(crate::plugin::lineup);
    launch.session = match resume.flatten() {
        Some(id) => SessionChoice::Id(id),
        None if arguments.continue_latest => SessionChoice::Latest,
        None => SessionChoice::New,
    };
    launch.trust = if folder.trust { Trust::Granted } else { Trust::Remembered };
    (launch.model, launch.reasoning, launch.mode) = (model.name, message.reasoning, mode);
    let start = Start {
        folder: folder.path.canonicalize()?,
        prompt,
        command: picks_session.then(|| "/resume".into()),
        images: message.images.into_iter().map(ImageSource::File).collect(),
        subcommand: "",
    };
    show(Arc::new(LocalPort::new(bootstrap, launch)), start)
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

pub(crate) fn show(port: Arc<dyn Port>, start: Start) -> Result<Exit> {
    Ok(match crate::block_on(async { Ok(clat_tui::run(port, start).await) })? {
        Ending::Quit => Exit::Success,
        Ending::Signal(number) => Exit::Interrupted(number),
        Ending::Failure(message) => Exit::Failure(message),
    })
}
