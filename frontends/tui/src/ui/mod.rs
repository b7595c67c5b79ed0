//! The state of the interface, and its loop. The loop sleeps until there is a key, an event,
//! an answer to a call or something that moves on screen, so an idle CLAT uses no CPU.

mod events;
mod frame;
mod images;
mod keys;
mod leaving;
mod opening;
mod polling;
mod queue;
mod reviewing;
mod sending;

use std::io;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use clat_commands::review::Comment;
use clat_commands::{Client, InputHistory, Startup};
use clat_protocol::{
    Error, ErrorKind, Events, QueuedMessage, RunEvent, SessionHandle, Status, View,
};
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::time::{Instant, sleep_until};

use crate::composer::{Composer, Draft};
use crate::dialog::Dialogs;
use crate::pager::Pager;
use crate::review::Review;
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
    startup: Rc<Startup>,
    /// None until the first session is open.
    place: Option<Place>,
    /// The startup's, and then the session's. None while another session is being loaded.
    events: Option<Events>,
    inputs: Option<InputHistory>,
    /// What a relative path starts from.
    folder: PathBuf,
    /// The command that has opened this interface.
    program: String,
    can_detach: bool,
    signals: Signals,
    terminal: Terminal,
    keyboard: Keyboard,
    /// Calls that are under way, each with what to do afterwards.
    calls: FuturesUnordered<LocalBoxFuture<'static, Sequel>>,

    transcript: Transcript,
    composer: Composer,
    dialogs: Dialogs,
    pager: Option<Pager>,
    review: Option<Review>,
    /// On the session's changes. They outlast the review's screen until they are sent.
    comments: Vec<Comment>,
    is_polling: bool,
    status: Option<Status>,
    work: Work,
    /// The messages that no event has named yet, by id.
    sent: Vec<(String, Draft)>,
    /// The session's queue, as it was last reported.
    queue: Vec<QueuedMessage>,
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

/// The session on screen, with the client that has selected it.
#[derive(Clone)]
struct Place {
    client: Arc<Client>,
    session: Arc<dyn SessionHandle>,
}

/// What is under way in the session.
#[derive(Default)]
struct Work {
    /// Loads of a session or an image, which a message has to wait for.
    loads: usize,
    run: Option<Instant>,
    /// When each of the user's slash and shell commands began.
    commands: Vec<Instant>,
    /// What the run is at, where the transcript does not show it.
    phase: Option<String>,
    retry_at: Option<Instant>,
    is_cancelling: bool,
    /// Returned messages are on their way back to the composer.
    is_reclaiming: bool,
    last_run: Option<Duration>,
}

impl Work {
    fn since(&self) -> Option<Instant> {
        self.run.or(self.commands.first().copied())
    }
}

impl Ui {
    pub(crate) fn new(start: &Start) -> io::Result<Self> {
        let (startup, events) = Startup::new();
        Ok(Self {
            startup: startup.into(),
            place: None,
            events: Some(events),
            inputs: None,
            folder: start.folder.clone(),
            program: format!("clat {}", start.subcommand).trim_end().into(),
            can_detach: false,
            signals: Signals::listen()?,
            terminal: Terminal::open()?,
            keyboard: Keyboard::open()?,
            calls: FuturesUnordered::new(),
            transcript: Transcript::default(),
            composer: Composer::default(),
            dialogs: Dialogs::default(),
            pager: None,
            review: None,
            comments: Vec::new(),
            is_polling: false,
            status: None,
            work: Work::default(),
            sent: Vec::new(),
            queue: Vec::new(),
            held: Vec::new(),
            after_history: Vec::new(),
            has_focus: None,
            key_at: Instant::now(),
            cancelled_at: None,
            drawn_at: Instant::now(),
            frame_due: Some(Instant::now() + SETTLE),
            ending: None,
        })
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
                event = next_event(&mut self.events) => {
                    match event {
                        Some(event) => self.event(event)?,
                        None => self.outlive_session(),
                    }
                    false
                }
            };
            if let Some(ending) = self.ending.take() {
                return Ok(ending);
            }
            if let Some(outcome) = self.dialogs.release_if_due() {
                self.conclude(outcome);
            }
            self.reclaim_returned();
            self.release_held();
            self.poll();
            if is_due {
                self.draw()?;
                (self.drawn_at, self.frame_due) = (Instant::now(), None);
            } else {
                self.frame_due.get_or_insert((self.drawn_at + FRAME).max(Instant::now() + SETTLE));
            }
        }
    }

    fn next_frame(&self) -> Option<Instant> {
        let is_covered = self.is_covered();
        let spins = self.work.since().is_some() && self.dialogs.is_empty() && !is_covered;
        let dialog = self.dialogs.next_change().filter(|_| !is_covered);
        [self.frame_due, dialog, spins.then(|| self.drawn_at + status::SPIN)]
            .into_iter()
            .flatten()
            .min()
    }

    /// Something else has the whole screen.
    fn is_covered(&self) -> bool {
        self.pager.is_some() || self.review.is_some()
    }

    fn is_open(&self) -> bool {
        self.place.is_some()
    }

    /// Waits for `work` without holding up the loop.
    fn spawn<T: 'static>(
        &mut self,
        work: impl Future<Output = T> + 'static,
        sequel: impl FnOnce(&mut Self, T) + 'static,
    ) {
        let done = work.map(|result| Box::new(move |ui: &mut Self| sequel(ui, result)) as Sequel);
        self.calls.push(done.boxed_local());
    }

    /// The same, for a call on the session that is on screen.
    fn call<T: 'static>(
        &mut self,
        call: impl AsyncFnOnce(Place) -> Result<T, Error> + 'static,
        sequel: impl FnOnce(&mut Self, Result<T, Error>) + 'static,
    ) {
        let place = self.place.clone().ok_or_else(|| Error::invalid("no session is open yet"));
        self.spawn(async move { call(place?).await }, sequel);
    }

    /// The same, for a call whose failure needs only to be shown.
    fn ask<T: 'static>(
        &mut self,
        call: impl AsyncFnOnce(Place) -> Result<T, Error> + 'static,
        sequel: impl FnOnce(&mut Self, T) + 'static,
    ) {
        self.call(call, |ui, result| match result {
            Ok(value) => sequel(ui, value),
            // The end of its events deals with that.
            Err(error) if error.kind == ErrorKind::Closed => {}
            Err(error) => ui.fail(&error.message),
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
            async |place| place.client.status(&*place.session).await,
            |ui, status| {
                if ui.place.as_ref().is_some_and(|place| place.session.id() != status.session.id) {
                    return;
                }
                ui.composer.set_commands(crate::help::catalogue(&status.commands));
                ui.status = Some(status);
            },
        );
    }

    fn call_for_attention(&self) -> io::Result<()> {
        let is_away = self.has_focus.map_or(self.key_at.elapsed() > AWAY, |has_focus| !has_focus);
        if is_away || (self.is_covered() && !self.dialogs.is_empty()) {
            self.terminal.ring()
        } else {
            Ok(())
        }
    }
}

async fn next_event(events: &mut Option<Events>) -> Option<RunEvent> {
    match events {
        Some(events) => events.next().await,
        None => std::future::pending().await,
    }
}
