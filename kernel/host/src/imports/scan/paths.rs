//! The paths that a scan of the whole project would see, for a person to pick from.

use std::sync::Arc;

use clat_permission::Fence;
use ignore::WalkBuilder;

use super::walk::Hazard;

const MAX_PATHS: usize = 200_000;

/// Relative to the project. A folder ends in a slash.
pub fn project_paths(fence: &Arc<Fence>) -> Vec<String> {
    let (project, hazard) = (fence.project(), Hazard::default());
    if !project.ancestors().all(|folder| hazard.is_clear_of(folder)) {
        return Vec::new();
    }
    let is_folder = |entry: &ignore::DirEntry| entry.file_type().is_some_and(|kind| kind.is_dir());
    let (guard, restrictions) = (Arc::clone(fence), fence.restrictions());
    let walk = WalkBuilder::new(project)
        .require_git(project.ancestors().any(|folder| folder.join(".git").exists()))
        .hidden(false)
        .filter_entry(move |entry| {
            entry.file_name() != ".git"
                && !guard.secrets().covers(entry.path(), is_folder(entry))
                && restrictions.on_path(entry.path(), false).is_none()
                && (!is_folder(entry) || hazard.is_clear_of(entry.path()))
        })
        .build();
    let relative = |entry: ignore::DirEntry| {
        let path = entry.path().strip_prefix(project).ok()?.to_str()?;
        Some(format!("{path}{}", if is_folder(&entry) { "/" } else { "" }))
    };
    walk.flatten().skip(1).filter_map(relative).take(MAX_PATHS).collect()
}
