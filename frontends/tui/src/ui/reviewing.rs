//! Gives the review's screen its diffs, and does what the user asks of it.

use clat_commands::review;
use crossterm::event::KeyEvent;

use super::Ui;
use crate::composer::Draft;
use crate::review::{Request, Review};
use crate::transcript::Tone;

/// So many files fill the first screen. The rest follow in larger batches.
const FIRST_BATCH: usize = 8;
const BATCH: usize = 50;

impl Ui {
    pub(super) fn open_review(&mut self) {
        self.ask(
            async |place| {
                let files = place.session.changed_files().await?;
                let mut paths = Vec::from_iter(files.into_iter().map(|file| file.path));
                let rest = paths.split_off(paths.len().min(FIRST_BATCH));
                Ok((review::diffs(&*place.session, &paths).await?, rest))
            },
            |ui, (first, rest)| {
                if first.is_empty() && rest.is_empty() {
                    return ui.transcript.note(Tone::Quiet, "This session has no changes.");
                }
                ui.review = Some(Review::new(first));
                ui.dialogs.hide();
                ui.load_diffs(rest);
            },
        );
    }

    fn load_diffs(&mut self, mut paths: Vec<String>) {
        let Some(screen) = &mut self.review else { return };
        screen.set_unloaded(paths.len());
        if paths.is_empty() {
            return;
        }
        let rest = paths.split_off(paths.len().min(BATCH));
        self.call(
            async move |place| review::diffs(&*place.session, &paths).await,
            |ui, files| match (&mut ui.review, files) {
                (Some(screen), Ok(files)) => {
                    screen.add(files);
                    ui.load_diffs(rest);
                }
                (Some(screen), Err(error)) => screen.news = error.message,
                (None, _) => {}
            },
        );
    }

    pub(super) fn review_key(&mut self, key: KeyEvent) {
        match self.review.as_mut().and_then(|screen| screen.key(key, &mut self.comments)) {
            None => {}
            Some(Request::Close) => {
                self.review = None;
                // In the scrollback they outlast this session and this process.
                if !self.comments.is_empty() {
                    let unsent = review::prompt(&self.comments);
                    self.composer.recall.add(&unsent);
                    let note =
                        format!("Not sent yet. Press Up for it, or s in /changes.\n{unsent}");
                    self.transcript.note(Tone::Quiet, note);
                }
            }
            Some(Request::Send) => {
                self.review = None;
                let text = review::prompt(&std::mem::take(&mut self.comments));
                self.dispatch(Draft { text, ..Draft::default() });
            }
            Some(Request::Revert { path, hunk }) => {
                let paths =
                    self.review.as_ref().map(|screen| screen.linked_to(&path)).unwrap_or_default();
                let revert = async move |place: super::Place| {
                    let news = review::revert(&*place.session, &path, hunk.as_deref()).await?;
                    let files = review::diffs(&*place.session, &paths).await?;
                    Ok((news, paths, files))
                };
                self.call(revert, move |ui, reverted| match (&mut ui.review, reverted) {
                    (Some(screen), Ok((news, paths, files))) => {
                        screen.replace(&paths, files);
                        screen.news = format!("{news} /redo takes that back.");
                    }
                    (Some(screen), Err(error)) => screen.news = error.message,
                    (None, Err(error)) => ui.fail(&error.message),
                    (None, Ok(_)) => {}
                });
            }
        }
    }
}
