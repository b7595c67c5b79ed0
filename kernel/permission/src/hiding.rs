//! Keeps secret files from a command, and decides what it gets in their place.
//!
//! Git would commit a stand-in, but refuses a device. So a device covers a tracked secret file, and
//! an unignored one when the script runs git.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use crate::disk::{Look, entries, is_within, read_small, real_path};
use crate::git::{Config, Repository};
use crate::secrets::credentials::without_credentials;
use crate::survey::Findings;
use crate::{Access, Confinement, Fence, StandIn};

impl Fence {
    /// All that a survey has `found`, all in the usual places and all that is `restricted`, less
    /// what was `handed` over.
    pub(crate) fn hide_secrets(
        &self,
        confinement: &mut Confinement,
        (found, restricted): (&Findings, Vec<PathBuf>),
        handed: &[PathBuf],
        runs_git: bool,
    ) {
        self.learn_secrets_in(found);
        let secrets = self.secrets();
        let is_handed =
            |path: &Path| handed.iter().any(|it| is_within(path, it)) && !secrets.is_own_key(path);
        let mut hidden: BTreeMap<PathBuf, StandIn> = BTreeMap::new();
        let in_storage =
            self.users_storage().into_iter().filter(|it| secrets.covers(it, it.is_folder()));
        for path in found.secrets.iter().cloned().chain(in_storage).filter_map(|it| real_path(&it))
        {
            hidden.insert(path, StandIn::Notice);
        }
        let copies = self.filtered_settings(found);
        hidden.extend(
            copies.iter().filter(|(path, _)| confinement.access(path).is_readable()).cloned(),
        );
        // Git would show such a file anyway, and hiding it would look to git like a change.
        let by_name: Vec<_> =
            hidden.keys().map(|it| &**it).filter(|it| !secrets.is_listed(it)).collect();
        let committed = by_repository(&by_name, |repository, files| {
            let is_readable = confinement.access(&repository.common).is_readable();
            if is_readable { self.indexes.committed(repository, files) } else { Vec::new() }
        });
        for path in committed {
            hidden.remove(&path);
        }
        for location in secrets.locations.iter().filter(|it| it.has_entry()) {
            hidden.entry(location.clone()).or_insert(StandIn::Notice);
            // Sealing one of the project's own files would cost the writing of its folder.
            let is_projects = is_within(location, self.project())
                && !self.home().is_some_and(|home| is_within(home, self.project()));
            if !is_projects || secrets.is_own_key(location) {
                confinement.sealed.insert(location.clone());
            }
        }
        // A store's plain settings are open although the folder around them is not.
        let is_in_store = |path: &Path| secrets.stores.iter().any(|it| is_within(path, it));
        hidden.extend(copies.into_iter().filter(|(path, _)| is_in_store(path)));
        hidden.extend(restricted.into_iter().map(|path| (path, StandIn::Notice)));
        // Root can enter a folder's cover, where git would find its files deleted, and commit that.
        if rustix::process::geteuid().is_root() {
            let in_project = |path: &PathBuf, _: &mut StandIn| is_within(path, self.project());
            let mut pending: Vec<_> = hidden.extract_if(.., in_project).collect();
            let repository = self.repository().filter(|_| !pending.is_empty());
            while let Some((path, stand_in)) = pending.pop() {
                let tracks = |repository| self.indexes.tracks_below(repository, &path);
                if !path.is_link() && path.is_folder() && repository.as_ref().is_some_and(tracks) {
                    let inside = entries(&path).filter(|entry| !entry.path().is_link());
                    pending.extend(inside.map(|entry| (entry.path(), StandIn::Notice)));
                } else {
                    hidden.insert(path, stand_in);
                }
            }
        }
        hidden.retain(|path, _| !is_handed(path));

        // Git would commit a stand-in, and refuses the device that covers a file without one. Any
        // script may run git, and a stand-in must never take the place of a tracked file.
        let files: Vec<_> = hidden.keys().map(|it| &**it).collect();
        let seen_by_git = by_repository(&files, |repository, files| {
            let new = if runs_git { repository.unignored(files) } else { Vec::new() };
            [self.indexes.tracked(repository, files), new].concat()
        });
        for (path, stand_in) in hidden {
            let is_copy = stand_in != StandIn::Notice;
            let has_open_part = confinement.below(&path).any(|(_, access)| access.is_readable());
            if !is_copy && !has_open_part && !confinement.access(&path).is_readable() {
                continue;
            }
            // A pin gets in the way of `mv`, and is not needed if it is found again wherever it goes.
            if path.is_folder() || !secrets.is_secret_by_name(&path) {
                confinement.pin_above(&path);
            }
            // A guard or a pin inside it would reveal that part. Only the project may be there.
            let project = self.project();
            confinement
                .remove_below(&path, |it| project.starts_with(&path) && it.starts_with(project));
            if path.is_regular_file() && !seen_by_git.contains(&path) {
                confinement.stand_ins.insert(path.clone(), stand_in);
            }
            confinement.paths.insert(path, Access::Hidden);
        }
    }

    /// The files of mixed settings that a command cannot have as they are.
    fn filtered_settings(&self, found: &Findings) -> Vec<(PathBuf, StandIn)> {
        let secrets = self.secrets();
        let mut files = BTreeMap::new();
        let others = [found.mixed.clone(), self.git_configuration(found)].concat();
        files.extend(others.iter().filter_map(|path| real_path(path)).map(|path| (path, None)));
        files.extend(secrets.mixed.iter().map(|file| (file.path.clone(), file.variable)));

        let mut copies = Vec::new();
        for (path, variable) in files.into_iter().filter(|(path, _)| path.is_regular_file()) {
            let (whole, is_secret) = (read_small(&path), secrets.covers_whole(&path, false));
            let mut text = without_credentials(&whole);
            if is_secret {
                // In a credential store, a line that is no setting could be anything.
                let is_setting = |line: &&str| line.contains(['=', ':']) || line.starts_with('[');
                text = text.split_inclusive('\n').filter(is_setting).collect();
            }
            let is_filtered = text.split_whitespace().ne(whole.split_whitespace())
                && crate::secrets::holds_secrets(&path);
            if (is_filtered || is_secret) && !secrets.is_listed(&path) && !secrets.is_exempt(&path)
            {
                copies.push((path, StandIn::Settings { text, is_filtered, variable }));
            }
        }
        copies
    }

    /// The files that it is made of, where a remote's address can hold a token.
    fn git_configuration(&self, found: &Findings) -> Vec<PathBuf> {
        let home = self.home();
        let mut files = Config::shared(home).files;
        let nested = found.worktrees.iter().filter_map(|worktree| Repository::at(worktree));
        for repository in nested.chain(self.repository()) {
            files.extend(repository.config(Config::default(), home).files);
        }
        files
    }
}

/// What `pick` takes of the files in each repository.
fn by_repository<'a>(
    files: &[&'a Path],
    pick: impl Fn(&Repository, &[&'a Path]) -> Vec<&'a Path>,
) -> HashSet<PathBuf> {
    let mut groups = BTreeMap::<PathBuf, (Repository, Vec<&Path>)>::new();
    for &file in files.iter().filter(|file| !file.iter().any(|part| part == ".git")) {
        if let Some(repository) = file.parent().and_then(Repository::around) {
            let group =
                groups.entry(repository.worktree.clone()).or_insert((repository, Vec::new()));
            group.1.push(file);
        }
    }
    groups
        .values()
        .flat_map(|(repository, files)| pick(repository, files))
        .map(Into::into)
        .collect()
}
