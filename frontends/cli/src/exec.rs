//! The flags of `clat exec`, and its wiring.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use clat_app::{ModelBook, Project, SessionChoice, Setup, Trust};
use clat_exec::{Exit, InputError, Options};
use clat_protocol::{ImageSource, Mode, Profile, Prompt};

use crate::flags;

const AFTER_HELP: &str = "\
The model is the active profile of `clat model`, unless these name a server:
  CLAT_BASE_URL        Its address, with /v1 if it has one
  CLAT_MODEL           The model's id
  CLAT_API_KEY         Its key, if it wants one
  CLAT_PROTOCOL        chat (the default), responses or messages
  CLAT_CONTEXT_TOKENS  The model's window

Exit status: 0 done, 1 failed, 2 wrong usage, 130 cancelled.";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(crate) struct Arguments {
    /// What to do. Without it, standard input is the prompt; with it, context
    prompt: Option<String>,
    /// Go on with this project's latest session
    #[arg(long = "continue", short = 'c', conflicts_with = "session")]
    continue_latest: bool,
    /// Go on with this session; the start of its id is enough
    #[arg(long, short = 'r', value_name = "ID", visible_alias = "resume")]
    session: Option<String>,
    /// Run a slash command, such as "/rename Parser bug", in place of a prompt
    #[arg(long, value_name = "LINE", conflicts_with_all = ["prompt", "json", "stdin", "images"])]
    command: Option<String>,
    /// Approve whatever asks, but no secret file or protected path. The sandbox stays on
    #[arg(long, short)]
    yes: bool,
    /// What may happen without asking [default: only reading]
    #[arg(long, value_parser = flags::modes())]
    mode: Option<Mode>,
    #[command(flatten)]
    message: flags::Message,
    #[command(flatten)]
    model: flags::ModelChoice,
    #[command(flatten)]
    folder: flags::Folder,
    /// Wait for standard input to end, however long it is silent
    #[arg(long)]
    stdin: bool,
    /// Print events as JSON lines in place of text
    #[arg(long)]
    pub(crate) json: bool,
    /// Print no status or tool activity, and each reply only when it is whole
    #[arg(long, short)]
    quiet: bool,
}

pub(crate) fn run(arguments: &Arguments) -> Result<Exit> {
    let &Arguments { json, quiet, yes, mode, .. } = arguments;
    let options = Options { json, quiet, yes, mode };
    if let Some(line) = &arguments.command {
        let (project, interrupt) = (mount(arguments)?, crate::signals::interrupt()?);
        return crate::block_on(async {
            Ok(clat_exec::run_command(&project, line, options, interrupt).await)
        });
    }
    let prompt = match clat_exec::read_prompt(arguments.prompt.as_deref(), arguments.stdin) {
        Ok(prompt) => prompt,
        Err(error @ InputError::Io(_)) => return Err(error.into()),
        Err(error) => return Ok(Exit::Usage(error.to_string())),
    };
    let project = mount(arguments)?;
    crate::block_on(async {
        let prompt = match stage(&project, &arguments.message.images).await {
            Ok(drafts) => Prompt { text: prompt, drafts },
            Err(error) => return Ok(Exit::Usage(error.to_string())),
        };
        Ok(clat_exec::run(&project, prompt, options, crate::signals::interrupt()?).await)
    })
}

async fn stage(project: &Project, images: &[PathBuf]) -> Result<Vec<String>, clat_app::Error> {
    project.check_image_count(images.len())?;
    let mut drafts = Vec::new();
    for path in images {
        drafts.push(project.stage_image(ImageSource::File(path.clone())).await?.id);
    }
    Ok(drafts)
}

fn mount(arguments: &Arguments) -> Result<Project> {
    let book = ModelBook::open(&crate::storage_root()?)?;
    let changes = Profile { reasoning: arguments.message.reasoning, ..Profile::default() };
    let route = book
        .route(arguments.model.name.as_deref(), changes)
        .inspect_err(|_| clat_exec::warn(book.take_notices()))?;
    let bootstrap = arguments.folder.open_trusted()?;
    let session = match &arguments.session {
        Some(id) => SessionChoice::Id(id.clone()),
        None if arguments.continue_latest => SessionChoice::Latest,
        None => SessionChoice::New,
    };
    let setup = Setup::new("clat exec", crate::plugin::lineup(), Arc::new(route));
    Ok(bootstrap.mount(Trust::Granted, setup, session)?)
}
