//! The user's changes to the present model, which last until they pick another.

use std::collections::BTreeMap;
use std::sync::Arc;

use clat_protocol::Profile;
use clat_provider::RouteError;
use serde_json::Value;

use super::Project;
use crate::Error;

#[derive(Clone, Default)]
pub(crate) struct Tuning {
    /// The profile or model id that was asked for, if any.
    pub(crate) choice: Option<String>,
    /// By a profile's field. A null takes out what the profile has.
    pub(super) overrides: BTreeMap<String, Value>,
}

impl Tuning {
    pub(crate) fn of(choice: Option<String>) -> Self {
        Self { choice, overrides: BTreeMap::new() }
    }
}

impl Project {
    /// By a profile's field. Each is a value, or null where the profile's own is taken out.
    pub fn model_overrides(&self) -> BTreeMap<String, Value> {
        self.current().tuning.overrides.clone()
    }

    /// None goes back to what the profile says.
    pub async fn override_model(&self, field: &str, value: Option<Value>) -> Result<(), Error> {
        let mut tuning = self.current().tuning.clone();
        tuning.overrides.remove(field);
        tuning.overrides.extend(value.map(|value| (field.into(), value)));
        let changes: Profile = serde_json::from_value(Value::from_iter(tuning.overrides.clone()))
            .map_err(|error| {
            Error::Command(format!("{field} cannot have that value: {error}"))
        })?;
        let cleared: Vec<_> = tuning
            .overrides
            .iter()
            .filter(|(_, value)| value.is_null())
            .map(|(field, _)| &**field)
            .collect();
        let route = match self.models().route_without(tuning.choice.as_deref(), changes, &cleared) {
            Err(Error::Route(RouteError::Invalid { remedy, .. })) => {
                return Err(Error::Command(format!("{field} cannot have that value; {remedy}")));
            }
            route => route?,
        };
        self.set_model(Arc::new(route)).await?;
        self.current().tuning = tuning;
        Ok(())
    }

    /// Makes a saved profile the model, here and for later starts.
    pub async fn use_profile(&self, name: &str) -> Result<String, Error> {
        let book = self.models();
        book.get(name)?;
        let route = book.route(Some(name), Profile::default())?;
        let described = route.to_string();
        self.set_model(Arc::new(route)).await?;
        self.current().tuning = Tuning::of(Some(name.into()));
        book.activate(name).map(|()| described)
    }
}
