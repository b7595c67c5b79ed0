//! An install or an update: stage, review, commit.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clat_storage::{FolderLock, private};
use semver::Version;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Activation, Origin, Registry, Store, config};
use crate::Candidate;
use crate::package::Tree;

pub struct Request {
    pub candidate: Candidate,
    /// Without it, an update keeps the settings it has.
    pub config: Option<Value>,
    /// The built-ins that it may stand in for, beyond those that it does already.
    pub replace: Vec<String>,
    pub(crate) origin: Option<Origin>,
}

/// Packages that have passed every check but the user's. Dropping it installs nothing, and leaves
/// only their machine code in the cache.
pub struct Batch<'a> {
    store: &'a Store,
    staging: TempDir,
    _alive: Option<FolderLock>,
    /// Each with the one that it was reviewed against.
    changes: Vec<(Activation, Option<Activation>)>,
}

/// What the user is told of one package.
pub struct Review {
    pub id: String,
    pub version: Version,
    pub earlier: Option<Version>,
    /// The very same is installed already.
    pub is_unchanged: bool,
    pub publisher: Option<String>,
    pub market: Option<String>,
    /// What has not been accepted before. Each completes "it may …".
    pub new_capabilities: Vec<String>,
    pub can_leak: bool,
}

impl From<Candidate> for Request {
    fn from(candidate: Candidate) -> Self {
        Self { candidate, config: None, replace: Vec::new(), origin: None }
    }
}

impl Store {
    /// Copies, checks and compiles. `working_on` is told each id first.
    pub fn stage(&self, requests: Vec<Request>, working_on: impl Fn(&str)) -> Result<Batch<'_>> {
        let (lock, mut registry) = (self.lock()?, self.root.load::<Registry>()?);
        private::create_folder(&self.folder("staging"))?;
        let staging = TempDir::new_in(self.folder("staging"))?;
        let _alive = FolderLock::take(staging.path(), Duration::ZERO)?;
        drop(lock);

        let mut batch = Batch { store: self, staging, _alive, changes: Vec::new() };
        for request in requests {
            let id = request.candidate.id().to_owned();
            working_on(&id);
            let earlier = registry.active(&id).ok();
            batch.changes.push((batch.prepare(request, earlier.as_ref())?, earlier));
        }
        batch.apply(&mut registry)?;
        Ok(batch)
    }
}

impl Batch<'_> {
    pub fn reviews(&self) -> Vec<Review> {
        let words = |each: &Activation| {
            let replaced = each.replaces.iter().map(|id| format!("stand in for the built-in {id}"));
            each.manifest
                .capabilities
                .in_words(each.manifest.runtime.kind)
                .into_iter()
                .chain(replaced)
                .chain(self.lost_tools(each))
                .collect::<Vec<_>>()
        };
        let review = |(new, earlier): &(Activation, Option<Activation>)| {
            let accepted = earlier.as_ref().map(words).unwrap_or_default();
            Review {
                id: new.manifest.id.clone(),
                version: new.manifest.version.clone(),
                earlier: earlier.as_ref().map(|earlier| earlier.manifest.version.clone()),
                is_unchanged: earlier.as_ref() == Some(new),
                publisher: new.publisher.as_ref().map(|signer| signer.publisher.clone()),
                market: new.origin.as_ref().map(|origin| origin.market.clone()),
                new_capabilities: words(new)
                    .into_iter()
                    .filter(|line| !accepted.contains(line))
                    .collect(),
                can_leak: new.manifest.capabilities.can_leak(),
            }
        };
        self.changes.iter().map(review).collect()
    }

    /// Completes "it may …", for each built-in that has tools which its replacement lacks.
    fn lost_tools(&self, activation: &Activation) -> Vec<String> {
        let is_kept =
            |name: &&str| activation.description.tools.iter().any(|it| it.spec.name == *name);
        let replaced =
            self.store.built_ins.iter().filter(|it| activation.replaces.contains(&it.manifest.id));
        let words = |built_in: &clat_host::Package| {
            let names = built_in.description.tools.iter().map(|tool| tool.spec.name.as_str());
            let lost: Vec<_> = names.filter(|name| !is_kept(name)).collect();
            let id = &built_in.manifest.id;
            (!lost.is_empty()).then(|| {
                format!("leave the model without these tools of {id}: {}", lost.join(", "))
            })
        };
        replaced.filter_map(words).collect()
    }

    /// All of them or none.
    pub fn commit(self) -> Result<()> {
        let store = self.store;
        let _lock = store.lock()?;
        for (activation, _) in
            self.changes.iter().filter(|(activation, _)| store.checked(activation).is_err())
        {
            let (id, artifacts) = (&activation.manifest.id, store.folder("artifacts"));
            let artifact = store.artifact(id, &activation.digest);
            private::optional(fs::remove_dir_all(&artifact))
                .with_context(|| format!("cannot remove {}", artifact.display()))?;
            private::create_folder(&artifacts.join(id))?;
            private::rename(&self.staging.path().join(id), &artifact)?;
        }
        let committed = store.root.update(|registry| self.apply(registry));
        store.sweep();
        committed
    }

    /// All is checked on the copy, which its source can no longer change.
    fn prepare(
        &self,
        Request { candidate, config, mut replace, origin }: Request,
        earlier: Option<&Activation>,
    ) -> Result<Activation> {
        let (store, id) = (self.store, candidate.id());
        if let Some(other) = replace.iter().find(|other| !store.is_built_in(other)) {
            bail!(
                "{other:?} is not a built-in, so there is nothing to replace; see `clat plugin list`"
            );
        }
        if let Some(signer) = earlier
            .and_then(|earlier| earlier.publisher.as_ref())
            .filter(|&signer| Some(signer) != candidate.publisher.as_ref())
        {
            let now = candidate.publisher.as_ref().map_or("is not signed".into(), |new| {
                format!("is by {} with the key {}", new.publisher, new.public_key)
            });
            bail!(
                "the installed {id} is signed by {} with the key {}, and this one {now}. If you trust it, uninstall {id} first",
                signer.publisher,
                signer.public_key
            );
        }
        if let (Some(earlier), Some(new)) = (earlier, &origin)
            && earlier.publisher.is_none()
            && earlier.origin.is_none()
        {
            bail!(
                "the installed {id} is your own and not signed, so the one in the market {} may be another altogether. If you trust it, uninstall {id} first",
                new.market
            );
        }
        let config = config.or(earlier.map(|earlier| earlier.config.clone())).unwrap_or(json!({}));
        config::check(&candidate.manifest, &config).map_err(|error| {
            anyhow::anyhow!("{error}. Give them with --config-json or --config-file")
        })?;
        replace.extend(earlier.into_iter().flat_map(|earlier| earlier.replaces.clone()));
        replace.sort();
        replace.dedup();

        let copy = Candidate::of(candidate.tree.copy_to(&self.staging.path().join(id))?)?;
        ensure!(
            Tree::scan(&self.staging.path().join(id))?.digest() == copy.tree.digest(),
            "{id} holds a .git, a .clatpkg or an executable .wasm; make its bundle with `clat plugin pack`"
        );
        Ok(Activation {
            description: copy.describe(&store.cache(id))?,
            digest: copy.tree.digest(),
            entry_sha256: copy
                .tree
                .find(&copy.manifest.runtime.entry)
                .map(|entry| entry.sha256.clone())
                .unwrap_or_default(),
            manifest: copy.manifest,
            publisher: copy.publisher,
            replaces: replace,
            origin,
            config,
        })
    }

    fn apply(&self, registry: &mut Registry) -> Result<()> {
        for (activation, reviewed) in &self.changes {
            let id = &activation.manifest.id;
            ensure!(
                registry.active(id).ok() == *reviewed,
                "{id} was changed by another process meanwhile; try again"
            );
            let slot = registry.packages.entry(id.clone()).or_default();
            let replaced = std::mem::replace(&mut slot.active, activation.record()?);
            if reviewed.as_ref().is_some_and(|reviewed| reviewed.digest != activation.digest) {
                slot.previous = Some(replaced);
            }
        }
        let ids: Vec<_> =
            self.changes.iter().map(|(activation, _)| activation.manifest.id.as_str()).collect();
        self.store.check_consistency(registry, &ids)
    }
}
