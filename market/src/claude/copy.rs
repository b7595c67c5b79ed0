//! Copies a plugin's folder. The copy has no links, so nothing in it leads anywhere else later.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

const MAX_FILES: usize = 50_000;
const MAX_BYTES: u64 = 1 << 30;

/// A link is copied as what it leads to, if that is `within` a folder. Returns the other links.
pub(super) fn tree(from: &Path, to: &Path, within: &Path) -> Result<Vec<String>> {
    let (within, mut left_out, mut totals) = (within.canonicalize()?, Vec::new(), (0, 0));
    let mut walk = WalkDir::new(from).follow_links(true).into_iter();
    while let Some(entry) = walk.next() {
        let name = |path: &Path| path.strip_prefix(from).unwrap_or(path).display().to_string();
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) if error.path().is_some_and(Path::is_symlink) => {
                left_out.extend(error.path().map(name));
                continue;
            }
            Err(error) => return Err(error.into()),
        };
        let is_folder = entry.file_type().is_dir();
        let leads_out =
            entry.path_is_symlink() && !entry.path().canonicalize()?.starts_with(&within);
        if leads_out || entry.file_name() == ".git" {
            left_out.extend(leads_out.then(|| name(entry.path())));
            if is_folder {
                walk.skip_current_dir();
            }
            continue;
        }
        let place = to.join(entry.path().strip_prefix(from)?);
        if is_folder {
            fs::create_dir_all(place)?;
        } else if entry.file_type().is_file() {
            let metadata = entry.metadata()?;
            totals = (totals.0 + 1, totals.1 + metadata.len());
            ensure!(
                totals.0 <= MAX_FILES && totals.1 <= MAX_BYTES,
                "it has more than 50,000 files or 1 GiB"
            );
            fs::copy(entry.path(), &place)
                .with_context(|| format!("cannot copy {}", entry.path().display()))?;
            fs::set_permissions(
                place,
                fs::Permissions::from_mode(0o600 | (metadata.permissions().mode() & 0o100)),
            )?;
        }
    }
    Ok(left_out)
}
