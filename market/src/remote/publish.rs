//! A market from its operator's side: a folder of static files.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clat_host::{Manifest, RuntimeKind};
use clat_storage::{FolderLock, private};
use semver::Version;
use serde_json::json;
use tempfile::NamedTempFile;

use super::index::{
    ANY_TARGET, Artifact, Heading, INDEX, Index, Key, KeyStatus, MAX_INDEX_BYTES,
    MAX_VALID_SECONDS, Needs, Package, Published, Publisher, Revocation, SIGNATURE, Standing,
};
use super::now;
use crate::{Candidate, SecretKey};

/// Clients see no change until [`MarketFolder::sign`].
pub struct MarketFolder {
    folder: PathBuf,
    index: Index,
    /// Each with the place that it is to have.
    bundles: Vec<(NamedTempFile, PathBuf)>,
    _lock: FolderLock,
}

impl MarketFolder {
    /// With an id, it is a new market.
    pub fn open(folder: &Path, new: Option<(&str, &str)>) -> Result<Self> {
        let shown = folder.display();
        if new.is_some() {
            fs::create_dir_all(folder).with_context(|| format!("cannot make {shown}"))?;
        }
        ensure!(
            folder.is_dir(),
            "{shown} is not a market; make one with `clat plugin market init`"
        );
        let _lock = FolderLock::take(folder, Duration::ZERO)?
            .with_context(|| format!("another process is changing {shown}"))?;
        let index = match (private::read_edited_json(&folder.join(INDEX))?, new) {
            (Some(index), None) => index,
            (Some(_), Some(_)) => bail!("{shown} is a market already"),
            (None, None) => {
                bail!("{shown} is not a market; make one with `clat plugin market init`")
            }
            (None, Some((id, name))) => Index {
                schema_version: 1,
                market: Heading { id: id.into(), name: name.into(), ..Heading::default() },
                ..Index::default()
            },
        };
        index.check().with_context(|| format!("cannot use the index of {shown}"))?;
        fs::create_dir_all(folder.join("packages"))
            .with_context(|| format!("cannot make {shown}"))?;
        Ok(Self { folder: folder.into(), index, bundles: Vec::new(), _lock })
    }

    /// `target` is for a program that runs on one kind of machine. False if the very same is listed.
    pub fn publish(&mut self, candidate: &Candidate, target: Option<&str>) -> Result<bool> {
        let (manifest @ Manifest { id, version, .. }, target) =
            (&candidate.manifest, target.unwrap_or(ANY_TARGET));
        clat_host::check_id(target).map_err(anyhow::Error::msg)?;
        let (publisher, publisher_key) = self.admit_signer(candidate)?;
        candidate.inspect()?;
        let bundle = NamedTempFile::new_in(self.folder.join("packages"))?;
        candidate.pack(bundle.path())?;
        let bytes = fs::read(bundle.path())?;
        let sha256 = crate::sha256(&bytes);
        let url = format!("packages/{id}-{version}-{}.clatpkg", &sha256[..12]);
        let artifact =
            Artifact { target: target.into(), url: url.clone(), sha256, bytes: bytes.len() as u64 };

        let packages = &mut self.index.packages;
        let at = packages.iter().position(|package| package.id == *id).unwrap_or(packages.len());
        packages.extend(
            (at == packages.len()).then(|| Package { id: id.clone(), ..Package::default() }),
        );
        let package = &mut packages[at];
        if package.versions.iter().all(|each| each.version < *version) {
            (package.name, package.summary) = (manifest.name.clone(), manifest.description.clone());
        }
        let listed = published(manifest, publisher, publisher_key);
        match package.versions.iter_mut().find(|each| each.version == *version) {
            None => package.versions.push(Published { artifacts: vec![artifact], ..listed }),
            Some(held)
                if held.artifacts.iter().any(|each| {
                    (&each.target, &each.sha256) == (&artifact.target, &artifact.sha256)
                }) =>
            {
                return Ok(false);
            }
            Some(held) => {
                let is_alike = (&held.capabilities, &held.dependencies, &held.publisher_key)
                    == (&listed.capabilities, &listed.dependencies, &listed.publisher_key);
                let is_new_target = held.artifacts.iter().all(|each| each.target != target);
                ensure!(
                    is_alike && is_new_target,
                    "{id} {version} is published already, and a version never changes; raise its number"
                );
                held.artifacts.push(artifact);
            }
        }
        self.bundles.push((bundle, self.folder.join(url)));
        Ok(true)
    }

    /// Without a version, all of the package.
    pub fn revoke(&mut self, id: &str, version: Option<Version>, reason: &str) -> Result<()> {
        let is_listed = self
            .index
            .versions(id)
            .iter()
            .any(|each| version.as_ref().is_none_or(|version| each.version == *version));
        ensure!(is_listed, "the market has no such version of {id}");
        let revocation = Revocation {
            package: id.into(),
            version,
            artifact_sha256: None,
            effective_at_unix: now(),
            reason: reason.into(),
        };
        self.index.revocations.push(revocation);
        Ok(())
    }

    /// Dates and signs the index as it now stands, and returns when it expires.
    pub fn sign(mut self, key: &SecretKey) -> Result<String> {
        let public = self.folder.join("market.pub");
        let pinned = private::read_edited_text(&public)?
            .map(|text| crate::PublicKey::parse(&text))
            .transpose()?;
        if pinned.as_ref().is_some_and(|pinned| key.public().is_ok_and(|own| own != *pinned)) {
            bail!(
                "clients have pinned the key in {}, and this is another; to change keys, delete that file",
                public.display()
            );
        }
        let heading = &mut self.index.market;
        // Clients refuse an index that is older than one they have seen.
        heading.generated_at_unix = now().max(heading.generated_at_unix + 1);
        heading.expires_at_unix = heading.generated_at_unix + MAX_VALID_SECONDS;
        let json = format!("{:#}\n", without_nulls(json!(self.index)));
        ensure!(json.len() as u64 <= MAX_INDEX_BYTES, "the index is over the limit of 16 MiB");
        let signature = key.sign(json.as_bytes(), &self.index.trusted_comment())?;

        for (bundle, place) in self.bundles {
            bundle.persist(place)?;
        }
        let key_file = format!("untrusted comment: minisign public key\n{}\n", key.public()?);
        for (path, text) in [
            (public, key_file),
            (self.folder.join(INDEX), json),
            (self.folder.join(SIGNATURE), signature),
        ] {
            private::replace(&path, text.as_bytes())?;
            fs::set_permissions(path, PermissionsExt::from_mode(0o644))?;
        }
        Ok(super::date(self.index.market.expires_at_unix))
    }

    /// The ids of its publisher and key. A new publisher is taken on, but nobody gets another's name or package.
    fn admit_signer(&mut self, candidate: &Candidate) -> Result<(String, String)> {
        let id = candidate.id();
        let signer = candidate
            .publisher
            .as_ref()
            .with_context(|| format!("{id} is not signed; run `clat plugin sign` on its folder, and pack it again if it is a bundle"))?;
        let name = &signer.publisher;
        if let Some(other) = self.index.versions(id).iter().find(|each| each.publisher != *name) {
            bail!("{id} belongs to the publisher {}, not to {name}", other.publisher);
        }
        let publishers = &mut self.index.publishers;
        if publishers.iter().all(|publisher| publisher.id != *name) {
            let key = Key {
                id: format!("{name}-1"),
                public_key: signer.public_key.clone(),
                status: KeyStatus::Active,
                not_before_unix: now(),
                not_after_unix: None,
            };
            publishers.push(Publisher {
                id: name.clone(),
                name: name.clone(),
                status: Standing::Trusted,
                review_url: None,
                keys: vec![key],
            });
        }
        let trusted = publishers
            .iter()
            .filter(|publisher| publisher.id == *name && publisher.status == Standing::Trusted);
        let key = trusted
            .flat_map(|publisher| &publisher.keys)
            .find(|key| key.public_key == signer.public_key && key.status == KeyStatus::Active);
        let key = key.with_context(|| format!("{id} is signed with {}, which {INDEX} does not list as an active key of a trusted {name}", signer.public_key))?;
        Ok((name.clone(), key.id.clone()))
    }
}

fn published(manifest: &Manifest, publisher: String, publisher_key: String) -> Published {
    let needs = manifest.compatibility.clone();
    Published {
        version: manifest.version.clone(),
        runtime: json!(manifest.runtime.kind),
        capabilities: json!(manifest.capabilities),
        publisher,
        publisher_key,
        published_at_unix: now(),
        dependencies: manifest.dependencies.clone(),
        compatibility: Needs {
            min_clat: needs.min_clat,
            max_clat: needs.max_clat,
            wit: (manifest.runtime.kind == RuntimeKind::WasmComponent).then_some(clat_host::ABI),
            dsh_revision: needs.revision,
        },
        yanked: false,
        artifacts: Vec::new(),
    }
}

fn without_nulls(value: serde_json::Value) -> serde_json::Value {
    match value {
        serde_json::Value::Array(all) => all.into_iter().map(without_nulls).collect(),
        serde_json::Value::Object(all) => all
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key, without_nulls(value)))
            .collect(),
        other => other,
    }
}
