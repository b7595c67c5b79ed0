//! Further folders: those outside the project that every tool may work in.
//!
//! A rule's folder is taken as written. Were links followed, a command could swap the folder for
//! one and widen the rule.

use std::path::Path;

use clat_protocol::{Error, Rule};

use crate::disk::{Look, expand_home};
use crate::{Fence, Place, Rules};

impl Fence {
    /// The rule that adds a folder to a session. A relative path is meant from the project.
    pub fn adding(&self, given: &Path) -> Result<Rule, Error> {
        let refusal = |why: &str| Error::invalid(format!("{} {why}", given.display()));
        let text =
            given.to_str().ok_or_else(|| refusal("has a name that is not UTF-8; rename it"))?;
        let place = self.place(self.project().join(expand_home(text, self.home())));
        let place = place.filter(|place| place.path.is_folder());
        let place = place.ok_or_else(|| refusal("is not a folder; make it, or name another"))?;
        if self.is_in_main_checkout(&place.path) {
            return Err(refusal(
                "is in the main checkout, which a worktree's session cannot change",
            ));
        } else if !self.may_be_further(&place) {
            return Err(refusal(
                "is secret, protected or restricted, or holds your home folder; name a narrower folder",
            ));
        }
        let folder = Some(place.path.to_string_lossy().into());
        Ok(Rule { project: "*".into(), folder, is_added: true, ..Rule::default() })
    }

    /// Whether only a person can let a command write there.
    pub(crate) fn is_too_wide_or_protected(&self, place: &Place) -> bool {
        let is_whole_home = self.home().is_some_and(|home| home.starts_with(&place.path));
        is_whole_home || place.path.parent().is_none() || self.is_protected(place)
    }

    fn may_be_further(&self, place: &Place) -> bool {
        !place.secret
            && self.restrictions().on_place(place, true).is_none()
            && !self.is_too_wide_or_protected(place)
            && !self.is_in_main_checkout(&place.path)
    }
}

impl Rules<'_> {
    pub fn further_folders(&self) -> Vec<Place> {
        let mut places = Vec::new();
        for folder in self.held.iter().filter_map(|rule| rule.folder.as_deref()) {
            let named = expand_home(folder, self.fence.home());
            let place = self.fence.place(named).filter(|it| it.path == it.named && !it.in_project);
            places.extend(place.filter(|it| it.path.is_present() && self.fence.may_be_further(it)));
        }
        places.sort_by(|a, b| a.path.cmp(&b.path));
        places.dedup();
        places
    }

    pub fn is_in_further_folder(&self, path: &Path) -> bool {
        self.further_folders().iter().any(|folder| path.starts_with(&folder.path))
    }
}
