//! Which components are switched on, in every project.

use std::path::Path;

use clat_host::Package;
use clat_protocol::ComponentInfo;
use clat_storage::{Settings, StorageRoot};

use crate::Error;

pub struct ComponentBook {
    root: StorageRoot,
    packages: Vec<Package>,
}

impl ComponentBook {
    pub fn open(storage_root: &Path, packages: Vec<Package>) -> Result<Self, Error> {
        Ok(Self { root: StorageRoot::inspect(storage_root)?, packages })
    }

    pub fn list(&self) -> Result<Vec<ComponentInfo>, Error> {
        let Settings { disabled, .. } = self.root.load()?;
        let info = |package: &Package| package.info(!disabled.contains(&package.manifest.id));
        Ok(self.packages.iter().map(info).collect())
    }

    /// All of them or none. It counts from the next start of CLAT.
    pub fn switch(&self, ids: &[String], on: bool) -> Result<(), Error> {
        let known: Vec<_> =
            self.packages.iter().map(|package| package.manifest.id.as_str()).collect();
        if let Some(id) = ids.iter().find(|id| !known.contains(&id.as_str())) {
            return Err(Error::UnknownComponent { id: id.clone(), known: known.join(", ") });
        }
        self.root.update(|Settings { disabled, .. }| {
            disabled.extend(ids.iter().cloned());
            disabled.retain(|id| !on || !ids.contains(id));
            Ok(())
        })
    }

    /// What was found damaged or was set aside.
    pub fn take_notices(&self) -> Vec<String> {
        self.root.take_notices()
    }
}

pub(crate) fn enabled(
    root: &StorageRoot,
    mut packages: Vec<Package>,
) -> Result<Vec<Package>, Error> {
    let Settings { disabled, .. } = root.load()?;
    packages.retain(|package| !disabled.contains(&package.manifest.id));
    Ok(packages)
}
