//! The flags of `clat exec`, and its wiring.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser};

use clat_app::{Bootstrap, Project, SessionChoice, Setup, Trust};
use clat_exec::{Exit, InputError, Options};
use clat_protocol::Mode;

const AFTER_HELP: &str = "\
The model is an OpenAI-compatible server:
  CLAT_BASE_URL  Its address, with /v1 if it has one
  CLAT_MODEL     The model's id
  CLAT_API_KEY   Its key, if it wants one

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
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Run a slash command, such as "/rename Parser bug", in place of a prompt
    #[arg(long, value_name = "LINE", conflicts_with_all = ["prompt", "json", "stdin"])]
    command: Option<String>,
    /// Trust this project, now and from now on
    #[arg(long)]
    trust: bool,
    /// Approve whatever asks, but no secret file or protected path. The sandbox stays on
    #[arg(long, short)]
    yes: bool,
    /// What may happen without asking [default: only reading]
    #[arg(long, value_parser = modes())]
    mode: Option<Mode>,
    /// Use this model in place of CLAT_MODEL
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    model: Option<String>,
    /// Work in this folder
    #[arg(short = 'C', value_name = "DIR", default_value = ".", hide_default_value = true)]
    directory: PathBuf,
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

fn modes() -> impl TypedValueParser<Value = Mode> {
    PossibleValuesParser::new(Mode::ALL.map(Mode::tag)).try_map(|tag| tag.parse::<Mode>())
}

pub(crate) fn run(arguments: &Arguments) -> Result<Exit> {
    if let Some(line) = &arguments.command {
        let project = mount(arguments)?;
        return crate::block_on(async { Ok(clat_exec::run_command(&project, line).await) });
    }
    let prompt = match clat_exec::read_prompt(arguments.prompt.as_deref(), arguments.stdin) {
        Ok(prompt) => prompt,
        Err(error @ InputError::Io(_)) => return Err(error.into()),
        Err(error) => return Ok(Exit::Usage(error.to_string())),
    };
    let project = mount(arguments)?;
    let &Arguments { json, quiet, yes, mode, .. } = arguments;
    let options = Options { json, quiet, yes, mode };
    let interrupt = crate::signals::interrupt()?;
    crate::block_on(async { Ok(clat_exec::run(&project, &prompt, options, interrupt).await) })
}

fn mount(arguments: &Arguments) -> Result<Project> {
    let route = crate::route(arguments.model.as_deref())?;
    let bootstrap = Bootstrap::open(&arguments.directory, &crate::storage_root()?)?;
    if !bootstrap.is_trusted() && !arguments.trust {
        clat_exec::warn(bootstrap.take_notices());
    }
    let trust = if arguments.trust { Trust::Granted } else { Trust::Remembered };
    let session = match &arguments.session {
        Some(id) => SessionChoice::Id(id.clone()),
        None if arguments.continue_latest => SessionChoice::Latest,
        None => SessionChoice::New,
    };
    let setup = Setup::new(clat_bundle::packages(), route.into_model());
    match bootstrap.mount(trust, Setup { frontend: "clat exec".into(), ..setup }, session) {
        Err(error @ clat_app::Error::Untrusted(_)) => {
            bail!("{error}. If you trust its contents, pass --trust once, and CLAT remembers")
        }
        mounted => Ok(mounted?),
    }
}
