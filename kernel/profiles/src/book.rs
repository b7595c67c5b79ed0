//! The user's model profiles, and which route a process takes.

use std::path::Path;
use std::sync::Arc;

use clat_protocol::{ModelRole, Profile, ProfileInfo};
use clat_provider::{Key, Model, Route, Source, complete, has_login, masked, origin};
use clat_storage::{Credentials, Settings, StorageRoot};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::key_command::CommandKey;
use crate::tokens::Tokens;
use crate::{ProfileError, variables};

const MAX_NAME_CHARS: usize = 64;

#[derive(Clone)]
pub struct ModelBook(StorageRoot);

impl ModelBook {
    pub fn new(root: StorageRoot) -> Self {
        Self(root)
    }

    pub fn open(storage_root: &Path) -> Result<Self, ProfileError> {
        Ok(Self(StorageRoot::inspect(storage_root)?))
    }

    pub(crate) fn root(&self) -> &StorageRoot {
        &self.0
    }

    /// A profile as it was saved, whatever the environment says of the model.
    pub fn saved_route(&self, name: &str) -> Result<Route, ProfileError> {
        self.usable(name, self.get(name)?)
    }

    /// `choice` is a profile's name, or else a model's id on the route that would be taken
    /// without it: the one in `CLAT_BASE_URL`, or the active profile. `changes` go on top.
    pub fn route(&self, choice: Option<&str>, changes: Profile) -> Result<Route, ProfileError> {
        self.route_without(choice, changes, &[])
    }

    /// The same, less some fields of the profile.
    pub fn route_without(
        &self,
        choice: Option<&str>,
        changes: Profile,
        cleared: &[&str],
    ) -> Result<Route, ProfileError> {
        let without = |mut profile: Profile| {
            for field in cleared {
                profile.unset(field);
            }
            profile
        };
        let settings: Settings = self.0.load()?;
        let given = variables::profile()?;
        let named = choice.filter(|name| settings.profiles.contains_key(*name));
        let model = choice.filter(|_| named.is_none()).map(Into::into).or(given.model.clone());
        if named.is_none() && given.base_url.is_some() {
            let model = Some(model.ok_or(ProfileError::NoModelVariable)?);
            let profile = without(Profile { model, ..changes.or(given) });
            return Ok(Route::new(profile, variables::key(variables::KEY), Source::Variables)?);
        }

        let name = named.or(settings.active_profile.as_deref()).ok_or_else(|| {
            match settings.profiles.len() {
                0 => ProfileError::NoModel,
                _ => ProfileError::NoActiveProfile { known: names(&settings) },
            }
        })?;
        let saved = parse(&settings, name)?;
        // What the environment says of its own server does not hold for another.
        let given = if given.base_url.is_some() {
            Profile::default()
        } else {
            Profile { model: None, protocol: None, ..given }
        };
        let profile = match model.filter(|_| named.is_none()) {
            Some(model) => saved.clone().with_model(&model),
            None => saved.clone(),
        };
        let profile = without(changes.or(given).or(profile));
        let is_altered = profile != saved;
        let route = self.usable(name, profile)?;
        Ok(if is_altered { route.altered() } else { route })
    }

    /// The route that a profile would give if it were saved under `name`, with `key` or the one it has.
    pub fn draft(
        &self,
        name: &str,
        profile: Profile,
        key: Option<&str>,
    ) -> Result<Route, ProfileError> {
        let key = match key {
            Some(key) => Some(Key::Saved(key.into())),
            None => self.key(name, &profile)?,
        };
        Ok(Route::new(profile, key, Source::Profile(name.into()))?)
    }

    pub fn list(&self) -> Result<Vec<ProfileInfo>, ProfileError> {
        let settings: Settings = self.0.load()?;
        let info = |name: &String| {
            let parsed = parse(&settings, name);
            let profile = parsed.as_ref().cloned().unwrap_or_default();
            let problem = parsed.and_then(|profile| self.usable(name, profile)).err();
            let key = self.key(name, &profile).ok().flatten();
            ProfileInfo {
                name: name.clone(),
                active: settings.active_profile.as_ref() == Some(name),
                key: key.map(|key| key.origin().into()),
                profile: masked(complete(profile).unwrap_or_default()),
                problem: problem.map(|error| error.to_string()),
            }
        };
        Ok(settings.profiles.keys().map(info).collect())
    }

    /// As it was saved.
    pub fn get(&self, name: &str) -> Result<Profile, ProfileError> {
        parse(&self.0.load()?, name)
    }

    /// Adds or replaces a profile. The first becomes the active one.
    pub fn save(
        &self,
        name: &str,
        profile: &Profile,
        key: Option<&str>,
    ) -> Result<(), ProfileError> {
        Self::check_name(name)?;
        self.draft(name, profile.clone(), key)?;
        if complete(profile.clone())?.model.is_none_or(|model| model.trim().is_empty()) {
            return Err(ProfileError::Profile {
                name: name.into(),
                problem: "it names no model".into(),
            });
        }
        let earlier = self.get(name).unwrap_or_default();
        for role in ModelRole::ALL {
            let other =
                profile.profile_for(role).filter(|&it| Some(it) != earlier.profile_for(role));
            match other {
                Some(other) if other == name => {
                    let problem = "it names itself, where it takes another profile's name".into();
                    return Err(ProfileError::Profile { name: name.into(), problem });
                }
                Some(other) => drop(self.get(other)?),
                None => {}
            }
        }
        // The key goes first: without its profile it is harmless.
        if let Some(key) = key {
            let id = key_id(name, profile)?;
            self.0.update(|credentials: &mut Credentials| {
                credentials.keys.insert(id, key.into());
                Ok::<_, ProfileError>(())
            })?;
        }
        self.0.update(|settings: &mut Settings| {
            // Fields that a later CLAT has added stay.
            let mut fields =
                settings.profiles.get(name).and_then(Value::as_object).cloned().unwrap_or_default();
            fields.retain(|field, _| !Profile::FIELDS.contains(&field.as_str()));
            fields.extend(json!(profile).as_object().cloned().unwrap_or_default());
            settings.profiles.insert(name.into(), fields.into());
            settings.active_profile.get_or_insert(name.into());
            Ok(())
        })
    }

    pub fn activate(&self, name: &str) -> Result<(), ProfileError> {
        self.0.update(|settings: &mut Settings| {
            parse(settings, name)?;
            settings.active_profile = Some(name.into());
            Ok(())
        })
    }

    /// Its keys, its login and whatever names it follow.
    pub fn rename(&self, name: &str, to: &str) -> Result<(), ProfileError> {
        Self::check_name(to)?;
        self.get(name)?;
        if self.0.load::<Settings>()?.profiles.contains_key(to) {
            return Err(ProfileError::Profile {
                name: to.into(),
                problem: "that name is taken".into(),
            });
        }
        // For a moment both names have the keys, so that a kill loses none.
        self.0.update(|credentials: &mut Credentials| {
            let renamed =
                |id: &str| Some(format!("{to} {}", id.strip_prefix(name)?.strip_prefix(' ')?));
            for (id, key) in credentials.keys.clone() {
                credentials.keys.extend(renamed(&id).map(|id| (id, key)));
            }
            for (id, login) in credentials.logins.clone() {
                credentials.logins.extend(renamed(&id).map(|id| (id, login)));
            }
            Ok::<_, ProfileError>(())
        })?;
        self.0.update(|settings: &mut Settings| {
            let follow = |held: String| if held == name { to.into() } else { held };
            for (held, mut profile) in std::mem::take(&mut settings.profiles) {
                for role in ModelRole::ALL.map(ModelRole::field) {
                    if let Some(named) = profile.get_mut(role).filter(|it| *it == name) {
                        *named = to.into();
                    }
                }
                settings.profiles.insert(follow(held), profile);
            }
            settings.active_profile = settings.active_profile.take().map(follow);
            Ok::<_, ProfileError>(())
        })?;
        self.forget_keys(name)
    }

    /// With its keys.
    pub fn remove(&self, name: &str) -> Result<(), ProfileError> {
        self.0.update(|settings: &mut Settings| {
            settings.profiles.shift_remove(name).ok_or_else(|| unknown(settings, name))?;
            settings.active_profile.take_if(|active| active == name);
            Ok::<_, ProfileError>(())
        })?;
        self.forget_keys(name)
    }

    pub fn forget_keys(&self, name: &str) -> Result<(), ProfileError> {
        self.0.update(|credentials: &mut Credentials| {
            credentials.keys.retain(|id, _| id.split(' ').next() != Some(name));
            credentials.logins.retain(|id, _| id.split(' ').next() != Some(name));
            Ok(())
        })
    }

    /// Another profile's name and saved key for the same server.
    pub fn sibling_key(&self, profile: &Profile) -> Result<Option<(String, String)>, ProfileError> {
        let (server, credentials) = (key_id("", profile)?, self.0.load::<Credentials>()?);
        Ok(credentials
            .keys
            .into_iter()
            .find_map(|(id, key)| Some((id.strip_suffix(&server)?.into(), key))))
    }

    pub fn check_name(name: &str) -> Result<(), ProfileError> {
        let is_plain = name.chars().all(|each| each.is_alphanumeric() || "._-".contains(each));
        if is_plain
            && !name.starts_with('-')
            && (1..=MAX_NAME_CHARS).contains(&name.chars().count())
        {
            return Ok(());
        }
        let problem = "a name has up to 64 letters, digits, dots, dashes and underscores".into();
        Err(ProfileError::Profile { name: name.into(), problem })
    }

    /// What was found damaged or was set aside.
    pub fn take_notices(&self) -> Vec<String> {
        self.0.take_notices()
    }

    /// The variables that CLAT may take a key from.
    pub fn key_variables(&self) -> Result<Vec<String>, ProfileError> {
        let settings: Settings = self.0.load()?;
        let profiles =
            settings.profiles.keys().filter_map(|name| complete(parse(&settings, name).ok()?).ok());
        Ok(profiles
            .filter_map(|profile| profile.key_env)
            .chain([variables::KEY, "CLAT_KEY_PASSWORD"].map(Into::into))
            .collect())
    }

    /// Fails once the profile or the key that a model was made from has been removed.
    pub fn check_standing(&self, model: &dyn Model) -> Result<(), ProfileError> {
        let Some((name, key)) = model.saved_as() else { return Ok(()) };
        if !self.0.load::<Settings>()?.profiles.contains_key(name) {
            return Err(ProfileError::ProfileRemoved(name.into()));
        }
        let Some(key) = key else { return Ok(()) };
        let keys = self.0.load::<Credentials>()?.keys;
        let is_saved = keys.iter().any(|(id, it)| it == key && id.split(' ').next() == Some(name));
        if is_saved { Ok(()) } else { Err(ProfileError::KeyRemoved(name.into())) }
    }

    fn usable(&self, name: &str, profile: Profile) -> Result<Route, ProfileError> {
        let (is_named, variable) = (
            profile.key_env.is_some(),
            complete(profile.clone())?.key_env.unwrap_or("--key-command".into()),
        );
        let has_login = has_login(&profile);
        let route = self.draft(name, profile, None)?;
        if route.lacks_key() && has_login {
            return Err(ProfileError::NoLogin(name.into()));
        }
        if route.lacks_key() || (is_named && variables::key(&variable).is_none()) {
            return Err(ProfileError::NoKey { name: name.into(), variable });
        }
        Ok(route)
    }

    /// The variable or command that the profile names, or else what is saved for it, or else the
    /// vendor's usual variable or command.
    pub fn key(&self, name: &str, profile: &Profile) -> Result<Option<Key>, ProfileError> {
        let named_by = |profile: &Profile| match (&profile.key_env, &profile.key_command) {
            (_, Some(script)) => Some(Key::Renewed(Arc::new(CommandKey::new(script, name)))),
            (variable, None) => variables::key(variable.as_ref()?),
        };
        if profile.key_env.is_some() || profile.key_command.is_some() {
            return Ok(named_by(profile));
        }
        let (id, mut credentials) = (key_id(name, profile)?, self.0.load::<Credentials>()?);
        if let Some(secret) = credentials.keys.remove(&id) {
            return Ok(Some(Key::Saved(secret)));
        }
        if credentials.logins.contains_key(&id) {
            return Ok(Some(Key::Renewed(Arc::new(Tokens::new(self.0.clone(), name, id)))));
        }
        let mut usual = complete(profile.clone())?;
        // The vendor's command prints a token for all of the user's cloud, which only that may get.
        let vendors = complete(Profile { preset: usual.preset.clone(), ..Profile::default() })?;
        if domain(&usual) != domain(&vendors) {
            usual.key_command = None;
        }
        Ok(named_by(&usual))
    }
}

/// The last two labels of the server's name.
fn domain(profile: &Profile) -> Option<Vec<String>> {
    Some(origin(profile)?.rsplit(['.', '/']).take(2).map(Into::into).collect())
}

pub(crate) fn key_id(name: &str, profile: &Profile) -> Result<String, ProfileError> {
    Ok(format!("{name} {}", origin(&complete(profile.clone())?).unwrap_or_default()))
}

fn parse(settings: &Settings, name: &str) -> Result<Profile, ProfileError> {
    Profile::deserialize(settings.profiles.get(name).ok_or_else(|| unknown(settings, name))?)
        .map_err(|error| ProfileError::Profile {
            name: name.into(),
            problem: format!("{error}; remove it and add it again"),
        })
}

fn unknown(settings: &Settings, name: &str) -> ProfileError {
    ProfileError::UnknownProfile { name: name.into(), known: names(settings) }
}

fn names(settings: &Settings) -> String {
    let names: Vec<_> = settings.profiles.keys().map(String::as_str).collect();
    if names.is_empty() { "none yet; see `clat model add`".into() } else { names.join(", ") }
}
