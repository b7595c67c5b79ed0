//! The `history` import.

use clat_protocol::{Effect, FileChange};

use super::Imports;
use crate::bindings::{Error, history};

impl history::Host for Imports {
    fn turns(&mut self) -> Vec<history::Turn> {
        let prompts = self.services.session.prompts().into_iter();
        prompts.map(|(number, prompt)| history::Turn { number, prompt }).collect()
    }

    fn changes(&mut self) -> Vec<history::Change> {
        let change = |(turn, is_own, FileChange { path, before, after, secret, .. })| {
            history::Change { turn, is_own, path, before, after, is_secret: secret }
        };
        self.services.session.changes(&self.component.manifest.id).into_iter().map(change).collect()
    }

    fn contents(&mut self, revision: String) -> Result<Vec<u8>, Error> {
        self.admit(Effect::Read)?;
        self.services.session.original(&revision).map_err(Error::NotFound)
    }
}
