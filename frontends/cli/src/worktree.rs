//! `clat worktree`.

use std::path::PathBuf;

use anyhow::Result;
use clat_exec::{Exit, Options};
use clat_profiles::ModelBook;
use clat_protocol::{Checkout, Mode, SessionChoice};
use clat_runtime::{Reach, Storage, Trust, WorkspaceSetup, Worktree, WorktreeError, WorktreeInfo};

use crate::local;
use crate::table::table;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Work in this folder
    #[arg(
        short = 'C',
        global = true,
        value_name = "DIR",
        default_value = ".",
        hide_default_value = true
    )]
    directory: PathBuf,
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
enum Command {
    /// Show the worktrees, each with the work that only it has
    List {
        /// Print the worktrees as JSON
        #[arg(long)]
        json: bool,
    },
    /// Bring a worktree's changes into the main checkout, so that they can be undone
    Merge {
        /// The worktree's name
        name: String,
    },
    /// Remove a worktree, unless it has work that is not merged
    Remove {
        /// The worktree's name
        name: String,
        /// Drop its unmerged work too
        #[arg(long, short)]
        force: bool,
    },
    /// Remove every worktree that is not in use and has no unmerged work
    Clean,
}

pub(crate) fn run(Arguments { command, directory }: &Arguments) -> Result<Exit> {
    let storage = Storage::inspect(&crate::storage_root()?)?;
    let worktrees = storage.project(directory)?.worktrees();
    match command {
        Command::List { json } => {
            let infos: Vec<_> = worktrees.list().iter().map(Worktree::describe).collect();
            if *json { crate::print_json(&infos)? } else { crate::print(&list(infos))? }
        }
        Command::Merge { name } => return merge(storage, directory, &worktrees.find(name)?),
        Command::Remove { name, force } => crate::print(&remove(&worktrees.find(name)?, *force)?)?,
        Command::Clean => {
            worktrees.sweep()?;
            for worktree in worktrees.list() {
                let words =
                    remove(&worktree, false).unwrap_or_else(|why| format!("Kept: {why}.\n"));
                crate::print(&words)?;
            }
        }
    }
    Ok(Exit::Success)
}

fn list(infos: Vec<WorktreeInfo>) -> String {
    if infos.is_empty() {
        return "This project has no worktrees. `clat --worktree` starts a session in one.\n"
            .into();
    }
    let row = |WorktreeInfo { name, branch, folder, is_in_use, unmerged }| {
        let state = if is_in_use { "in use" } else { "free" };
        [name, branch, state.into(), unmerged.unwrap_or("nothing".into()), folder]
    };
    table(["NAME", "BRANCH", "STATE", "NOT MERGED", "FOLDER"], infos.into_iter().map(row))
}

fn remove(worktree: &Worktree, by_force: bool) -> Result<String, WorktreeError> {
    let branch = worktree.remove(by_force)?.kept_branch;
    let kept = branch.map(|branch| format!(" Its commits stay on the branch {branch}."));
    Ok(format!("Removed the worktree {}.{}\n", worktree.name, kept.unwrap_or_default()))
}

/// In a session of its own, which is what can undo it.
fn merge(storage: Storage, folder: &std::path::Path, worktree: &Worktree) -> Result<Exit> {
    let options = Options { mode: Some(Mode::ProjectWrite), ..Options::default() };
    let model = ModelBook::new(storage.root.clone()).route_or_unset(None)?;
    let runtime =
        local::runtime(storage, crate::plugin::package_set(), options.client("clat worktree"))?;
    let (setup, line) = (
        WorkspaceSetup::new(Trust::Remembered, model),
        format!("/worktree merge {}", worktree.name),
    );
    let choice = SessionChoice::NewIn { project: None, checkout: Checkout::Main };
    crate::block_on(async {
        let client = local::open(&runtime, folder, setup, choice, Reach::OneProject).await?.client;
        let exit = clat_exec::run_command(
            &client,
            (&line).into(),
            (options, None),
            crate::signals::interrupt()?,
        )
        .await;
        let info = client.session().status().await?.session;
        if info.turns > 0 {
            eprintln!("To undo it: clat --resume {} /undo", info.short_id());
        }
        Ok(exit)
    })
}
