//! The sandbox of a package's program, from what its manifest names.

use std::path::Path;

use clat_protocol::{Mode, Tier};

use crate::{Access, Command, Confinement, Fence, Policy, SandboxChoice, Stdio, protected};

pub struct Allowance<'a> {
    /// Where the program is.
    pub folder: &'a Path,
    pub reads_project: bool,
    pub paths: &'a [String],
    pub network: bool,
}

impl Fence {
    /// It never writes to the project, where it would go round the mode, the journal and undo.
    /// No manifest can lift a guard. An error names the path that would.
    pub fn confine_program(&self, allowance: &Allowance<'_>) -> Result<Confinement, String> {
        let resolve = |path: &str| self.resolve(path).map_err(|error| error.to_string());
        let paths =
            allowance.paths.iter().map(|path| resolve(path)).collect::<Result<Vec<_>, _>>()?;
        let (project, home) = (self.project(), self.home.as_deref());
        // A guard inside a granted folder would not last a session, nor hold in every tier.
        let mut guards = protected::targets(project, home);
        guards.extend(self.secrets().locations.iter().cloned());
        guards.extend([project, &self.storage_root].into_iter().chain(home).map(Into::into));
        let is_at_home = home.is_some_and(|home| home.starts_with(project));
        if let Some(guarded) = paths.iter().find(|place| {
            place.secret
                || self.is_protected(place)
                || (place.in_project && !is_at_home)
                || guards.iter().any(|guard| guard.starts_with(&place.path))
        }) {
            return Err(format!(
                "it wants to write to {}, which is guarded",
                guarded.path.display()
            ));
        }
        let command = Command {
            script: String::new(),
            folder: resolve(".")?,
            stdio: Stdio::Pipe,
            network: allowance.network,
            paths,
            outlives_run: true,
            sandbox: SandboxChoice::Required,
            tier: Tier::Namespaces,
        };
        let mut confinement =
            self.confinement(&command, Policy::Mode(Mode::ReadOnly)).unwrap_or_default();
        // Unlike a command, it has no business with what the user keeps in the storage root.
        let is_private = !allowance.reads_project && !is_at_home;
        for folder in [&*self.storage_root].into_iter().chain(is_private.then_some(project)) {
            if folder != allowance.folder {
                confinement.paths.retain(|path, _| !path.starts_with(folder));
                confinement.paths.insert(folder.into(), Access::Hidden);
            }
        }
        confinement.paths.insert(allowance.folder.into(), Access::ReadOnly);
        Ok(confinement)
    }
}
