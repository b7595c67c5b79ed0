//! The `session` import.

use super::{Imports, Phase};
use crate::bindings::{Error, session};

impl session::Host for Imports {
    fn title(&mut self) -> Option<String> {
        self.services.session.title()
    }

    fn set_title(&mut self, title: String) -> Result<(), Error> {
        self.clock.check()?;
        if self.phase == Phase::Prepare {
            return Err(self.violate("it tried to name the session before its call was approved"));
        }
        if title.trim().is_empty() {
            return Err(Error::Invalid("The title is empty.".into()));
        }
        self.services.session.set_title(&self.component.manifest.id, &title);
        Ok(())
    }
}
