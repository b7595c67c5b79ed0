//! `clat import`.

use std::path::PathBuf;

use anyhow::Result;
use clat_exec::Exit;
use clat_profiles::ModelBook;
use clat_protocol::one_line;
use clat_runtime::{Import, Offer, RuleBook, ServerBook, Storage};

use crate::print;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Offer this project's allow rules and variables, and not your own settings
    #[arg(long)]
    project: bool,
    /// Take all that is offered without being asked
    #[arg(long, short)]
    yes: bool,
    /// The project's folder
    #[arg(short = 'C', value_name = "DIR", default_value = ".", hide_default_value = true)]
    folder: PathBuf,
}

struct Books {
    servers: ServerBook,
    rules: RuleBook,
    models: ModelBook,
}

pub(crate) fn run(arguments: &Arguments) -> Result<Exit> {
    let root = crate::storage_root()?;
    let storage = Storage::inspect(&root)?.project(&arguments.folder)?;
    let import = if arguments.project { Import::of_project } else { Import::of_user };
    let Import { offers, mut left_out } = import(&storage)?;
    let books = Books {
        servers: ServerBook::open(&root)?,
        rules: RuleBook::open(&root)?,
        models: ModelBook::open(&root)?,
    };
    let mut new = Vec::new();
    for (file, offer) in offers {
        if !books.have(&offer)? {
            new.push((file, offer));
        }
    }

    let can_ask = clat_exec::can_confirm();
    let mut taken = 0;
    // A file's rules are one question, and each of the rest is one.
    let is_one =
        |a: &(String, Offer), b: &(String, Offer)| a.0 == b.0 && is_rule(&a.1) && is_rule(&b.1);
    for group in new.chunk_by(is_one) {
        let lines = group.iter().map(|(_, offer)| format!("  {}\n", describe(offer)));
        print(&format!("From {}:\n{}", group[0].0, lines.collect::<String>()))?;
        if !(arguments.yes || (can_ask && clat_exec::confirm("Import that? [y/N]"))) {
            continue;
        }
        for (_, offer) in group {
            match books.add(offer) {
                Ok(()) => taken += 1,
                Err(error) => left_out.push(format!("{}: {error}.", describe(offer))),
            }
        }
    }
    for line in left_out {
        print(&format!("Not imported. {line}\n"))?;
    }
    print(&match new.len() {
        0 => "There is nothing new to import.\n".into(),
        _ if !arguments.yes && !can_ask => {
            "Nothing was imported. To take all of it, add --yes.\n".into()
        }
        count => format!("Imported {taken} of {count}.\n"),
    })?;
    Ok(Exit::Success)
}

impl Books {
    fn have(&self, offer: &Offer) -> Result<bool> {
        Ok(match offer {
            Offer::Server { name, .. } => self.servers.has(name)?,
            Offer::Rule(rule) => self.rules.list()?.contains(rule),
            Offer::Profile { name, .. } => self.models.get(name).is_ok(),
        })
    }

    fn add(&self, offer: &Offer) -> Result<()> {
        match offer {
            Offer::Server { name, entry, .. } => self.servers.add(name, entry)?,
            Offer::Rule(rule) => self.rules.add(std::slice::from_ref(rule))?,
            Offer::Profile { name, profile } => self.models.save(name, profile, None)?,
        }
        Ok(())
    }
}

fn is_rule(offer: &Offer) -> bool {
    matches!(offer, Offer::Rule(_))
}

fn describe(offer: &Offer) -> String {
    let line = match offer {
        Offer::Server { name, entry, variables } => {
            let words = entry.url.iter().chain(&entry.command).chain(&entry.args);
            let keys = match variables.join(", ") {
                names if names.is_empty() => names,
                names => format!(
                    " (no key is copied, so set {names} to what that file has in its place)"
                ),
            };
            format!("the MCP server {name}: {}{keys}", Vec::from_iter(words.cloned()).join(" "))
        }
        Offer::Rule(rule) => format!("always allow {rule}"),
        Offer::Profile { name, profile } => {
            format!(
                "the model {}, as the profile {name}",
                profile.model.as_deref().unwrap_or_default()
            )
        }
    };
    one_line(&line, usize::MAX)
}
