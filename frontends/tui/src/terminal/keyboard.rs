//! Keys and pastes. They are read only while someone waits for them, so that an editor, or
//! the shell after CLAT has gone, gets its own.

use std::sync::mpsc;
use std::time::Duration;
use std::{io, thread};

use crossterm::event::{self, Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use rustix::event::{PollFd, PollFlags};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

/// How long to wait for more after one key, after several at once, and within a paste.
const PAUSES: [Duration; 3] =
    [Duration::from_millis(2), Duration::from_millis(20), Duration::from_millis(100)];

pub(crate) enum Input {
    Key(KeyEvent),
    /// With LF for each line break.
    Paste(String),
    Focus(bool),
    Resize,
}

pub(crate) struct Keyboard {
    wishes: mpsc::Sender<()>,
    batches: UnboundedReceiver<io::Result<Vec<Input>>>,
    is_reading: bool,
}

impl Keyboard {
    pub(crate) fn open() -> io::Result<Self> {
        let ((wishes, wished), (sender, batches)) = (mpsc::channel(), unbounded_channel());
        let watcher = sender.clone();
        let read = move || wished.iter().try_for_each(|()| sender.send(read_batch()).map_err(drop));
        thread::Builder::new().name("keyboard".into()).spawn(read)?;
        // crossterm takes the end of input for silence, and a hangup's signal may be ignored.
        thread::Builder::new().name("hangup".into()).spawn(move || {
            let stdin = io::stdin();
            let hangup = || rustix::event::poll(&mut [PollFd::new(&stdin, PollFlags::HUP)], None);
            let _ = rustix::io::retry_on_intr(hangup);
            watcher.send(Err(io::Error::other("it was closed"))).map_err(drop)
        })?;
        Ok(Self { wishes, batches, is_reading: false })
    }

    /// All that arrived together. Dropping the future loses nothing.
    pub(crate) async fn next(&mut self) -> io::Result<Vec<Input>> {
        if !std::mem::replace(&mut self.is_reading, true) {
            self.wishes.send(()).map_err(io::Error::other)?;
        }
        let batch = self.batches.recv().await;
        self.is_reading = false;
        batch.ok_or(io::ErrorKind::BrokenPipe)?
    }
}

/// A terminal that does not bracket its pastes sends them as keys. No one types a line
/// break and more text in the same instant, so that is taken for a paste.
fn read_batch() -> io::Result<Vec<Input>> {
    let (mut events, mut is_paste) = (vec![event::read()?], false);
    loop {
        let is_burst = events.len() > 2 && events.last().and_then(typed).is_some();
        if !event::poll(PAUSES[usize::from(is_burst) * (1 + usize::from(is_paste))])? {
            break;
        }
        let next = event::read()?;
        is_paste |=
            events.last().is_some_and(breaks_line) && typed(&next).is_some_and(|key| key != '\r');
        events.push(next);
    }
    let runs = events.chunk_by(|a, b| is_paste && typed(a).is_some() && typed(b).is_some());
    let input = |run: &[Event]| match run {
        [Event::Key(key)] => (key.kind != KeyEventKind::Release).then_some(Input::Key(*key)),
        [Event::Paste(text)] => Some(paste(text)),
        [Event::FocusGained] => Some(Input::Focus(true)),
        [Event::FocusLost] => Some(Input::Focus(false)),
        [_] => Some(Input::Resize),
        keys => Some(paste(&keys.iter().filter_map(typed).collect::<String>())),
    };
    Ok(runs.filter_map(input).collect())
}

fn paste(text: &str) -> Input {
    Input::Paste(text.replace("\r\n", "\n").replace('\r', "\n"))
}

fn breaks_line(event: &Event) -> bool {
    matches!(typed(event), Some('\r' | '\n'))
}

/// The character that a paste would have had, for this key to come of it.
fn typed(event: &Event) -> Option<char> {
    let Event::Key(KeyEvent { code, modifiers, .. }) = *event else { return None };
    match (code, modifiers) {
        (KeyCode::Char('j'), KeyModifiers::CONTROL) => Some('\n'),
        (KeyCode::Char(character), KeyModifiers::NONE | KeyModifiers::SHIFT) => Some(character),
        (KeyCode::Enter, KeyModifiers::NONE) => Some('\r'),
        (KeyCode::Tab, KeyModifiers::NONE) => Some('\t'),
        _ => None,
    }
}
