//! The `clat` binary, and the composition root: only here do the built-in
//! components, the model and a frontend meet the kernel.

mod acp;
mod background;
mod completions;
mod config;
mod demo;
mod detach;
mod doctor;
mod dsh;
mod exec;
mod flags;
mod import;
mod local;
mod log;
mod login;
mod mcp;
mod model;
mod plugin;
mod progress;
mod review;
mod rules;
mod serve;
mod session;
mod signals;
mod table;
mod trial;
mod tui;
mod upgrade;
mod wechat;
mod worktree;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use clat_exec::Exit;

/// A local-first coding agent. With no command, it opens in this terminal.
#[derive(Parser)]
#[command(name = "clat", version, args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    tui: tui::Arguments,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Do one task in this project, and exit
    Exec(exec::Arguments),
    /// Have the model review uncommitted work, a commit or a branch
    Review(review::Arguments),
    /// Join a session that runs in the background or in another process
    Attach(tui::Attach),
    /// List, merge or remove this project's worktrees
    Worktree(worktree::Arguments),
    /// Serve the workbench and the API, on this machine only
    Serve(serve::Arguments),
    /// Work inside an editor, over the Agent Client Protocol
    Acp(acp::Arguments),
    /// Set up remote control from WeChat
    #[command(subcommand)]
    Wechat(wechat::Command),
    /// Use this terminal interface on a DeepSeek Harness web host
    Dsh(dsh::Arguments),
    /// Watch a scripted model fix a failing test, offline
    Demo,
    /// Add, list, use, test or remove model profiles
    #[command(subcommand)]
    Model(Box<model::Command>),
    /// List, search, show, stop, export, fork or delete sessions
    Session(session::Arguments),
    /// List or change settings
    #[command(subcommand)]
    Config(config::Command),
    /// Install, manage, write and publish plugins
    #[command(subcommand)]
    Plugin(Box<plugin::Command>),
    /// Add, list, try or remove MCP servers
    #[command(subcommand)]
    Mcp(mcp::Command),
    /// List or remove standing approvals
    #[command(subcommand)]
    Rules(rules::Command),
    /// Bring over your servers and settings from Claude Code and Codex
    Import(import::Arguments),
    /// Check the sandbox, the storage, the model, the components and this project's set-up
    Doctor(doctor::Arguments),
    /// Print completions for a shell, or write the manual pages
    Completions(completions::Arguments),
    /// Replace this program with the latest signed release
    Upgrade(upgrade::Arguments),
}

fn main() -> ExitCode {
    let Cli { command, tui } = Cli::parse();
    if let Err(error) = log::start() {
        return Exit::Usage(format!("{error:#}")).report(false).into();
    }
    let (exit, json) = match command {
        None => (tui::run(tui), false),
        Some(Command::Exec(arguments)) => (exec::run(&arguments), arguments.json),
        Some(Command::Review(arguments)) => (review::run(arguments), false),
        Some(Command::Attach(arguments)) => (tui::attach(arguments), false),
        Some(Command::Worktree(arguments)) => (worktree::run(&arguments), false),
        Some(Command::Serve(arguments)) => (serve::run(arguments), false),
        Some(Command::Acp(arguments)) => (acp::run(arguments), false),
        Some(Command::Wechat(command)) => (wechat::run(&command), false),
        Some(Command::Dsh(arguments)) => (dsh::run(arguments), false),
        Some(Command::Completions(arguments)) => (completions::run(arguments), false),
        Some(Command::Demo) => (demo::run(), false),
        Some(Command::Model(command)) => (model::run(*command), false),
        Some(Command::Session(arguments)) => (session::run(&arguments), false),
        Some(Command::Config(command)) => (config::run(&command), false),
        Some(Command::Plugin(command)) => (plugin::run(*command), false),
        Some(Command::Mcp(command)) => (mcp::run(command), false),
        Some(Command::Upgrade(arguments)) => (upgrade::run(&arguments), false),
        Some(Command::Rules(command)) => (rules::run(&command), false),
        Some(Command::Import(arguments)) => (import::run(&arguments), false),
        Some(Command::Doctor(arguments)) => (doctor::run(&arguments), false),
    };
    exit.unwrap_or_else(|error| Exit::Failure(format!("{error:#}"))).report(json).into()
}

fn storage_root() -> anyhow::Result<PathBuf> {
    match std::env::var_os("CLAT_HOME").filter(|path| !path.is_empty()) {
        Some(path) => Ok(path.into()),
        None => (std::env::home_dir().map(|home| home.join(".clat")))
            .ok_or_else(|| anyhow::anyhow!("there is no home folder; set CLAT_HOME")),
    }
}

/// Unlike `print!`, it does not let a file's text command the terminal.
fn print(text: &str) -> io::Result<()> {
    print_exactly(&clat_protocol::printable(text))
}

/// A reader that has seen enough, as `head` has, is no failure.
fn print_exactly(text: &str) -> io::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

fn print_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    Ok(print_exactly(&clat_protocol::harmless_json(&serde_json::to_string_pretty(value)?))?)
}

/// One thread is enough: guests and the journal have threads of their own.
fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(work);
    // A name lookup or a read of a hung disk must not hold up the exit.
    runtime.shutdown_background();
    outcome
}
