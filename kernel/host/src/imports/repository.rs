//! The `repository` import.

use clat_permission::Rules;
use clat_protocol::Effect;

use super::Imports;
use crate::bindings::{Error, repository};

impl repository::Host for Imports {
    fn folders(&mut self) -> Vec<String> {
        self.services.fence.setup_folders().iter().map(|it| it.to_string_lossy().into()).collect()
    }

    fn existing(&mut self, mut paths: Vec<String>) -> Result<Vec<String>, Error> {
        self.admit(Effect::Read)?;
        paths.retain(|path| self.anchored(path).is_some_and(|it| it.symlink_metadata().is_ok()));
        Ok(paths)
    }

    fn private(&mut self, mut paths: Vec<String>) -> Vec<String> {
        let is_private = |place| self.services.fence.is_restricted(&place) || place.secret;
        paths.retain(|path| self.resolve(path).is_ok_and(is_private));
        paths
    }

    fn check_reach(&mut self, path: String) -> Result<(), Error> {
        self.admit(Effect::Read)?;
        let (place, fence) = (self.resolve(&path)?, &self.services.fence);
        if place.in_project
            || Rules::new(self.services.caller.rules(), fence).let_project_reach(&place)
        {
            return Ok(());
        }
        Err(Error::Denied(format!(
            "{} is outside the repository, where a project's files cannot lead. A `read` rule in \
             rules.toml can allow it.",
            place.shown
        )))
    }
}
