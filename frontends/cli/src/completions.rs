//! `clat completions`: what a shell and `man` need, made from the flags' own definitions.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;
use clat_exec::Exit;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Print this shell's completions
    #[arg(required_unless_present = "man", conflicts_with = "man")]
    shell: Option<Shell>,
    /// Write the manual pages into this folder
    #[arg(long, value_name = "DIR")]
    man: Option<PathBuf>,
}

pub(crate) fn run(Arguments { shell, man }: Arguments) -> Result<Exit> {
    if let Some(shell) = shell {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut crate::Cli::command(), "clat", &mut script);
        crate::print_exactly(&String::from_utf8(script)?)?;
    }
    if let Some(folder) = man {
        std::fs::create_dir_all(&folder)
            .and_then(|()| clap_mangen::generate_to(crate::Cli::command(), &folder))
            .with_context(|| format!("cannot write to {}", folder.display()))?;
    }
    Ok(Exit::Success)
}
