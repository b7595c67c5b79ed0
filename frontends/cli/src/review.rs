//! `clat review`, which is `clat exec` with one command, in a mode that changes nothing.

use anyhow::Result;
use clat_exec::Exit;
use clat_protocol::Mode;

use crate::{exec, flags};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// What to look for
    focus: Option<String>,
    /// Review this commit, in place of the uncommitted changes
    #[arg(long, value_name = "REV", value_parser = revision, conflicts_with = "base")]
    commit: Option<String>,
    /// Review the commits that this branch has and that one lacks
    #[arg(long, value_name = "BRANCH", value_parser = revision)]
    base: Option<String>,
    #[command(flatten)]
    model: flags::ModelChoice,
    #[command(flatten)]
    folder: flags::Folder,
    /// Print no status or tool activity
    #[arg(long, short)]
    quiet: bool,
}

pub(crate) fn run(
    Arguments { focus, commit, base, model, folder, quiet }: Arguments,
) -> Result<Exit> {
    let target = commit.map(|it| format!("commit {it}")).or(base.map(|it| format!("branch {it}")));
    let target = target.unwrap_or("uncommitted".into());
    // Not by its alias, which a file of the project under review could take.
    let command = Some(format!("/review-changes {target} {}", focus.unwrap_or_default()));
    let mode = Some(Mode::ReadOnly);
    exec::run(&exec::Arguments {
        command,
        mode,
        model,
        folder,
        quiet,
        only_final: true,
        ..Default::default()
    })
}

fn revision(given: &str) -> Result<String, &'static str> {
    let is_one_word = !given.is_empty() && !given.contains(char::is_whitespace);
    is_one_word.then(|| given.into()).ok_or("name a commit or a branch, in one word")
}
