//! What has to hold among the installed packages after every change.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use clat_host::{Manifest, Taken};

use super::{Activation, Registry, Store};

impl Store {
    /// Only what involves a `changed` package is an error, so that an old fault blocks nothing else.
    pub(super) fn check_consistency(&self, registry: &Registry, changed: &[&str]) -> Result<()> {
        let all: Vec<_> = registry.actives().collect();
        let is_changed = |id: &str| changed.contains(&id);
        let manifests: BTreeMap<_, _> =
            all.iter().map(|each| (each.manifest.id.as_str(), &each.manifest)).collect();
        for Manifest { id, dependencies, .. } in manifests.values() {
            for (needed, range) in
                dependencies.iter().filter(|(needed, _)| is_changed(id) || is_changed(needed))
            {
                let built_in = self.built_in_manifests().find(|each| each.id == *needed);
                match manifests.get(needed.as_str()).copied().or(built_in) {
                    None => bail!("{id} needs {needed} {range}; install that first"),
                    Some(found) if !range.matches(&found.version) => {
                        bail!("{id} needs {needed} {range}, not {}", found.version)
                    }
                    Some(_) => {}
                }
            }
        }
        let needs = |id: &str| {
            manifests.get(id).map(|manifest| manifest.dependencies.keys().cloned().collect())
        };
        changed.iter().try_for_each(|id| {
            refuse_cycle(&mut vec![id.to_string()], &mut BTreeSet::new(), &needs)
        })?;

        let (new, old): (Vec<_>, Vec<_>) =
            all.iter().partition(|each| is_changed(&each.manifest.id));
        let is_replaced = |id: &String| all.iter().any(|each| each.replaces.contains(id));
        let built_ins =
            self.built_ins.iter().filter(|each| !is_replaced(&each.manifest.id)).cloned();
        let mut owners = self.kernel.clone();
        built_ins
            .chain(old.into_iter().map(|each| self.package(each)))
            .for_each(|package| _ = owners.admit(&package));
        for activation @ Activation { manifest: Manifest { id, .. }, .. } in new {
            match owners.admit(&self.package(activation)) {
                Ok(()) => {}
                Err(Taken { what, owner }) if self.is_built_in(&owner) && !is_replaced(&owner) => {
                    bail!(
                        "{id} wants {what}, which the built-in {owner} has. To let it stand in for that, add --replace {owner}"
                    )
                }
                Err(Taken { what, owner }) if owner == *id => bail!("{id} has {what} twice"),
                Err(taken) => bail!("{id} cannot be installed, as {taken}"),
            }
        }
        Ok(())
    }
}

/// `path` ends with the package to look at.
fn refuse_cycle(
    path: &mut Vec<String>,
    sound: &mut BTreeSet<String>,
    needs: &impl Fn(&str) -> Option<Vec<String>>,
) -> Result<()> {
    for needed in path.last().and_then(|id| needs(id)).unwrap_or_default() {
        let is_cycle = path.contains(&needed);
        path.push(needed.clone());
        if is_cycle {
            bail!("there is a cycle of dependencies: {}", path.join(" needs "));
        } else if !sound.contains(&needed) {
            refuse_cycle(path, sound, needs)?;
            sound.insert(needed);
        }
        path.pop();
    }
    Ok(())
}
