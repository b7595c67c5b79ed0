//! The `config` import.

use clat_storage::private::read_settings;
use serde_json::{Map, Value};

use super::Imports;
use crate::bindings::{Error, config};
use crate::capabilities::lacking;

impl config::Host for Imports {
    fn get(&mut self) -> String {
        self.component.config.to_string()
    }

    /// Such a file may lie in a closed folder, and hold credentials under its other keys.
    fn of_other(&mut self, path: String) -> Result<Option<String>, Error> {
        let Some(keys) = self.granted().settings_of.get(&path).cloned() else {
            return Err(
                self.violate(lacking(&format!("it tried to read {path}"), r#""settingsOf""#))
            );
        };
        let fence = &self.services.fence;
        let named = self.anchored(&path);
        let Some(real) = named.and_then(|named| named.canonicalize().ok()) else { return Ok(None) };
        if fence.secrets().covers_whole(&real, false) || fence.is_claimed_by_clat(&real) {
            return Err(Error::Denied(format!("{path} is a secret file.")));
        }
        let read = read_settings::<Map<String, Value>>(&real);
        let mut settings = read.map_err(|error| Error::Invalid(format!("{error}.")))?;
        if let Some(settings) = &mut settings {
            settings.retain(|key, _| keys.contains(key));
        }
        Ok(settings.map(|settings| Value::Object(settings).to_string()))
    }
}
