//! What keeps a project's tools and commands in bounds.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use clat_permission::{Fence, Secrets};
use clat_profiles::ModelBook;
use clat_protocol::Error;
use clat_storage::private;

use clat_worktree::Worktree;

use crate::storage::ProjectStorage;

/// The settings of the project's processes, with its fence. `home` is where `~` leads.
pub(crate) fn confine(
    ProjectStorage { root, project, .. }: &ProjectStorage,
    worktree: Option<&Worktree>,
    home: Option<&Path>,
    idle_limit: Duration,
) -> Result<clat_process::Settings, Error> {
    let (project, path) = (&worktree.map_or(project.into(), Worktree::project), root.secret_list());
    let unclear = |problem: &str| {
        Error::invalid(format!(
            "{}, {problem}. CLAT does not start while its list of secret files is unclear",
            path.display()
        ))
    };
    let list = String::from_utf8(private::read_edited(&path)?.unwrap_or_default())
        .map_err(|_| unclear("which is not UTF-8; save it as UTF-8"))?;
    let secrets =
        Secrets::new(project, home, root, &list).map_err(|error| unclear(&error.to_string()))?;
    let mut fence = Fence::new(project, root, home, secrets);
    if let Some(worktree) = worktree {
        fence = fence.in_worktree_of(worktree.main_checkout());
    }
    // Each run reads them again, and does not start after such an error.
    if let Err(error) = fence.load_restrictions() {
        tracing::debug!(%error, "some restrictions are not understood");
    }
    Ok(clat_process::Settings {
        fence: fence.into(),
        caches: root.sandbox_caches(),
        cache_bytes: u64::from(crate::preferences::for_cleaning(root).cache_mib) << 20,
        scrubbed: Arc::new(ModelBook::new(root.clone()).key_variables()?.into()),
        idle_limit,
    })
}
