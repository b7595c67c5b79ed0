//! The flags of `clat exec`, and its wiring.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use clat_commands::Client;
use clat_exec::{Exit, InputError, Options, OutputSchema};
use clat_profiles::ModelBook;
use clat_protocol::{Error, ImageSource, Mode, Profile, Prompt, SessionChoice};
use clat_runtime::{Reach, RunLimits, Storage, Trust, WorkspaceSetup, check_image_count};

use crate::{flags, local};

const AFTER_HELP: &str = "\
The model is the active profile of `clat model`, unless these name a server:
  CLAT_BASE_URL        Its address, with /v1 if it has one
  CLAT_MODEL           The model's id
  CLAT_API_KEY         Its key, if it wants one
  CLAT_PROTOCOL        chat (the default), responses or messages
  CLAT_CONTEXT_TOKENS  The model's window

Exit status: 0 done, 1 failed, 2 wrong usage, 130 cancelled.";

const MAX_INSTRUCTION_BYTES: usize = 1 << 20;

#[derive(Default, clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(crate) struct Arguments {
    /// What to do. Without it, standard input is the prompt; with it, context
    pub(crate) prompt: Option<String>,
    /// Go on with this project's latest session
    #[arg(long = "continue", short = 'c', conflicts_with = "session")]
    pub(crate) continue_latest: bool,
    /// Go on with this session; the start of its id is enough
    #[arg(
        long,
        short = 'r',
        value_name = "ID",
        visible_alias = "resume",
        conflicts_with = "worktree"
    )]
    pub(crate) session: Option<String>,
    #[command(flatten)]
    pub(crate) worktree: flags::Worktree,
    /// Run a slash command, such as "/rename Parser bug", in place of a prompt
    #[arg(long, value_name = "LINE", conflicts_with_all = ["prompt", "json", "stdin"])]
    pub(crate) command: Option<String>,
    /// Approve whatever asks, but no secret, protected path or connection. The sandbox stays on
    #[arg(long, short)]
    pub(crate) yes: bool,
    /// What may happen without asking [default: only reading]
    #[arg(long, value_parser = flags::modes())]
    pub(crate) mode: Option<Mode>,
    #[command(flatten)]
    pub(crate) message: flags::Message,
    #[command(flatten)]
    pub(crate) model: flags::ModelChoice,
    #[command(flatten)]
    pub(crate) folder: flags::Folder,
    /// Wait for standard input to end, however long it is silent
    #[arg(long)]
    pub(crate) stdin: bool,
    /// Print events as JSON lines in place of text
    #[arg(long)]
    pub(crate) json: bool,
    /// Print no status or tool activity, and each reply only when it is whole
    #[arg(long, short)]
    pub(crate) quiet: bool,
    /// Print only the last reply, and only if the run succeeds
    #[arg(long = "final", conflicts_with = "json")]
    pub(crate) only_final: bool,
    /// Print only the last reply, as JSON that fits the JSON Schema in this file
    #[arg(long, value_name = "FILE")]
    pub(crate) output_schema: Option<PathBuf>,
    /// Offer the model only these tools; a name may end in *
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub(crate) tools: Option<Vec<String>>,
    /// Keep these tools from the model
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub(crate) without_tools: Vec<String>,
    /// Fail if the model has not finished after this many requests
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub(crate) max_steps: Option<u32>,
    /// Add this to the model's instructions
    #[arg(long, value_name = "TEXT")]
    pub(crate) instructions: Option<String>,
    /// Add this file's text to the model's instructions
    #[arg(long, value_name = "FILE")]
    pub(crate) instructions_file: Option<PathBuf>,
}

impl Arguments {
    /// An error is a mistake in a file that a flag names.
    fn limits(&self) -> Result<(RunLimits, Option<OutputSchema>), String> {
        let schema = self.output_schema.as_deref().map(OutputSchema::load).transpose()?;
        let read = |file| clat_exec::read_file(file, MAX_INSTRUCTION_BYTES);
        let of_file = self.instructions_file.as_deref().map(read).transpose()?;
        let texts =
            [self.instructions.clone(), of_file, schema.as_ref().map(OutputSchema::instructions)];
        let instructions =
            texts.into_iter().flatten().reduce(|all, text| format!("{all}\n\n{text}"));
        let names = |given: &Vec<String>| {
            Vec::from_iter(given.iter().map(|it| it.trim().to_owned()).filter(|it| !it.is_empty()))
        };
        let (tools, without_tools) = (self.tools.as_ref().map(names), names(&self.without_tools));
        Ok((
            RunLimits {
                tools,
                without_tools,
                max_steps: self.max_steps,
                instructions,
                ..RunLimits::default()
            },
            schema,
        ))
    }
}

pub(crate) fn run(arguments: &Arguments) -> Result<Exit> {
    let &Arguments { json, quiet, yes, mode, .. } = arguments;
    let (limits, schema) = match arguments.limits() {
        Ok(both) => both,
        Err(mistake) => return Ok(Exit::Usage(mistake)),
    };
    let only_final = arguments.only_final || schema.is_some();
    let options = Options { json, only_final, quiet, yes, mode };
    let mut given = arguments.prompt.clone();
    let choice = (arguments.worktree.choice(&mut given)).unwrap_or_else(|| {
        local::session_choice(arguments.session.clone(), arguments.continue_latest)
    });
    let read = || clat_exec::read_prompt(given.as_deref(), arguments.stdin);
    let text = match arguments.command.clone().map_or_else(read, Ok) {
        Ok(text) => text,
        Err(error @ InputError::Io(_)) => return Err(error.into()),
        Err(error) => return Ok(Exit::Usage(error.to_string())),
    };
    crate::block_on(async {
        let client = open(arguments, options, limits, choice).await?;
        let prompt = match stage(&client, &arguments.message.images).await {
            Ok(drafts) => Prompt { text, drafts },
            Err(error) => return Ok(Exit::Usage(error.to_string())),
        };
        let (output, interrupt) = ((options, schema.as_ref()), crate::signals::interrupt()?);
        Ok(match arguments.command {
            Some(_) => clat_exec::run_command(&client, prompt, output, interrupt).await,
            None => clat_exec::run(&client, prompt, output, interrupt).await,
        })
    })
}

pub(crate) async fn stage(client: &Client, images: &[PathBuf]) -> Result<Vec<String>, Error> {
    let (session, mut drafts) = (client.session(), Vec::new());
    if !images.is_empty() {
        check_image_count(images.len(), &session.status().await?.model)?;
    }
    for path in images {
        drafts.push(session.stage_image(ImageSource::File(path.clone())).await?.id);
    }
    Ok(drafts)
}

async fn open(
    arguments: &Arguments,
    options: Options,
    limits: RunLimits,
    choice: SessionChoice,
) -> Result<Client> {
    let storage = Storage::inspect(&crate::storage_root()?)?;
    let book = ModelBook::new(storage.root.clone());
    let model_choice = arguments.model.name.clone();
    let model_changes = Profile { reasoning: arguments.message.reasoning, ..Profile::default() };
    let route = book
        .route(model_choice.as_deref(), model_changes.clone())
        .inspect_err(|_| clat_exec::warn(book.take_notices()))?;
    arguments.folder.check_trust(&storage)?;
    let runtime =
        local::runtime(storage, crate::plugin::package_set(), options.client("clat exec"))?;
    let setup = WorkspaceSetup {
        model_choice,
        model_changes,
        limits,
        folders: arguments.folder.further.paths.clone(),
        ..WorkspaceSetup::new(Trust::Granted, Arc::new(route))
    };
    let client = local::open(&runtime, &arguments.folder.path, setup, choice, Reach::OneProject)
        .await?
        .client;
    if arguments.worktree.choice(&mut None).is_some()
        && let Some(name) = client.session().status().await?.session.worktree
    {
        eprintln!(
            "Working in the worktree {name}. `clat worktree merge {name}` brings the work back."
        );
    }
    Ok(client)
}
