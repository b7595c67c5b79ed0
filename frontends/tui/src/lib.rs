//! The terminal interface. It draws what a session reports and passes on what the user does,
//! and knows neither a tool nor what is behind the session's handle.
//!
//! Start at `ui`, which holds the state and the loop. `transcript`, `composer`, `dialog` and
//! `pager` turn their parts of it into rows with `draw`, and `terminal` writes those.

mod composer;
mod dialog;
mod draw;
mod editor;
mod help;
mod list;
mod pager;
mod review;
mod status;
mod terminal;
mod transcript;
mod ui;

use std::path::PathBuf;

use clat_commands::{Client, InputHistory, Startup};
use clat_protocol::{Error, ImageSource};
use rustix::process::Signal;

use self::ui::Ui;

/// What the user gave on the command line.
#[derive(Default)]
pub struct Start {
    pub folder: PathBuf,
    pub prompt: Option<String>,
    pub images: Vec<ImageSource>,
    /// A slash command to run once the session is open.
    pub command: Option<String>,
    /// What stands between `clat` and `--resume` in the command that goes on with a session.
    pub subcommand: &'static str,
}

/// What the composition root has opened.
pub struct Opened {
    pub client: Client,
    /// With none, what is typed is forgotten at the end.
    pub inputs: Option<InputHistory>,
    /// The process can go on without its terminal, and others can attach to it then.
    pub can_detach: bool,
}

#[derive(Debug, PartialEq)]
pub enum Ending {
    Quit,
    /// The workspace is left open, with no session held.
    Detach,
    Signal(u8),
    Failure(String),
}

impl From<Signal> for Ending {
    fn from(signal: Signal) -> Self {
        Self::Signal(signal.as_raw() as u8)
    }
}

/// Runs until the user leaves or a signal comes, then gives the terminal back and closes the
/// workspace. `open` may ask the user things first, and gives None if they have declined.
pub async fn run(
    open: impl AsyncFnOnce(&Startup) -> Result<Option<Opened>, Error> + 'static,
    start: Start,
) -> Ending {
    let lost = |error| Ending::Failure(format!("cannot use the terminal: {error}"));
    let mut ui = match Ui::new(&start) {
        Ok(ui) => ui,
        Err(error) => return lost(error),
    };
    ui.begin(open, start);
    let ending = ui.run().await.unwrap_or_else(lost);
    let Some(client) = ui.leave(ending == Ending::Detach) else { return ending };
    if ending == Ending::Detach {
        if let Err(error) = client.workspace().release(&*client.session()).await {
            tracing::error!(%error, "a session did not close well");
        }
        return ending;
    }
    let closed = tokio::select! {
        closed = client.workspace().close() => closed,
        // Whoever presses Ctrl+C now will not wait.
        Ok(()) = tokio::signal::ctrl_c() => return Signal::INT.into(),
    };
    match (closed, ending) {
        (Err(error), Ending::Quit) => Ending::Failure(error.message),
        (_, ending) => ending,
    }
}
