//! A publisher's signature. It is over the list of all the other files, the publisher's own among them.

use std::fs;
use std::path::Path;

use anyhow::{Context, Error, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};

use super::{Candidate, Tree, gather};
use crate::{PublicKey, SecretKey};

const IDENTITY: &str = "clat-plugin.publisher.json";
const SIGNATURE: &str = "clat-plugin.minisig";
pub(super) const FILES: [&str; 2] = [IDENTITY, SIGNATURE];
const MAX_BYTES: u64 = 16 << 10;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Publisher {
    schema_version: u32,
    pub(crate) publisher: String,
    pub(crate) public_key: PublicKey,
}

pub(crate) fn label(publisher: Option<&Publisher>) -> &'static str {
    if publisher.is_some() { "publisher/verified" } else { "local/unverified" }
}

impl Candidate {
    /// Writes the signature into `folder`. Without a `publisher`, it is the one that signed it before.
    pub fn sign(folder: &Path, key: &SecretKey, publisher: Option<&str>) -> Result<Self> {
        ensure!(
            folder.is_dir(),
            "{} is not a folder; sign a package before you pack it",
            folder.display()
        );
        let manifest = Self::open_unsigned(folder)?.manifest;
        let earlier = fs::read(folder.join(IDENTITY))
            .ok()
            .and_then(|json| serde_json::from_slice::<Publisher>(&json).ok());
        let publisher = publisher.map(Into::into).or(earlier.map(|earlier| earlier.publisher));
        let publisher = publisher.context("say who publishes it, with --publisher NAME")?;
        clat_host::check_id(&publisher).map_err(Error::msg)?;
        let identity = Publisher { schema_version: 1, publisher, public_key: key.public()? };
        let write = |name, text: String| {
            fs::write(folder.join(name), text).with_context(|| format!("cannot write {name}"))
        };
        write(IDENTITY, serde_json::to_string_pretty(&identity)? + "\n")?;
        let comment = format!("clat-plugin {} {}", manifest.id, manifest.version);
        write(SIGNATURE, key.sign(&gather(folder)?.without(&[SIGNATURE]).listing(), &comment)?)?;
        Self::open(folder)
    }
}

/// None if it is not signed.
pub(super) fn verify(tree: &Tree) -> Result<Option<Publisher>> {
    if FILES.iter().all(|file| tree.find(file).is_none()) {
        return Ok(None);
    }
    let identity: Publisher = serde_json::from_slice(&tree.read(IDENTITY, MAX_BYTES)?)
        .with_context(|| format!("its {IDENTITY} is damaged"))?;
    ensure!(
        identity.schema_version == 1,
        "its {IDENTITY} has schemaVersion {}; upgrade CLAT",
        identity.schema_version
    );
    clat_host::check_id(&identity.publisher).map_err(Error::msg)?;
    let verified = identity
        .public_key
        .verify(&tree.without(&[SIGNATURE]).listing(), &tree.read(SIGNATURE, MAX_BYTES)?);
    verified.map_err(|problem| {
        anyhow!("its signature {problem}; its author can mend that with `clat plugin sign`")
    })?;
    Ok(Some(identity))
}
