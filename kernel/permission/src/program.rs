//! The sandboxes of programs that a package brings or the user configures.

use std::path::Path;

use clat_protocol::{Mode, Tier};

use crate::disk::{Look, expand_home};
use crate::shell::Script;
use crate::{Access, Command, Confinement, Fence, Place, Policy, SandboxChoice};

pub struct Allowance<'a> {
    /// Where the program is.
    pub folder: &'a Path,
    pub reads_project: bool,
    pub paths: &'a [String],
    pub network: bool,
}

const CLAUDE_HOOKS: &str = ".claude/hooks";

impl Fence {
    /// It never writes to the project, where it would go round the mode, the journal and undo.
    /// No manifest can lift a guard. An error names the path that would.
    pub fn confine_program(&self, allowance: &Allowance<'_>) -> Result<Confinement, String> {
        let resolve = |path: &str| self.resolve(path).map_err(|error| error.to_string());
        let paths =
            allowance.paths.iter().map(|path| resolve(path)).collect::<Result<Vec<_>, _>>()?;
        let (project, home) = (self.project(), self.home.as_deref());
        // A guard inside a granted folder would not last a session, nor hold in every tier.
        let mut guards = self.protected_paths(&self.glance().0);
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
        let (folder, sandbox) = (resolve(".")?, SandboxChoice::Required);
        let plain = Command::plain(String::new(), folder, sandbox, Tier::Namespaces);
        let command = Command { network: allowance.network, paths, ..plain };
        let mut confinement = self.confinement(&command, Policy::Mode(Mode::ReadOnly));
        // Unlike a command, it has no business with what the user keeps in the storage root.
        let is_private = !allowance.reads_project && !is_at_home;
        let top = self.repository().map_or(project.into(), |repository| repository.worktree);
        for folder in [&*self.storage_root].into_iter().chain(is_private.then_some(&*top)) {
            if folder != allowance.folder {
                confinement.remove_below(folder, |_| false);
                confinement.links.retain(|link, _| !link.starts_with(folder));
                confinement.paths.insert(folder.into(), Access::Hidden);
            }
        }
        confinement.paths.insert(allowance.folder.into(), Access::ReadOnly);
        Ok(confinement)
    }

    /// The closed files that a configured program's text names, with their installations.
    pub(crate) fn named_in(&self, program: &str) -> Vec<Place> {
        let mut script = program.to_owned();
        for spelling in ["\"$HOME\"/", "${HOME}/", "$HOME/"] {
            script = script.replace(spelling, "~/");
        }
        let mut places = Vec::new();
        for word in Script::parse(&script).commands.into_iter().flatten() {
            let named = expand_home(&word.text, self.home());
            let traced = self.steady_path(&named).filter(|_| named.is_absolute());
            let Some((file, _)) =
                traced.filter(|(it, _)| it.is_regular_file() && self.is_closed(it))
            else {
                continue;
            };
            let installation = file.parent().and_then(|folder| self.installation_of(folder));
            // Such scripts share modules and lists of patterns.
            let beside =
                self.home().map(|home| home.join(CLAUDE_HOOKS)).filter(|it| named.starts_with(it));
            let paths = installation.into_iter().chain(beside).chain([named]);
            places.extend(paths.filter_map(|it| self.place(it)));
        }
        places.retain(|place| !place.secret && !self.is_claimed_by_clat(&place.path));
        places
    }
}
