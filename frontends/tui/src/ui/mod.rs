//! The state of the interface, and its loop. The loop sleeps until there is a key, an event,
//! an answer from the port or something that moves on screen, so an idle CLAT uses no CPU.

mod events;
mod frame;
mod images;
mod keys;
mod opening;
mod sending;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clat_protocol::{Port, PortError, Status, View};
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::time::{Instant, sleep_until};

use crate::composer::{Composer, Draft};
use crate::dialog::Dialogs;
use crate::pager::Pager;
use crate::terminal::{Keyboard, Signals, Terminal};
use crate::transcript::{Tone, Transcript};
use crate::{Ending, Start, status};

/// Events are drawn at most this often. Keys are drawn at once.
const FRAME: Duration = Duration::from_millis(16);
/// Events tend to come in groups, and the states between them are not worth a frame.
const SETTLE: Duration = Duration::from_millis(2);
/// Where the terminal does not report its focus, someone who has pressed no key for this long may be away.
const AWAY: Duration = Duration::from_secs(10);

type Sequel = Box<dyn FnOnce(&mut Ui)>;

pub(crate) struct Ui {
    port: Arc<dyn Port>,
    /// What a relative path starts from.
    folder: PathBuf,
    /// The command that has opened this interface.
    program: String,
    signals: Signals,
    terminal: Terminal,
    keyboard: Keyboard,
    /// Calls to the port that are under way, each with what to do afterwards.
    calls: FuturesUnordered<LocalBoxFuture<'static, Sequel>>,

    transcript: Transcript,
    composer: Composer,
    dialogs: Dialogs,
    pager: Option<Pager>,
    status: Option<Status>,
    work: Work,
    /// Sent, and not yet given to the model.
    sent: Vec<Draft>,
    /// Kept back until nothing is under way.
    held: Vec<Draft>,
    /// What a command has to show below the session that it has switched to.
    after_history: Vec<View>,

    has_focus: Option<bool>,
    key_at: Instant,
    cancelled_at: Option<Instant>,
    drawn_at: Instant,
    frame_due: Option<Instant>,
    ending: Option<Ending>,
}

/// What is under way behind the port.
#[derive(Default)]
struct Work {
    is_open: bool,
    /// Loads of a session or an image, which a message has to wait for.
    loads: usize,
    run: Option<Instant>,
    /// When each of the user's slash and shell commands began.
    commands: Vec<Instant>,
    /// What the run is at, where the transcript does not show it.
    phase: Option<String>,
    retry_at: Option<Instant>,
    is_cancelling: bool,
    last_run: Option<Duration>,
}

impl Work {
    fn since(&self) -> Option<Instant> {
        self.run.or(self.commands.first().copied())
    }
}

impl Ui {
    pub(crate) fn open(port: Arc<dyn Port>, start: Start) -> io::Result<Self> {
        let mut ui = Self {
            port,
            folder: start.folder.clone(),
            program: format!("clat {}", start.subcommand).trim_end().into(),
            signals: Signals::listen()?,
            terminal: Terminal::open()?,
            keyboard: Keyboard::open()?,
            calls: FuturesUnordered::new(),
            transcript: Transcript::default(),
            composer: Composer::default(),
            dialogs: Dialogs::default(),
            pager: None,
            status: None,
            work: Work::default(),
            sent: Vec::new(),
            held: Vec::new(),
            after_history: Vec::new(),
            has_focus: None,
            key_at: Instant::now(),
            cancelled_at: None,
            drawn_at: Instant::now(),
            frame_due: Some(Instant::now() + SETTLE),
            ending: None,
        };
        ui.begin(start);
        Ok(ui)
    }

    pub(crate) async fn run(&mut self) -> io::Result<Ending> {
        loop {
            let wake = self.next_frame();
            let is_due = tokio::select! {
                biased;
                signal = self.signals.next() => return Ok(signal.into()),
                // Keys come before frames, so that those typed before a dialog is armed are seen before it is.
                inputs = self.keyboard.next() => {
                    for input in inputs? {
                        self.input(input).await?;
                    }
                    true
                }
                () = sleep_until(wake.unwrap_or(self.drawn_at)), if wake.is_some() => true,
                Some(sequel) = self.calls.next() => {
                    sequel(self);
                    false
                }
                event = self.port.next_event() => {
                    let Some(event) = event else { return Ok(Ending::Failure("the session has gone".into())) };
                    self.event(event)?;
                    false
                }
            };
            if let Some(ending) = self.ending.take() {
                return Ok(ending);
            }
            self.dialogs.release_if_due().into_iter().for_each(|outcome| self.conclude(outcome));
            self.release_held();
            if is_due {
                self.draw()?;
                (self.drawn_at, self.frame_due) = (Instant::now(), None);
            } else {
                self.frame_due.get_or_insert((self.drawn_at + FRAME).max(Instant::now() + SETTLE));
            }
        }
    }

    fn next_frame(&self) -> Option<Instant> {
        let is_covered = self.pager.is_some();
        let spins = self.work.since().is_some() && self.dialogs.is_empty() && !is_covered;
        let dialog = self.dialogs.next_change().filter(|_| !is_covered);
        [self.frame_due, dialog, spins.then(|| self.drawn_at + status::SPIN)]
            .into_iter()
            .flatten()
            .min()
    }

    /// Calls the port without holding up the loop.
    fn call<T: 'static>(
        &mut self,
        call: impl AsyncFnOnce(&dyn Port) -> Result<T, PortError> + 'static,
        sequel: impl FnOnce(&mut Self, Result<T, PortError>) + 'static,
    ) {
        let port = Arc::clone(&self.port);
        let called = async move {
            let result = call(&*port).await;
            Box::new(move |ui: &mut Self| sequel(ui, result)) as Sequel
        };
        self.calls.push(called.boxed_local());
    }

    /// The same, for a call whose failure needs only to be shown.
    fn ask<T: 'static>(
        &mut self,
        call: impl AsyncFnOnce(&dyn Port) -> Result<T, PortError> + 'static,
        sequel: impl FnOnce(&mut Self, T) + 'static,
    ) {
        self.call(call, |ui, result| match result {
            Ok(value) => sequel(ui, value),
            Err(error) => ui.fail(&error.0),
        });
    }

    fn fail(&mut self, message: &str) {
        let mut letters = message.chars();
        let is_word =
            message.split(' ').next().is_some_and(|word| word.chars().all(char::is_alphabetic));
        let first =
            letters.next().map(|first| if is_word { first.to_ascii_uppercase() } else { first });
        self.transcript.note(Tone::Error, first.into_iter().chain(letters).collect::<String>());
    }

    fn refresh(&mut self) {
        self.ask(
            async |port| port.status().await,
            |ui, status| {
                ui.composer.set_commands(crate::help::catalogue(&status.commands));
                ui.status = Some(status);
            },
        );
    }

    fn call_for_attention(&self) -> io::Result<()> {
        let is_away = self.has_focus.map_or(self.key_at.elapsed() > AWAY, |has_focus| !has_focus);
        if is_away || (self.pager.is_some() && !self.dialogs.is_empty()) {
            self.terminal.ring()
        } else {
            Ok(())
        }
    }
}
