//! The user's preferences, across all projects.

use std::path::Path;

use clat_protocol::{Error, Setting};
use clat_storage::{Preferences, Settings, StorageRoot};
use serde_json::{Value, json};

pub struct PreferenceBook(StorageRoot);

impl PreferenceBook {
    pub fn open(storage_root: &Path) -> Result<Self, Error> {
        Ok(Self(StorageRoot::inspect(storage_root)?))
    }

    pub fn list(&self) -> Result<Vec<Setting>, Error> {
        let values = json!(load(&self.0)?);
        let setting = |&(name, description): &(&str, &str)| Setting {
            name: name.into(),
            value: values[name].clone(),
            description: description.into(),
        };
        Ok(Preferences::ALL.iter().map(setting).collect())
    }

    /// None goes back to the default.
    pub fn set(&self, name: &str, value: Option<Value>) -> Result<(), Error> {
        if Preferences::ALL.iter().all(|(known, _)| *known != name) {
            let known: Vec<_> = Preferences::ALL.iter().map(|(name, _)| *name).collect();
            let known = known.join(", ");
            return Err(Error::invalid(format!(
                "there is no setting {name:?}; the settings are {known}"
            )));
        }
        value.iter().try_for_each(|value| check(name, value))?;
        self.0.update(|settings: &mut Settings| {
            match value {
                Some(value) => settings.preferences.insert(name.into(), value),
                None => settings.preferences.shift_remove(name),
            };
            Ok(())
        })
    }

    /// What was found damaged or was set aside.
    pub fn take_notices(&self) -> Vec<String> {
        self.0.take_notices()
    }
}

/// With a mistake in the settings the quotas are not known, so nothing may go for their sake.
pub(crate) fn for_cleaning(root: &StorageRoot) -> Preferences {
    let unbounded =
        Preferences { snapshot_mib: u32::MAX, cache_mib: u32::MAX, ..Preferences::default() };
    load(root).unwrap_or(unbounded)
}

pub(crate) fn load(root: &StorageRoot) -> Result<Preferences, Error> {
    let Settings { preferences, .. } = root.load()?;
    preferences.iter().try_for_each(|(name, value)| check(name, value))?;
    Ok(serde_json::from_value(preferences.into()).unwrap_or_default())
}

fn check(name: &str, value: &Value) -> Result<(), Error> {
    let alone = serde_json::from_value::<Preferences>(json!({ name: value }));
    alone.map(drop).map_err(|_| {
        let is_switch = json!(Preferences::default())[name].is_boolean();
        let wanted = if is_switch { "true or false" } else { "a whole number, in digits" };
        Error::invalid(format!(
            "the setting {name} cannot be {value}; with `clat config set`, give it {wanted}"
        ))
    })
}
