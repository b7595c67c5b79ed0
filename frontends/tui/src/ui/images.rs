//! The images that wait for the next message.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clat_protocol::{ImageSource, SessionHandle};

use super::{Place, Ui};
use crate::terminal::{Clipping, read_clipboard};
use crate::transcript::Tone;

const EXTENSIONS: [&str; 5] = ["png", "jpg", "jpeg", "gif", "webp"];
const MAX_PATH_BYTES: usize = 4096;

impl Ui {
    /// In order. `sequel` is told whether all of them were taken.
    pub(super) fn attach_then(
        &mut self,
        sources: Vec<ImageSource>,
        sequel: impl FnOnce(&mut Self, bool) + 'static,
    ) {
        self.work.loads += 1;
        let stage = async |place: Place| {
            let mut drafts = Vec::new();
            for source in sources {
                drafts.push(place.session.stage_image(source).await);
            }
            Ok(drafts)
        };
        self.ask(stage, |ui, drafts| {
            ui.work.loads -= 1;
            let is_whole = drafts.iter().all(Result::is_ok);
            for draft in drafts {
                match draft {
                    Ok(draft) => ui.composer.images.push(draft),
                    Err(error) => ui.fail(&error.message),
                }
            }
            // A message that waited for its image must not go without it.
            if !is_whole {
                ui.restore_held();
            }
            sequel(ui, is_whole);
        });
    }

    pub(super) fn attach_paths(&mut self, words: &str) {
        match self.paths_in(words) {
            paths if paths.is_empty() => self.fail("name one or more image files: /attach PATH…"),
            paths => {
                self.attach_then(paths.into_iter().map(ImageSource::File).collect(), |_, _| {})
            }
        }
    }

    /// A terminal pastes the path of a file that is dropped on it. False if `pasted` is anything else.
    pub(super) fn attach_pasted_path(&mut self, pasted: &str) -> bool {
        let is_argument = self.composer.editor.text().starts_with(['/', '!']);
        if pasted.len() > MAX_PATH_BYTES || is_argument || !self.is_open() {
            return false;
        }
        let is_image = |path: &Path| {
            let extension = path.extension().unwrap_or_default();
            EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)) && path.is_file()
        };
        let is_absolute = pasted.trim_start_matches(['\'', '"', ' ']).starts_with(['/', '~']);
        let Ok([path]) = <[PathBuf; 1]>::try_from(self.paths_in(pasted.trim())) else {
            return false;
        };
        if !is_absolute || !is_image(&path) {
            return false;
        }
        let pasted = pasted.to_owned();
        self.attach_then(vec![ImageSource::File(path)], move |ui, is_whole| {
            if !is_whole {
                ui.composer.paste(&pasted);
            }
        });
        true
    }

    pub(super) fn paste_from_clipboard(&mut self) {
        self.spawn(read_clipboard(), |ui, clipping| match clipping {
            Ok(Clipping::Image(source)) if ui.is_open() => ui.attach_then(vec![source], |_, _| {}),
            Ok(Clipping::Image(_)) => ui.fail("no session is open yet"),
            Ok(Clipping::Text(text)) => ui.paste(&text),
            Err(error) => ui.fail(&error.message),
        });
    }

    pub(super) fn image_command(&mut self, arguments: &str) {
        let (mut words, count) = (arguments.split_whitespace(), self.composer.images.len());
        let verb = words.next();
        let index = |word: &str| {
            word.trim_start_matches('#')
                .parse::<usize>()
                .ok()?
                .checked_sub(1)
                .filter(|&index| index < count)
        };
        match (verb, words.map(index).collect::<Option<Vec<_>>>().as_deref()) {
            (Some("remove"), Some(&[index])) => self.remove_images(index..index + 1),
            (Some("move"), Some(&[from, to])) => {
                let image = self.composer.images.remove(from);
                self.composer.images.insert(to, image);
            }
            _ if count == 0 => self.fail("no image is attached; use /attach PATH"),
            _ => self.fail(&format!(
                "use /image remove N or /image move N PLACE, with numbers from 1 to {count}"
            )),
        }
    }

    pub(super) fn remove_images(&mut self, range: Range<usize>) {
        for draft in self.composer.images.drain(range).collect::<Vec<_>>() {
            let Some(Place { session, .. }) = self.place.clone() else { return };
            self.spawn(async move { session.discard_image(&draft.id).await }, |_, ()| {});
        }
    }

    /// After a switch. Drafts belong to one checkout of one process, so the session on screen is
    /// asked which of them it has.
    pub(super) fn drop_images_left_in(&mut self, left: Arc<dyn SessionHandle>) {
        let drafts = self.composer.images.clone();
        if drafts.is_empty() {
            return;
        }
        self.work.loads += 1;
        let find_lost = async move |place: Place| {
            let mut lost = Vec::new();
            for draft in drafts {
                let found = place.session.image(&draft.image.attachment_id).await;
                if !matches!(found, Ok(Some(_))) {
                    left.discard_image(&draft.id).await;
                    lost.push(draft.id);
                }
            }
            Ok(lost)
        };
        self.ask(find_lost, |ui, lost: Vec<String>| {
            ui.work.loads -= 1;
            if lost.is_empty() {
                return;
            }
            // A message that waited must not go without its image.
            ui.restore_held();
            ui.composer.images.retain(|draft| !lost.contains(&draft.id));
            let note = "The attached images did not come along; attach them again.";
            ui.transcript.note(Tone::Quiet, note);
        });
    }

    /// One path as it stands, or else several that are quoted as for a shell.
    fn paths_in(&self, words: &str) -> Vec<PathBuf> {
        let path = |word: &str| match word.strip_prefix("~/").zip(std::env::home_dir()) {
            Some((rest, home)) => home.join(rest),
            None => self.folder.join(word),
        };
        match shlex::split(words).filter(|_| !path(words).is_file()) {
            Some(words) => words.iter().map(|word| path(word)).collect(),
            None => vec![path(words)],
        }
    }
}
