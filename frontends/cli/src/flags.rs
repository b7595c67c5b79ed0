//! The flags that several commands share, so that each means the same everywhere.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::builder::{
    NonEmptyStringValueParser, PathBufValueParser, PossibleValuesParser, TypedValueParser,
};
use clat_protocol::{Checkout, Error, Mode, Reasoning, SessionChoice};
use clat_runtime::Storage;

#[derive(Default, clap::Args)]
pub(crate) struct Folder {
    /// Work in this folder
    #[arg(short = 'C', value_name = "DIR", default_value = ".", hide_default_value = true)]
    pub(crate) path: PathBuf,
    #[command(flatten)]
    pub(crate) further: FurtherFolders,
    /// Trust this project, now and from now on
    #[arg(long)]
    pub(crate) trust: bool,
}

#[derive(Default, clap::Args)]
pub(crate) struct FurtherFolders {
    /// Let every tool work in this folder too; give it once for each
    #[arg(long = "add-dir", value_name = "DIR", value_parser = PathBufValueParser::new().try_map(absolute))]
    pub(crate) paths: Vec<PathBuf>,
}

/// The shell leaves the `~` of `--add-dir=~/x` as it is, and the kernel expands that.
fn absolute(path: PathBuf) -> std::io::Result<PathBuf> {
    if path.starts_with("~") { Ok(path) } else { std::path::absolute(path) }
}

#[derive(Default, clap::Args)]
pub(crate) struct ModelChoice {
    /// Use this profile, or this model id on the usual server
    #[arg(id = "model", long, short, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub(crate) name: Option<String>,
}

#[derive(Default, clap::Args)]
pub(crate) struct Message {
    /// Attach a PNG, JPEG, GIF or WebP image to the prompt; up to eight times
    #[arg(long = "image", short, value_name = "FILE")]
    pub(crate) images: Vec<PathBuf>,
    /// How hard the model thinks: low, medium, high or max
    #[arg(long, value_name = "LEVEL")]
    pub(crate) reasoning: Option<Reasoning>,
}

#[derive(Default, clap::Args)]
pub(crate) struct Worktree {
    /// Work in a git worktree of the project, which is made if there is none of that name
    #[arg(id = "worktree", long, short, value_name = "NAME", conflicts_with = "continue_latest")]
    name: Option<Option<String>>,
}

impl Worktree {
    /// None without the flag. In `--worktree "Fix the parser"`, the words become the `prompt`.
    pub(crate) fn choice(&self, prompt: &mut Option<String>) -> Option<SessionChoice> {
        let mut name = self.name.clone()?;
        if prompt.is_none() {
            *prompt = name.take_if(|name| name.contains(char::is_whitespace));
        }
        Some(SessionChoice::NewIn { project: None, checkout: Checkout::Worktree(name) })
    }
}

impl Folder {
    /// For a frontend that cannot ask for trust.
    pub(crate) fn check_trust(&self, storage: &Storage) -> Result<()> {
        let project = storage.project(&self.path)?;
        if !project.is_trusted()? && !self.trust {
            clat_exec::warn(storage.root.take_notices());
            let untrusted = Error::untrusted(&project.project);
            bail!("{untrusted}. If you trust its contents, pass --trust once, and CLAT remembers");
        }
        Ok(())
    }
}

pub(crate) fn modes() -> impl TypedValueParser<Value = Mode> {
    PossibleValuesParser::new(Mode::ALL.map(Mode::tag)).try_map(|tag| tag.parse::<Mode>())
}
