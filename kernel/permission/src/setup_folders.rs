//! The folders in which a project keeps its files for agents: those from its repository's root down.

use std::path::{Path, PathBuf};

use crate::{Fence, Place, Rules};

impl Fence {
    /// The root comes first, and the project last.
    pub fn setup_folders(&self) -> Vec<PathBuf> {
        let top = self.repository().map_or(self.project().into(), |repository| repository.worktree);
        let upwards = self.project().ancestors().take_while(|folder| folder.starts_with(&top));
        let mut folders: Vec<_> = upwards.map(Into::into).collect();
        folders.reverse();
        if folders.is_empty() { vec![self.project().into()] } else { folders }
    }

    /// In a worktree, each with the same folder of the main checkout.
    pub(crate) fn setup_folders_with_mains(&self) -> Vec<(PathBuf, Option<PathBuf>)> {
        let in_main = |folder: &Path| {
            let main = self.main.as_ref()?;
            Some(main.top.join(folder.strip_prefix(&main.worktree).ok()?))
        };
        self.setup_folders().into_iter().map(|it| (it.clone(), in_main(&it))).collect()
    }

    /// Such a file's absolute path as people know it: from the project, or from the home folder.
    pub fn show_setup(&self, path: &Path) -> String {
        let folders = self.setup_folders();
        let from = |(ups, folder): (usize, &PathBuf)| {
            Some("../".repeat(ups) + &path.strip_prefix(folder).ok()?.to_string_lossy())
        };
        let at_home =
            |home: &PathBuf| Some(format!("~/{}", path.strip_prefix(home).ok()?.display()));
        let in_repository = folders.iter().rev().enumerate().find_map(from);
        let in_home = || self.named_home.iter().chain(&self.home).find_map(at_home);
        in_repository.or_else(in_home).unwrap_or_else(|| path.to_string_lossy().into())
    }
}

impl Rules<'_> {
    /// Whether a file of the project's may lead there, by a link or by naming it.
    pub fn let_project_reach(&self, place: &Place) -> bool {
        place.in_project
            || self.fence.setup_folders().iter().any(|folder| place.path.starts_with(folder))
            || self.cover_reading(place)
    }
}
