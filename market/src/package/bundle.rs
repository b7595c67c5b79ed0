//! `.clatpkg`: a mark, the length of the list of files, that list, and the files' bytes.
//! It holds no time and no owner, so the same files always give the same bundle.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use tempfile::NamedTempFile;

use super::Candidate;
use super::tree::{Entry, MAX_TREE_BYTES, Tree};

const MARK: &[u8; 8] = b"CLATPKG1";
const MAX_HEADER_BYTES: u32 = 1 << 20;
pub(crate) const MAX_BUNDLE_BYTES: u64 = MAX_TREE_BYTES + MAX_HEADER_BYTES as u64 + 12;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Header {
    schema_version: u32,
    files: Vec<Entry>,
}

impl Candidate {
    pub fn pack(&self, output: &Path) -> Result<()> {
        let header = self.tree.listing();
        let length = u32::try_from(header.len()).ok().filter(|&length| length <= MAX_HEADER_BYTES);
        let length = length.context("the list of its files is over the limit of 1 MiB")?;
        let write = || {
            let mut staged =
                NamedTempFile::new_in(std::path::absolute(output)?.with_file_name(""))?;
            staged.write_all(&[&MARK[..], &length.to_be_bytes(), &header].concat())?;
            self.tree.write_bodies(&mut staged)?;
            staged.as_file().set_permissions(PermissionsExt::from_mode(0o644))?;
            staged.as_file().sync_all()?;
            staged.persist(output)?;
            anyhow::Ok(())
        };
        write().with_context(|| format!("cannot write {}", output.display()))
    }
}

pub(super) fn unpack(bundle: &Path, folder: &Path) -> Result<Tree> {
    ensure!(bundle.is_file(), "it is neither a folder nor a file");
    let (mut input, mut mark, mut length) = (File::open(bundle)?, [0; 8], [0; 4]);
    let is_bundle =
        input.read_exact(&mut mark).and(input.read_exact(&mut length)).is_ok() && mark == *MARK;
    ensure!(
        is_bundle,
        "it is not a .clatpkg that this CLAT knows; name one, or the folder with clat-plugin.json"
    );
    ensure!(
        u32::from_be_bytes(length) <= MAX_HEADER_BYTES,
        "the list of its files is over the limit of 1 MiB"
    );
    let mut header = vec![0; u32::from_be_bytes(length) as usize];
    input.read_exact(&mut header).ok().context("it is cut short")?;
    let Header { schema_version, files } =
        serde_json::from_slice(&header).context("the list of its files is damaged")?;
    ensure!(schema_version == 1, "it has schemaVersion {schema_version}; upgrade CLAT");
    let tree = Tree::write(&files, folder, |_| Ok(&input))?;
    ensure!(input.read(&mut [0])? == 0, "it has bytes after its last file");
    Ok(tree)
}
