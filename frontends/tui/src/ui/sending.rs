//! What becomes of a line that the user enters.

use clat_commands::command_line;
use clat_protocol::{Command, CommandOutcome, Error, Prompt, View};
use tokio::time::Instant;

use super::Ui;
use super::leaving::GONE;
use crate::composer::Draft;
use crate::dialog::Picker;
use crate::transcript::{Cell, Tone};
use crate::{Ending, help};

enum Line<'a> {
    Message,
    Command(&'a str, &'a str),
    Shell { script: &'a str, tell_model: bool },
}

fn classify(text: &str) -> Line<'_> {
    if let Some(script) = text.strip_prefix('!') {
        let private = script.strip_prefix('!');
        return Line::Shell { script: private.unwrap_or(script), tell_model: private.is_none() };
    }
    if let Some((name, arguments)) = command_line(text) {
        return Line::Command(name, arguments);
    }
    match text.split_once(char::is_whitespace).unwrap_or((text, "")) {
        ("@", paths) => Line::Command("attach", paths.trim()),
        _ => Line::Message,
    }
}

impl Ui {
    pub(super) fn submit(&mut self, waits_for_run: bool) {
        let text = self.composer.take_text();
        let is_message = matches!(classify(&text), Line::Message);
        let images =
            if is_message { std::mem::take(&mut self.composer.images) } else { Vec::new() };
        if text.trim().is_empty() && images.is_empty() {
            return;
        }
        // As in a shell, a space in front keeps a line out of the lasting history.
        if self.composer.recall.add(&text)
            && !text.starts_with(' ')
            && !matches!(classify(&text), Line::Command("quit" | "exit", _))
            && let Some(inputs) = self.inputs.clone()
        {
            // A task of its own, so that it is written even if the user leaves at once.
            let written = tokio::spawn(inputs.add(text.clone()));
            self.ask(async |_| written.await.unwrap_or(Ok(())), |_, ()| {});
        }
        let is_blocked =
            self.work.loads > 0 || (self.work.run.is_none() && !self.work.commands.is_empty());
        let draft = Draft { text, images, awaits_images: is_message && self.work.loads > 0 };
        if waits_for_run
            || !self.is_open()
            || (is_message && (is_blocked || self.work.is_cancelling))
        {
            self.held.push(draft);
        } else {
            self.dispatch(draft);
        }
    }

    pub(super) fn release_held(&mut self) {
        let is_idle = self.is_open() && self.work.loads == 0 && self.work.since().is_none();
        if is_idle && self.sent.is_empty() && !self.held.is_empty() {
            let mut draft = self.held.remove(0);
            if draft.awaits_images {
                draft.images.append(&mut self.composer.images);
            }
            self.dispatch(draft);
        }
    }

    /// Only messages are joined. Prose below a command would run with it.
    pub(super) fn restore(&mut self, draft: Draft) {
        let is_message = |text: &str| matches!(classify(text), Line::Message);
        let typed = self.composer.text();
        if !typed.is_empty() && !is_message(&draft.text) {
            return self.set_aside(&draft.text);
        }
        if !is_message(&typed) {
            self.composer.take_text();
            self.set_aside(&typed);
        }
        self.composer.restore(draft);
    }

    fn set_aside(&mut self, command: &str) {
        self.composer.recall.add(command);
        self.transcript.note(Tone::Quiet, format!("Not run: {command} (Up brings it back)"));
    }

    pub(super) fn dispatch(&mut self, draft: Draft) {
        let mut listed = self.status.iter().flat_map(|status| &status.commands);
        match classify(&draft.text) {
            Line::Message => self.send(draft),
            // A command of the user's own goes before one of these.
            Line::Command(name @ ("changes" | "detach" | "bg"), _)
                if listed.any(|it| it.name == name) =>
            {
                self.run_command(draft.text)
            }
            Line::Shell { script, tell_model } => {
                let shell = Command::Shell { script: script.into(), tell_model };
                let began = self.begin_command();
                self.call(
                    async move |place| place.session.command(shell).await,
                    move |ui, outcome| ui.end_command(began, outcome),
                );
            }
            Line::Command("quit" | "exit", _) => self.ending = Some(Ending::Quit),
            Line::Command("changes", _) => self.open_review(),
            Line::Command("detach" | "bg", _) => self.detach(),
            Line::Command("help", _) => {
                self.transcript.add(Cell::Views(help::views(&self.composer.commands)))
            }
            Line::Command("attach", paths) => self.attach_paths(paths),
            Line::Command("paste-image" | "pi", _) => self.paste_from_clipboard(),
            Line::Command("image", arguments) => self.image_command(arguments),
            Line::Command("attach-clear" | "ac", _) => {
                self.remove_images(0..self.composer.images.len())
            }
            Line::Command(name, _) => {
                let mut commands = self.composer.commands.iter();
                if self.status.is_none()
                    || commands.any(|each| each.names().any(|each| each == name))
                {
                    return self.run_command(draft.text);
                }
                self.fail(&format!("there is no command /{name}; see /help. With a space before it, it is a message"));
                self.restore(draft);
            }
        }
    }

    /// The attached images go with it if it starts a run, and otherwise stay.
    pub(super) fn run_command(&mut self, text: String) {
        let began = self.begin_command();
        let drafts = Vec::from_iter(self.composer.images.iter().map(|image| image.id.clone()));
        let line = Prompt { text, drafts: drafts.clone() };
        self.call(
            async move |place| place.client.run(line).await,
            move |ui, outcome| {
                if outcome.as_ref().is_ok_and(|outcome| outcome.started_run) {
                    ui.composer.images.retain(|image| !drafts.contains(&image.id));
                }
                ui.end_command(began, outcome);
            },
        );
    }

    fn begin_command(&mut self) -> Instant {
        *self.work.commands.push_mut(Instant::now())
    }

    fn end_command(&mut self, began: Instant, outcome: Result<CommandOutcome, Error>) {
        self.work.commands.extract_if(.., |each| *each == began).next();
        self.work.is_cancelling &= self.work.run.is_some();
        self.follow_selection();
        self.refresh();
        let CommandOutcome {
            text,
            mut views,
            returned_prompt,
            returned_images,
            is_announced,
            sequel,
            facts,
            ..
        } = match outcome {
            Ok(outcome) => outcome,
            Err(error) => {
                self.fail(&error.message);
                if self.place.as_ref().is_some_and(|place| place.session.is_closed()) {
                    self.ending = Some(Ending::Failure(GONE.into()));
                }
                return;
            }
        };
        if let Some(line) = sequel {
            self.held.insert(0, Draft { text: line, ..Draft::default() });
        }
        if let Some(text) = returned_prompt {
            self.after_history = views;
            return self.restore(Draft { text, images: returned_images, awaits_images: false });
        }
        let is_picker = |view: &mut View| matches!(view, View::Table { rows, .. } if rows.iter().any(|row| !row.actions.is_empty()));
        let picker = views.extract_if(.., is_picker).next();
        if !is_announced && (picker.is_none() || !views.is_empty()) {
            self.show_outcome(text, views);
        }
        if let Some(View::Table { columns, rows }) = picker {
            let mut picker = Picker::of_table(columns, rows);
            picker.refresh = facts["refresh"].as_str().map(Into::into);
            self.dialogs.open(picker, true);
        }
    }

    pub(super) fn show_outcome(&mut self, text: String, views: Vec<View>) {
        if let Some(cell) = Cell::outcome(text, views) {
            self.transcript.add(cell);
        }
    }
}
