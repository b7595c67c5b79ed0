//! What is known of vendors and their models. The facts are in `data/`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use clat_protocol::{ModelOffer, PresetInfo, Profile};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::quota::Quota;
use crate::{RouteError, origin};

static PRESETS: LazyLock<Vec<Preset>> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../data/presets.json")).expect("tests read every preset")
});
static CATALOGUE: LazyLock<BTreeMap<String, Vec<Entry>>> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../data/catalogue.json")).expect("tests read the catalogue")
});
/// That of a server which nothing is known of.
static PLAIN: LazyLock<Preset> = LazyLock::new(Preset::default);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Preset {
    pub(crate) id: String,
    name: String,
    note: Option<String>,
    /// The defaults of a profile.
    profile: Profile,
    /// In addition to the catalogue's.
    models: Vec<Entry>,
    pub(crate) needs_key: bool,
    /// For a model that is not listed.
    pub(crate) efforts: Option<Efforts>,
    /// Added to a chat request to turn reasoning on.
    pub(crate) thinking: Map<String, Value>,
    /// Chat: the effort goes in `reasoning.effort`, not in `reasoning_effort`.
    pub(crate) nests_effort: bool,
    /// Chat: every earlier reply must come back with its reasoning, not only those with calls.
    pub(crate) wants_all_reasoning: bool,
    /// Chat: in place of `max_tokens`.
    pub(crate) output_field: Option<String>,
    /// Chat: the models whose ids start so cache only what is marked.
    pub(crate) marks_cache_for: Option<String>,
    pub(crate) max_images: Option<usize>,
    pub(crate) quota: Option<Quota>,
}

/// The vendor's words for low, medium, high and max.
pub(crate) type Efforts = [String; 4];

#[derive(Deserialize)]
pub(crate) struct Entry {
    #[serde(flatten)]
    offer: ModelOffer,
    /// None if it takes no such setting.
    pub(crate) efforts: Option<Efforts>,
    /// Messages: it takes a budget of tokens, not an effort.
    #[serde(default)]
    pub(crate) thinks_on_budget: bool,
}

pub fn presets() -> Vec<PresetInfo> {
    let info = |preset: &Preset| PresetInfo {
        id: preset.id.clone(),
        name: preset.name.clone(),
        base_url: preset.profile.base_url.clone().unwrap_or_default(),
        model: preset.profile.model.clone(),
        key_env: preset.profile.key_env.clone(),
        needs_key: preset.needs_key,
        note: preset.note.clone(),
    };
    PRESETS.iter().map(info).collect()
}

/// The models of a profile's vendor that are known without asking.
pub fn catalogue(profile: &Profile) -> Result<Vec<ModelOffer>, RouteError> {
    Ok(Preset::of(profile)?.entries().map(|entry| entry.offer.clone()).collect())
}

/// Fills in what a profile leaves to its preset and the catalogue.
pub fn complete(profile: Profile) -> Result<Profile, RouteError> {
    let preset = Preset::of(&profile)?;
    let id = Some(preset.id.clone()).filter(|id| !id.is_empty());
    let mut body = preset.profile.body.clone().unwrap_or_default();
    body.extend(profile.body.clone().unwrap_or_default());
    let body = Some(body).filter(|body| !body.is_empty());
    let profile = Profile { preset: id, body, ..profile }.or(preset.profile.clone());
    let entry = profile.model.as_ref().and_then(|model| preset.entry(model));
    let ModelOffer { context_tokens, max_output_tokens, images, price, .. } =
        entry.map(|entry| entry.offer.clone()).unwrap_or_default();
    Ok(profile.or(Profile {
        context_tokens,
        max_output_tokens,
        images,
        price,
        ..Profile::default()
    }))
}

impl Preset {
    /// The one that is named, or else the vendor whose address this is.
    pub(crate) fn of(profile: &Profile) -> Result<&'static Self, RouteError> {
        if let Some(id) = &profile.preset {
            return PRESETS.iter().find(|preset| preset.id == *id).ok_or_else(|| {
                let known: Vec<_> = PRESETS.iter().map(|preset| preset.id.as_str()).collect();
                RouteError::UnknownPreset { id: id.clone(), known: known.join(", ") }
            });
        }
        // A port on this machine says nothing of what listens there.
        let hosted = origin(profile).filter(|origin| origin.starts_with("https://"));
        let vendor =
            |wanted| PRESETS.iter().find(|each| origin(&each.profile).as_ref() == Some(wanted));
        Ok(hosted.as_ref().and_then(vendor).unwrap_or(&PLAIN))
    }

    pub(crate) fn entry(&self, model: &str) -> Option<&Entry> {
        self.entries().find(|entry| entry.offer.id == model)
    }

    fn entries(&self) -> impl Iterator<Item = &Entry> {
        let listed = self.needs_key.then(|| CATALOGUE.get(&self.id)).flatten();
        self.models.iter().chain(listed.into_iter().flatten())
    }
}
