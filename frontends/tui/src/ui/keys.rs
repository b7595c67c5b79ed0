//! What the user does. A key goes to the pager or the review, else to a dialog, else to the composer.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use clat_protocol::Response;
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use tokio::time::Instant;

use super::Ui;
use crate::Ending;
use crate::dialog::{Outcome, Picker, Routed};
use crate::terminal::Input;

const ACTOR: &str = "user, at the terminal";
/// As for the prompt of `clat exec`.
const MAX_PASTE_BYTES: usize = 8 << 20;
/// A second Ctrl+C this soon is still meant for the run.
const DOUBLE_PRESS: Duration = Duration::from_secs(2);

impl Ui {
    pub(super) async fn input(&mut self, input: Input) -> io::Result<()> {
        match input {
            Input::Resize => {}
            Input::Focus(has_focus) => self.has_focus = Some(has_focus),
            Input::Paste(text) => self.paste(&text),
            Input::Key(key) => {
                self.key_at = Instant::now();
                self.key(key).await?;
            }
        }
        Ok(())
    }

    pub(super) fn paste(&mut self, text: &str) {
        if text.len() > MAX_PASTE_BYTES {
            self.fail(
                "that paste is over the limit of 8 MiB; save it as a file, and name the file",
            );
        } else if let Some(pager) = &mut self.pager {
            pager.paste(text);
        } else if let Some(review) = &mut self.review {
            review.paste(text);
        } else if let Routed::Past = self.dialogs.paste(text) {
            if !self.attach_pasted_path(text) {
                self.composer.paste(text);
            }
            self.dialogs.note_typing(true);
        }
    }

    async fn key(&mut self, key: KeyEvent) -> io::Result<()> {
        let control = match key.code {
            KeyCode::Char(letter) if key.modifiers == KeyModifiers::CONTROL => Some(letter),
            _ => None,
        };
        match (control, &mut self.pager) {
            (Some('z'), _) => self.terminal.suspend()?,
            (Some('l'), _) => self.terminal.forget()?,
            (_, Some(pager)) => {
                if !pager.key(key) {
                    self.pager = None;
                }
            }
            _ if self.review.is_some() => self.review_key(key),
            (Some('o'), _) => self.open_pager(false),
            (Some('s'), _) if self.place.is_some() && self.dialogs.live_picker().is_none() => {
                self.run_command("/overview".into())
            }
            (Some('c'), _) if self.place.is_none() => self.ending = Some(Ending::Signal(2)),
            // In a dialog too, for whoever presses it wants the run to stop and not just one call.
            (Some('c'), _) if self.work.run.is_some() && !self.work.is_cancelling => self.cancel(),
            _ => match self.dialogs.key(key) {
                Routed::Taken(outcome) => {
                    outcome.into_iter().for_each(|outcome| self.conclude(outcome))
                }
                Routed::Word(first) => {
                    [first, key].into_iter().for_each(|key| self.edit(key));
                    self.dialogs.note_typing(true);
                }
                Routed::Past => {
                    self.composer_key(key, control).await?;
                    self.dialogs.note_typing(!self.composer.is_empty());
                }
            },
        }
        Ok(())
    }

    async fn composer_key(&mut self, key: KeyEvent, control: Option<char>) -> io::Result<()> {
        if self.composer.completion_key(key) {
            return Ok(());
        }
        let can_cancel = self.work.since().is_some() && !self.work.is_cancelling;
        let follows_cancel = self.cancelled_at.take().is_some_and(|at| at.elapsed() < DOUBLE_PRESS);
        let editor = &mut self.composer.editor;
        match (key.code, control) {
            (KeyCode::Enter, _) if !key.modifiers.is_empty() => editor.insert("\n"),
            (_, Some('j')) => editor.insert("\n"),
            (KeyCode::Enter, _) if editor.before_caret().ends_with('\\') => {
                let caret = editor.before_caret().len();
                editor.replace(caret - 1..caret, "\n");
            }
            (KeyCode::Enter, _) => self.submit(false),
            (_, Some('q')) => self.submit(true),
            (KeyCode::Esc, _) if self.has_unsent() => self.take_back(),
            (KeyCode::Esc, _) | (_, Some('c')) if can_cancel => self.cancel(),
            (_, Some('c')) if follows_cancel && self.composer.is_empty() => {
                self.transcript.mention("Ctrl+C once more quits.")
            }
            (_, Some('c' | 'd')) if self.composer.is_empty() => self.ending = Some(Ending::Quit),
            (KeyCode::Esc, _) | (_, Some('c')) => self.clear(),
            (KeyCode::Backspace, _) if self.composer.editor.before_caret().is_empty() => {
                self.remove_images(
                    self.composer.images.len().saturating_sub(1)..self.composer.images.len(),
                );
            }
            (KeyCode::PageUp, _) => self.open_pager(false),
            (_, Some('f')) if self.composer.editor.is_at_end() => self.open_pager(true),
            (_, Some('r')) => {
                self.dialogs.open(Picker::of_inputs(self.composer.recall.distinct()), true)
            }
            (_, Some('b')) if self.work.run.is_some() && self.composer.is_empty() => {
                self.ask(async |place| place.client.run("/jobs background").await, |_, _| {})
            }
            (_, Some('t')) => self.transcript.toggle_reasoning(),
            (KeyCode::BackTab, _) => {
                self.ask(async |place| place.client.run("/perm next").await, |_, _| {})
            }
            (KeyCode::Char('c'), _) if key.modifiers == KeyModifiers::ALT => self.open_review(),
            (KeyCode::Char('t'), _) if key.modifiers == KeyModifiers::ALT => {
                self.ask(async |place| place.client.run("/reasoning next").await, |_, _| {})
            }
            (_, Some('v')) => self.paste_from_clipboard(),
            (_, Some('g')) => self.open_editor().await?,
            _ => self.edit(key),
        }
        Ok(())
    }

    async fn open_editor(&mut self) -> io::Result<()> {
        let stop = async { self.ending = Some(self.signals.next_but_interrupt().await.into()) };
        match self.terminal.edit(&self.composer.text(), stop).await? {
            Ok(text) => self.composer.set_text(&text),
            Err(error) => self.fail(&format!("the text is as it was: {error}")),
        }
        self.signals.forget_interrupts();
        Ok(())
    }

    /// Each new `@` or `/` has the paths or the commands listed anew, since files may have been made.
    fn edit(&mut self, key: KeyEvent) {
        let was_at_mention = self.composer.is_at_mention();
        self.composer.key(key);
        if key.code == KeyCode::Char('/') && self.composer.editor.text() == "/" && self.is_open() {
            self.refresh();
        }
        if self.composer.is_at_mention() && !was_at_mention && self.is_open() {
            self.ask(
                async |place| place.session.paths().await,
                |ui, paths| ui.composer.set_paths(paths),
            );
        }
    }

    /// The Up key brings the text back. With no text, it is the images that go.
    fn clear(&mut self) {
        match self.composer.take_text() {
            text if text.is_empty() => self.remove_images(0..self.composer.images.len()),
            text => {
                self.composer.recall.add(&text);
            }
        }
    }

    fn cancel(&mut self) {
        (self.work.is_cancelling, self.cancelled_at) = (true, Some(Instant::now()));
        self.ask(async |place| place.session.cancel().await, |_, ()| {});
    }

    pub(super) fn conclude(&mut self, outcome: Outcome) {
        match outcome {
            Outcome::Answer { id, call_id, answer } => {
                self.transcript.add_answer(&call_id, &answer);
                self.respond(id, Response::Approval(answer));
            }
            Outcome::Reply { id, values } => self.respond(id, Response::Form(values)),
            Outcome::Run(line) => self.run_command(line),
            Outcome::Compose(text) => {
                let replaced = self.composer.take_text();
                self.composer.recall.add(&replaced);
                self.composer.set_text(&text);
            }
            Outcome::Dismissed => {}
        }
    }

    fn respond(&mut self, id: String, response: Response) {
        let (place, startup) = (self.place.clone(), Rc::clone(&self.startup));
        let answer = async move {
            match place {
                Some(place) => place.session.answer(&id, response, ACTOR).await,
                None => startup.questions.answer(&id, response, ACTOR),
            }
        };
        self.spawn(answer, |ui, answered| {
            if let Err(error) = answered {
                ui.fail(&error.message);
                ui.dialogs.reopen();
            }
        });
    }
}
