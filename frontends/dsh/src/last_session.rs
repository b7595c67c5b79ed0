//! `dsh-last-session`, the one file that `clat dsh` writes. It is only a convenience, so
//! trouble with it is only logged.

use std::path::Path;

use clat_storage::private;

const FILE: &str = "dsh-last-session";
const MAX_BYTES: u64 = 4096;

pub(crate) fn read(root: &Path) -> Option<String> {
    let bytes = private::read(&root.join(FILE), MAX_BYTES).ok().flatten()?;
    let text = String::from_utf8(bytes).ok()?;
    Some(text.trim().to_owned()).filter(|id| !id.is_empty())
}

pub(crate) fn write(root: &Path, id: &str) {
    let replace = || {
        private::create_folder(root)?;
        // No lock is held, so of two writes at once one may be lost.
        private::replace_derived(&root.join(FILE), format!("{id}\n").as_bytes())
    };
    if read(root).as_deref() != Some(id)
        && let Err(error) = replace()
    {
        tracing::warn!(%error, "the last DSH session was not noted");
    }
}
