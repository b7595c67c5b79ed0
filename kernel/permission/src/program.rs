//! The sandbox of a package's program, from what its manifest names.

use std::path::Path;

use clat_protocol::{Mode, Tier};

use crate::{Access, Command, Confinement, Fence, Policy, SandboxChoice, Stdio};

pub struct Allowance<'a> {
    /// Where the program is.
    pub folder: &'a Path,
    pub reads_project: bool,
    pub writes_project: bool,
    pub paths: &'a [String],
    pub network: bool,
}

impl Fence {
    /// No manifest can lift a guard. An error names the path that would.
    pub fn confine_program(&self, allowance: &Allowance<'_>) -> Result<Confinement, String> {
        let resolve = |path: &str| self.resolve(path).map_err(|error| error.to_string());
        let paths =
            allowance.paths.iter().map(|path| resolve(path)).collect::<Result<Vec<_>, _>>()?;
        let holds = |path: &Path, inner: &Path| inner.starts_with(path);
        if let Some(guarded) = paths.iter().find(|place| {
            place.secret
                || self.is_protected(place)
                || holds(&place.path, self.project())
                || self.home.as_ref().is_some_and(|home| holds(&place.path, home))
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
        let mode = if allowance.writes_project { Mode::ProjectWrite } else { Mode::ReadOnly };
        let mut confinement = self.confinement(&command, Policy::Mode(mode)).unwrap_or_default();
        let sessions = self.storage_root.join("sessions");
        let is_private = !allowance.reads_project && !allowance.writes_project;
        for folder in [&*sessions].into_iter().chain(is_private.then_some(self.project())) {
            if folder.exists() && !holds(folder, allowance.folder) {
                confinement.paths.retain(|path, _| !holds(folder, path));
                confinement.paths.insert(folder.into(), Access::Hidden);
            }
        }
        Ok(confinement)
    }
}
