//! `clat plugin`.

use anyhow::Result;
use clat_app::ComponentBook;
use clat_exec::Exit;
use clat_protocol::ComponentInfo;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Show each component, and whether it is on
    List {
        /// Print the components as JSON, with their tools and commands
        #[arg(long)]
        json: bool,
    },
    /// Switch components off, from the next start on. Their sessions still open
    Disable {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
    },
    /// Switch components on again
    Enable {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
    },
}

pub(crate) fn run(command: &Command) -> Result<Exit> {
    let book = ComponentBook::open(&crate::storage_root()?, clat_bundle::packages())?;
    let done = act(&book, command);
    clat_exec::warn(book.take_notices());
    done.map(|()| Exit::Success)
}

fn act(book: &ComponentBook, command: &Command) -> Result<()> {
    match command {
        Command::List { json: true } => crate::print_json(&book.list()?)?,
        Command::List { json: false } => {
            let all = book.list()?;
            let width = all.iter().map(|info| info.id.len()).max().unwrap_or(0);
            for ComponentInfo { id, description, enabled, .. } in all {
                let state = if enabled { "on" } else { "off" };
                crate::print(&format!("{id:width$}  {state:3}  {description}\n"))?;
            }
        }
        Command::Disable { ids } | Command::Enable { ids } => {
            let on = matches!(command, Command::Enable { .. });
            book.switch(ids, on)?;
            let state = if on { "On" } else { "Off" };
            crate::print(&format!("{state} from the next start: {}\n", ids.join(", ")))?;
        }
    }
    Ok(())
}
