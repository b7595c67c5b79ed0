//! The terminal interface. It draws what a [`Port`] reports and passes on what the user does,
//! and knows neither a tool nor what is behind the port.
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
mod status;
mod terminal;
mod transcript;
mod ui;

use std::path::PathBuf;
use std::sync::Arc;

use clat_protocol::{ImageSource, Port};
use rustix::process::Signal;

use self::ui::Ui;

/// What the user gave on the command line.
#[derive(Default)]
pub struct Start {
    pub folder: PathBuf,
    pub prompt: Option<String>,
    pub images: Vec<ImageSource>,
    /// A slash command to run once the port is open.
    pub command: Option<String>,
    /// What stands between `clat` and `--resume` in the command that goes on with a session.
    pub subcommand: &'static str,
}

#[derive(Debug, PartialEq)]
pub enum Ending {
    Quit,
    Signal(u8),
    Failure(String),
}

impl From<Signal> for Ending {
    fn from(signal: Signal) -> Self {
        Self::Signal(signal.as_raw() as u8)
    }
}

/// Runs until the user leaves or a signal comes, then gives the terminal back and closes the port.
pub async fn run(port: Arc<dyn Port>, start: Start) -> Ending {
    let lost = |error| Ending::Failure(format!("cannot use the terminal: {error}"));
    let ending = match Ui::open(Arc::clone(&port), start) {
        Err(error) => lost(error),
        Ok(mut ui) => {
            let ending = ui.run().await.unwrap_or_else(lost);
            ui.leave();
            ending
        }
    };
    let closed = tokio::select! {
        closed = port.close() => closed,
        // Whoever presses Ctrl+C now will not wait.
        Ok(()) = tokio::signal::ctrl_c() => return Signal::INT.into(),
    };
    match (closed, ending) {
        (Err(error), Ending::Quit) => Ending::Failure(error.0),
        (_, ending) => ending,
    }
}
