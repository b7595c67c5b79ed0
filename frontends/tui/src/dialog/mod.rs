//! Dialogs take the composer's place, one at a time.
//!
//! No key that was meant for something else may answer one. So a dialog that comes unasked
//! stays hidden while the user types, and every dialog takes keys only after it has been
//! on screen for a moment in which none was pressed. A letter answers only if no other follows it.

mod approval;
mod form;
mod picker;

use std::collections::VecDeque;
use std::time::Duration;

use clat_protocol::Answer;
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::style::Style;
use ratatui::text::Span;
use tokio::time::Instant;

pub(crate) use self::approval::Approval;
pub(crate) use self::form::FormDialog;
pub(crate) use self::picker::Picker;
use crate::draw::{Panel, Row, Size, text, theme};

/// A person who pauses for less is still writing.
const TYPING_PAUSE: Duration = Duration::from_millis(1000);
/// Longer than a finger that is already moving needs, and than a key's repeat.
const UNASKED_GRACE: Duration = Duration::from_millis(300);
const ASKED_GRACE: Duration = Duration::from_millis(80);
/// Longer than the gap between two letters of a word.
const LONE_LETTER: Duration = Duration::from_millis(350);

pub(crate) trait Dialog {
    /// What the session knows it by, if it does.
    fn id(&self) -> Option<&str>;
    fn key(&mut self, key: KeyEvent) -> Option<Outcome>;
    fn paste(&mut self, text: &str);
    fn draw(&mut self, size: Size) -> Panel;
    /// The keys, in one line.
    fn hint(&self) -> String;

    fn as_picker(&mut self) -> Option<&mut Picker> {
        None
    }

    /// Whether this letter, typed as the start of a word, could do harm.
    fn fears(&self, _letter: char) -> bool {
        false
    }

    fn style(&self) -> Style {
        theme::ACCENT
    }
}

pub(crate) enum Outcome {
    Answer { id: String, call_id: String, answer: Answer },
    Reply { id: String, values: Option<Vec<String>> },
    Run(String),
    Compose(String),
    Dismissed,
}

#[derive(Default)]
pub(crate) struct Dialogs {
    /// Each with whether the user asked for it. The first is the one in front.
    queue: VecDeque<(Box<dyn Dialog>, bool)>,
    guard: Guard,
    typed_at: Option<Instant>,
    answered_at: Option<Instant>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Guard {
    #[default]
    Hidden,
    ShownAt(Instant),
    Armed,
    /// A letter that counts if it is still alone at that time.
    Holding(KeyEvent, Instant),
    /// It stays until the session resolves it, so that the composer does not flash between two.
    Answered,
}

pub(crate) enum Routed {
    /// The key is the composer's.
    Past,
    /// So is this letter before it: the two begin a word.
    Word(KeyEvent),
    Taken(Option<Outcome>),
}

impl Dialogs {
    pub(crate) fn open(&mut self, dialog: impl Dialog + 'static, was_asked_for: bool) {
        if was_asked_for {
            self.queue.push_front((Box::new(dialog), true));
            self.guard = Guard::Hidden;
        } else {
            self.queue.push_back((Box::new(dialog), false));
        }
    }

    pub(crate) fn resolve(&mut self, id: &str) {
        if let Some(index) = self.queue.iter().position(|(dialog, _)| dialog.id() == Some(id)) {
            self.remove(index);
        }
    }

    /// For when another session is shown. Its questions go on waiting there.
    pub(crate) fn clear(&mut self) {
        self.queue.clear();
        self.guard = Guard::Hidden;
    }

    /// For an answer that the session did not take.
    pub(crate) fn reopen(&mut self) {
        self.guard = Guard::Hidden;
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// The dialog in front, if it is a picker whose rows change by themselves.
    pub(crate) fn live_picker(&mut self) -> Option<&mut Picker> {
        self.queue.front_mut()?.0.as_picker().filter(|picker| picker.refresh.is_some())
    }

    /// For when something else covers the screen.
    pub(crate) fn hide(&mut self) {
        if self.guard != Guard::Answered {
            self.guard = Guard::Hidden;
        }
    }

    /// When the dialog in front is next to be shown, or armed.
    pub(crate) fn next_change(&self) -> Option<Instant> {
        let &(_, was_asked_for) = self.queue.front()?;
        match self.guard {
            Guard::Hidden => {
                let pause = self.typed_at.filter(|_| !was_asked_for).map(|at| at + TYPING_PAUSE);
                Some(pause.unwrap_or_else(Instant::now))
            }
            Guard::ShownAt(at) => {
                Some(at + if was_asked_for { ASKED_GRACE } else { UNASKED_GRACE })
            }
            Guard::Holding(_, until) => Some(until),
            Guard::Armed | Guard::Answered => None,
        }
    }

    pub(crate) fn key(&mut self, key: KeyEvent) -> Routed {
        let letter =
            key.code.as_char().filter(|_| (key.modifiers - KeyModifiers::SHIFT).is_empty());
        match (self.guard, letter.zip(self.queue.front())) {
            (Guard::Holding(first, _), Some(_)) => {
                (self.guard, self.answered_at) = (Guard::Hidden, None);
                return Routed::Word(first);
            }
            (Guard::Armed, Some((letter, (dialog, _)))) if dialog.fears(letter) => {
                let wait = if self.typed_at.is_some() { TYPING_PAUSE } else { LONE_LETTER };
                self.guard = Guard::Holding(key, Instant::now() + wait);
                return Routed::Taken(None);
            }
            _ => {}
        }
        // Whoever follows a letter with Esc has thought better of it.
        match (!backs_out(key)).then(|| self.release()).flatten() {
            Some(outcome) => Routed::Taken(Some(outcome)),
            None => self.route(|dialog| dialog.key(key)),
        }
    }

    /// What a letter does that has stayed alone for long enough.
    pub(crate) fn release_if_due(&mut self) -> Option<Outcome> {
        self.next_change().filter(|&due| due <= Instant::now()).and_then(|_| self.release())
    }

    fn release(&mut self) -> Option<Outcome> {
        let Guard::Holding(key, _) = self.guard else { return None };
        match self.route(|dialog| dialog.key(key)) {
            Routed::Taken(outcome) => outcome,
            _ => None,
        }
    }

    pub(crate) fn paste(&mut self, text: &str) -> Routed {
        self.route(|dialog| {
            dialog.paste(text);
            None
        })
    }

    /// Says that the composer has text in it, which was just changed, or that it has none.
    pub(crate) fn note_typing(&mut self, is_writing: bool) {
        self.typed_at = is_writing.then(Instant::now);
    }

    /// None while no dialog is to be seen.
    pub(crate) fn draw(&mut self, size: Size) -> Option<Panel> {
        if self.next_change().is_some_and(|due| due <= Instant::now()) {
            self.guard = match self.guard {
                Guard::Hidden => Guard::ShownAt(Instant::now()),
                Guard::ShownAt(_) => Guard::Armed,
                other => other,
            };
        }
        let (dialog, _) = self.queue.front_mut().filter(|_| self.guard != Guard::Hidden)?;
        let inner =
            Size { width: size.width.saturating_sub(2), height: size.height.saturating_sub(1) };
        let mut panel = dialog.draw(inner).indented(&Span::styled("┃ ", dialog.style()));
        let hint = if matches!(self.guard, Guard::Armed | Guard::Holding(..)) {
            format!("  {}", dialog.hint())
        } else {
            String::new()
        };
        panel.rows.push(text::clip(text::row(&hint, theme::DIM), size.width));
        Some(panel)
    }

    fn route(&mut self, give: impl FnOnce(&mut dyn Dialog) -> Option<Outcome>) -> Routed {
        let Some((dialog, was_asked_for)) = self.queue.front_mut() else { return Routed::Past };
        let is_echo = self.answered_at.is_some_and(|at| at.elapsed() < TYPING_PAUSE);
        match self.guard {
            Guard::Armed | Guard::Holding(..) => self.guard = Guard::Armed,
            Guard::Answered => return Routed::Taken(None),
            _ if *was_asked_for || is_echo => {
                self.guard = Guard::Hidden;
                return Routed::Taken(None);
            }
            _ => {
                self.guard = Guard::Hidden;
                return Routed::Past;
            }
        }
        let outcome = give(&mut **dialog);
        if outcome.is_some() {
            (self.guard, self.answered_at) = (Guard::Answered, Some(Instant::now()));
            if dialog.id().is_none() {
                self.remove(0);
            }
        }
        Routed::Taken(outcome)
    }

    fn remove(&mut self, index: usize) {
        self.queue.remove(index);
        if index == 0 {
            self.guard = Guard::Hidden;
        }
    }
}

pub(crate) fn backs_out(key: KeyEvent) -> bool {
    key.code == KeyCode::Esc
        || (key.code, key.modifiers) == (KeyCode::Char('c'), KeyModifiers::CONTROL)
}

fn title(title: &str, width: usize) -> Vec<Row> {
    text::paragraphs(title, theme::BOLD, width)
}

/// The line that narrows a list. It shows once something has been typed.
fn search_line(query: &mut crate::editor::Editor, width: usize) -> Panel {
    if query.text().is_empty() {
        return Panel::default();
    }
    query.draw(width.saturating_sub(6), 1).indented(&Span::styled("Find: ", theme::DIM))
}
