//! `clat mcp`.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use clat_exec::Exit;
use clat_profiles::ModelBook;
use clat_protocol::{ServerInfo, ServerRun, ServerState, one_line};
use clat_runtime::{
    Entry, OAuth, RuleBook, ServerBook, Servers, Storage, servers_of, survey_servers,
};

use crate::table::table;
use crate::{block_on, plugin, print, trial};

const EXAMPLES: &str = "\
Examples:
  clat mcp add notes -- mcp-server-memory
  clat mcp add docs https://example.com/mcp --header 'Authorization: Bearer ${DOCS_KEY}'";

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    /// Add a server to mcp.json
    #[command(after_help = EXAMPLES)]
    Add {
        /// The server's name
        name: String,
        /// Its URL, or after `--` its program and arguments
        #[arg(required = true, value_name = "URL | COMMAND")]
        words: Vec<String>,
        /// A variable for its program. ${NAME} stands for one of yours
        #[arg(long, short, value_name = "NAME=VALUE")]
        env: Vec<String>,
        /// A header for its URL. ${NAME} stands for a variable of yours
        #[arg(long, short = 'H', value_name = "NAME: VALUE")]
        header: Vec<String>,
        /// The OAuth client that its operator has given you
        #[arg(long, value_name = "ID")]
        client_id: Option<String>,
    },
    /// Start each server, and show its state and its tools
    List {
        /// Print them as JSON, with their tools' names
        #[arg(long)]
        json: bool,
    },
    /// Let one of this project's servers start from now on
    Approve {
        /// The server's name
        name: String,
        /// How a program runs
        #[arg(long, value_enum, default_value = "sandbox")]
        run: Run,
        /// Approve it without being asked
        #[arg(long, short)]
        yes: bool,
    },
    /// Remove a server from mcp.json, with its login
    Remove {
        /// The server's name
        name: String,
    },
    /// Log in to a server in your browser, with OAuth
    Login {
        /// The server's name
        name: String,
    },
    /// Forget a server's login
    Logout {
        /// The server's name
        name: String,
    },
    /// Try one of a server's tools, with no model
    Call {
        /// The server's name
        server: String,
        #[command(flatten)]
        call: trial::Arguments,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Run {
    /// It can read the project, but no secret
    Sandbox,
    /// The same, with the network
    SandboxWithNetwork,
    /// With your rights
    Unconfined,
}

pub(crate) fn run(command: Command) -> Result<Exit> {
    let book = ServerBook::open(&crate::storage_root()?)?;
    match command {
        Command::Add { name, words, env, header, client_id } => {
            book.add(&name, &entry(words, &env, &header, client_id)?)?;
            print(&format!(
                "Added {name} to {}. `clat mcp list` tries it.\n",
                book.file().display()
            ))?;
        }
        Command::List { json } => {
            let (servers, interrupt) = (servers()?, crate::signals::interrupt()?);
            let Some(infos) = block_on(async { Ok(survey_servers(&servers, interrupt).await) })?
            else {
                return Ok(Exit::Interrupted(libc::SIGINT as u8));
            };
            if json {
                // A program reads each server's state from the list.
                crate::print_json(&infos)?;
                return Ok(Exit::Success);
            }
            print(&render(&infos))?;
            let failed = infos.iter().filter(|info| info.state == ServerState::Failed);
            let failed: Vec<_> = failed.map(|info| info.name.as_str()).collect();
            ensure!(failed.is_empty(), "these servers have failed: {}", failed.join(", "));
        }
        Command::Approve { name, run, yes } => approve(&name, run, yes)?,
        Command::Remove { name } => {
            book.remove(&name)?;
            print(&format!("Removed {name}.\n"))?;
        }
        Command::Login { name } => block_on(async {
            let login = servers()?.log_in(&name).await?;
            crate::login::show(login.url())?;
            login.open(&ModelBook::open(&crate::storage_root()?)?.key_variables()?);
            login.finish(crate::login::pasted()).await?;
            Ok(print(&format!("Logged in to {name}.\n"))?)
        })?,
        Command::Logout { name } => {
            ensure!(book.log_out(&name)?, "you are not logged in to {name}");
            print(&format!("Logged out of {name}.\n"))?;
        }
        Command::Call { server, call } => return trial::run(plugin::package_set(), &server, &call),
    }
    Ok(Exit::Success)
}

fn servers() -> Result<Servers> {
    let storage = Storage::inspect(&crate::storage_root()?)?.project(Path::new("."))?;
    Ok(servers_of(&storage, &plugin::package_set())?)
}

fn approve(name: &str, run: Run, is_confirmed: bool) -> Result<()> {
    let proposal = servers()?.proposal(name)?;
    let rule = proposal.rule(match run {
        Run::Sandbox => ServerRun::Sandbox,
        Run::SandboxWithNetwork => ServerRun::SandboxWithNetwork,
        Run::Unconfined => ServerRun::Unconfined,
    });
    print(&format!("{}\n\n", proposal.describe()))?;
    if !is_confirmed {
        ensure!(clat_exec::can_confirm(), "nothing was approved. To allow {rule}, add --yes");
        ensure!(clat_exec::confirm(&format!("Allow {rule}? [y/N]")), "nothing was approved");
    }
    let book = RuleBook::open(&crate::storage_root()?)?;
    for earlier in book.list()? {
        if (&earlier.project, &earlier.server) == (&rule.project, &rule.server) {
            book.remove(&earlier)?;
        }
    }
    book.add(std::slice::from_ref(&rule))?;
    Ok(print(&format!("Saved a rule that allows {rule}.\n"))?)
}

fn entry(
    mut words: Vec<String>,
    env: &[String],
    headers: &[String],
    client_id: Option<String>,
) -> Result<Entry> {
    let split = |pair: &String, mark: char| {
        let parts = pair.split_once(mark).filter(|(name, _)| !name.is_empty());
        parts
            .map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned()))
            .with_context(|| format!("write it as NAME{mark}VALUE"))
    };
    let first = words.remove(0);
    if first.contains("://") {
        ensure!(first.starts_with("http"), "a server's URL starts with http:// or https://");
        ensure!(
            words.is_empty() && env.is_empty(),
            "a server at a URL takes no arguments or --env; use --header"
        );
        let headers = headers.iter().map(|pair| split(pair, ':')).collect::<Result<_>>()?;
        return Ok(Entry {
            url: Some(first),
            headers,
            oauth: Some(OAuth { client_id, ..OAuth::default() }),
            ..Entry::default()
        });
    }
    ensure!(
        headers.is_empty() && client_id.is_none(),
        "a program takes no --header or --client-id; use --env"
    );
    ensure!(
        !first.contains([' ', ':']) || Path::new(&first).exists(),
        "{first:?} is no program. Give a program and its arguments as separate words after `--`, and a URL with its http://"
    );
    // It is for every project, so what names a file from here has to do so from anywhere.
    let anchored = |word: String| match std::path::absolute(&word) {
        Ok(path) if path.exists() && (word.contains(['/', '.']) && !word.starts_with('-')) => {
            path.to_string_lossy().into()
        }
        _ => word,
    };
    let env = env
        .iter()
        .map(|pair| split(pair, '=').map(|(name, value)| (name, value.into())))
        .collect::<Result<_>>()?;
    Ok(Entry {
        command: Some(anchored(first)),
        args: words.into_iter().map(anchored).collect(),
        env,
        ..Entry::default()
    })
}

fn render(servers: &[ServerInfo]) -> String {
    if servers.is_empty() {
        return "No MCP servers. Add one with `clat mcp add`.\n".into();
    }
    let row = |info: &ServerInfo| {
        let [transport, protocol] =
            [&info.transport, &info.protocol].map(|text| text.clone().unwrap_or("-".into()));
        [
            info.name.clone(),
            info.state.to_string(),
            transport,
            protocol,
            info.tools.len().to_string(),
        ]
        .map(|cell| one_line(&cell, 64))
    };
    let troubles =
        servers.iter().flat_map(ServerInfo::troubles).map(|trouble| format!("! {trouble}\n"));
    table(["NAME", "STATE", "TRANSPORT", "VERSION", "TOOLS"], servers.iter().map(row))
        + &troubles.collect::<String>()
}
