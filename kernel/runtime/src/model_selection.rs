//! The model that a client's next runs use. A run that is under way keeps the one that it began with.
//!
//! A change of reasoning, or an override, lasts for the process. A profile changes only when it is
//! edited.

use std::collections::BTreeMap;
use std::sync::Arc;

use clat_profiles::{Model, ModelBook, ProfileError, Route, RouteError};
use clat_protocol::{Error, Profile, Reasoning, in_plain_words};
use parking_lot::Mutex;
use serde_json::{Value, json};

pub(crate) struct ModelSelection {
    pub(crate) book: ModelBook,
    /// The variables that hold its keys, which no command gets.
    pub(crate) scrubbed: Arc<Mutex<Vec<String>>>,
    selected: Mutex<Selected>,
}

#[derive(Clone)]
pub(crate) struct Selected {
    pub(crate) model: Arc<dyn Model>,
    /// It grows whenever what was learned of the model no longer holds.
    pub(crate) generation: u64,
    /// The profile or model id that was asked for, if any.
    choice: Option<String>,
    /// The user's changes, by a profile's field, until they pick another model. A null takes out
    /// what the profile has.
    pub(crate) overrides: BTreeMap<String, Value>,
}

impl ModelSelection {
    pub(crate) fn new(
        book: ModelBook,
        model: Arc<dyn Model>,
        choice: Option<String>,
        changes: &Profile,
    ) -> Result<Self, Error> {
        let overrides = json!(changes).as_object().cloned().into_iter().flatten().collect();
        Ok(Self {
            scrubbed: Arc::new(book.key_variables()?.into()),
            book,
            selected: Selected { model, generation: 0, choice, overrides }.into(),
        })
    }

    pub(crate) fn selected(&self) -> Selected {
        self.selected.lock().clone()
    }

    /// Makes a saved profile the model, here and for later starts. Returns a description of it.
    pub(crate) fn use_profile(&self, name: &str) -> Result<String, Error> {
        self.book.get(name)?;
        let route = self.book.route(Some(name), Profile::default())?;
        let described = route.to_string();
        self.book.activate(name)?;
        self.replace(route, Some(name.into()), BTreeMap::new())?;
        Ok(described)
    }

    /// None goes back to what the profile says.
    pub(crate) fn set_override(&self, field: &str, value: Option<Value>) -> Result<(), Error> {
        let Selected { model, choice, mut overrides, .. } = self.selected();
        // Another process may have made another profile the active one since.
        let choice = choice.or_else(|| self.profile_name());
        overrides.remove(field);
        overrides.extend(value.map(|value| (field.into(), value)));
        let refused = |problem: &str| {
            Error::invalid(format!("{} cannot have that value{problem}", field.replace('_', " ")))
        };
        let changes =
            parse(&overrides).map_err(|it| refused(&format!("; {}", in_plain_words(&it))))?;
        let source = |model: &dyn Model| model.saved_as().map(|(name, _)| name.to_owned());
        match self.route(choice.as_deref(), changes, &overrides) {
            Ok(route) if source(&*model).is_some_and(|name| source(&route) != Some(name)) => {
                Err(Error::invalid(
                    "another profile has become the active one; pick one with /model first",
                ))
            }
            Err(ProfileError::Route(RouteError::Invalid { remedy, .. })) => {
                Err(refused(&format!("; {remedy}")))
            }
            route => self.replace(route?, choice, overrides),
        }
    }

    pub(crate) fn set_reasoning(&self, level: Reasoning) -> Result<(), Error> {
        let mut selected = self.selected.lock();
        let none =
            || Error::invalid(format!("{} has no reasoning levels", selected.model.info().model));
        selected.model = selected.model.with_reasoning(level).ok_or_else(none)?;
        selected.overrides.insert("reasoning".into(), level.to_string().into());
        Ok(())
    }

    /// The saved profile that the model is made from, with or without changes.
    pub(crate) fn profile_name(&self) -> Option<String> {
        let Selected { model, .. } = self.selected();
        let (name, _) = model.saved_as()?;
        let saved = clat_profiles::complete(self.book.get(name).ok()?).ok()?;
        (saved.model.as_ref() == Some(&model.info().model)).then(|| name.into())
    }

    /// Reads the profile anew, and keeps the user's changes on top of it.
    pub(crate) fn reload(&self, name: &str) -> Result<(), Error> {
        let Selected { overrides, .. } = self.selected();
        let changes = parse(&overrides).map_err(|error| Error::invalid(error.to_string()))?;
        let route = self.route(Some(name), changes, &overrides)?;
        self.replace(route, Some(name.into()), overrides)
    }

    /// Fails if the model's profile has been removed, and takes its new key if it has one.
    pub(crate) fn renew(&self) -> Result<Selected, Error> {
        let Selected { model, overrides, .. } = self.selected();
        match self.book.check_standing(&*model) {
            Err(ProfileError::KeyRemoved(name)) => {
                let changes =
                    parse(&overrides).map_err(|error| Error::invalid(error.to_string()))?;
                let changes = Profile { model: Some(model.info().model.clone()), ..changes };
                let route = self.route(Some(&name), changes, &overrides)?;
                self.selected.lock().model = Arc::new(route);
            }
            standing => standing?,
        }
        Ok(self.selected())
    }

    fn route(
        &self,
        choice: Option<&str>,
        changes: Profile,
        overrides: &BTreeMap<String, Value>,
    ) -> Result<Route, ProfileError> {
        let cleared = overrides.iter().filter(|(_, value)| value.is_null());
        let cleared: Vec<_> = cleared.map(|(field, _)| field.as_str()).collect();
        self.book.route_without(choice, changes, &cleared)
    }

    fn replace(
        &self,
        route: Route,
        choice: Option<String>,
        overrides: BTreeMap<String, Value>,
    ) -> Result<(), Error> {
        // The profile may be new, and name a variable that commands still get.
        let mut variables = self.book.key_variables()?;
        let mut scrubbed = self.scrubbed.lock();
        variables.retain(|name| !scrubbed.contains(name));
        scrubbed.extend(variables);
        drop(scrubbed);
        let mut selected = self.selected.lock();
        let generation = selected.generation + 1;
        *selected = Selected { model: Arc::new(route), generation, choice, overrides };
        Ok(())
    }
}

fn parse(overrides: &BTreeMap<String, Value>) -> serde_json::Result<Profile> {
    serde_json::from_value(Value::from_iter(overrides.clone()))
}
