//! What is known of vendors and their models. The facts are in `data/`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use clat_protocol::{ModelOffer, PresetInfo, Profile};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::quota::Quota;
use crate::window::LocalServer;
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
    efforts: Option<Efforts>,
    /// Added to a chat request to turn reasoning on.
    pub(crate) thinking: Map<String, Value>,
    /// Chat: the effort goes in `reasoning.effort`, not in `reasoning_effort`.
    pub(crate) nests_effort: bool,
    /// Chat: every earlier reply must come back with its reasoning, not only those with calls.
    pub(crate) wants_all_reasoning: bool,
    /// Chat: in place of `max_tokens`.
    pub(crate) output_field: Option<String>,
    /// Chat: the models whose ids start so cache only what is marked.
    pub(crate) marks_cache_for: Vec<String>,
    /// Chat: added to a request that offers tools.
    pub(crate) with_tools: Map<String, Value>,
    /// Chat: the `extra_content` of a call that came with none.
    pub(crate) stand_in_signature: Option<Value>,
    /// Messages: it is asked to stream a call's arguments, which it would hold back until they end.
    pub(crate) streams_arguments: bool,
    /// By the start of a model's id, the way of editing files that it was trained on.
    editors: BTreeMap<String, String>,
    /// Responses: the models whose ids start so can write a tool's argument by a grammar.
    pub(crate) grammars_for: Vec<String>,
    /// Added to every request.
    pub(crate) fields: Map<String, Value>,
    /// It names the session, so that its requests reach the server that has their cache.
    pub(crate) session_header: Option<String>,
    /// A key from a command is a token, and goes in `Authorization`.
    pub(crate) takes_tokens: bool,
    /// The codes of errors that look like a rate limit, but mean that the account is spent.
    pub(crate) spent_codes: Vec<String>,
    pub(crate) local_server: Option<LocalServer>,
    /// It serves the models of this other preset, each with `model_prefix` before its id.
    models_of: Option<String>,
    model_prefix: String,
    /// It is a plan that the user logs in to, so no model has a price.
    has_login: bool,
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
    efforts: Option<Efforts>,
    /// Messages: it takes a budget of tokens, not an effort.
    #[serde(default)]
    pub(crate) thinks_on_budget: bool,
    /// Messages: its thinking is bound to all that came before it.
    #[serde(default)]
    pub(crate) binds_thinking: bool,
}

pub fn presets() -> Vec<PresetInfo> {
    let info = |preset: &Preset| PresetInfo {
        id: preset.id.clone(),
        name: preset.name.clone(),
        base_url: preset.profile.base_url.clone().unwrap_or_default(),
        model: preset.profile.model.clone(),
        key_env: preset.profile.key_env.clone(),
        needs_key: preset.needs_key,
        needs_address: preset.profile.base_url.iter().any(|url| url.contains('{')),
        has_login: preset.has_login,
        note: preset.note.clone(),
    };
    PRESETS.iter().map(info).collect()
}

/// The models of a profile's vendor that are known without asking.
pub fn catalogue(profile: &Profile) -> Result<Vec<ModelOffer>, RouteError> {
    let preset = Preset::of(profile)?;
    Ok(preset.entries().map(|entry| preset.offer(entry)).collect())
}

pub fn has_login(profile: &Profile) -> bool {
    Preset::of(profile).is_ok_and(|preset| preset.has_login)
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
        entry.map(|entry| preset.offer(entry)).unwrap_or_default();
    // Past its first tier every token costs more, so a longer window is for the user to choose.
    let first_tier = price.iter().flat_map(|price| price.above.first()).map(|(tokens, _)| *tokens);
    let context_tokens = context_tokens.into_iter().chain(first_tier).min();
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

    /// The server that usually listens on this port, if it is one that can be asked for its window.
    pub(crate) fn local_server_at(port: u16) -> Option<LocalServer> {
        let is_there = |preset: &&Self| {
            origin(&preset.profile).is_some_and(|origin| origin.ends_with(&format!(":{port}")))
        };
        PRESETS.iter().filter(|preset| preset.local_server.is_some()).find(is_there)?.local_server
    }

    pub(crate) fn entry(&self, model: &str) -> Option<&Entry> {
        // Vertex has an @ before a model's date.
        let id = model.strip_prefix(&self.model_prefix)?.replace('@', "-");
        self.entries().find(|entry| entry.offer.id == id)
    }

    /// None if the model takes no such setting, or nothing is known of it.
    pub(crate) fn efforts_of(&self, model: &str) -> Option<&Efforts> {
        self.entry(model).map_or(&self.efforts, |entry| &entry.efforts).as_ref()
    }

    pub(crate) fn editor(&'static self, model: &str) -> Option<&'static str> {
        let id = model.strip_prefix(&self.model_prefix)?;
        let vendor = PRESETS.iter().find(|preset| Some(&preset.id) == self.models_of.as_ref());
        let mut editors = vendor.unwrap_or(self).editors.iter();
        editors.rfind(|(start, _)| id.starts_with(*start)).map(|(_, editor)| editor.as_str())
    }

    fn entries(&self) -> impl Iterator<Item = &Entry> {
        let vendor = self.models_of.as_ref().unwrap_or(&self.id);
        let listed = self.needs_key.then(|| CATALOGUE.get(vendor)).flatten();
        self.models.iter().chain(listed.into_iter().flatten())
    }

    fn offer(&self, entry: &Entry) -> ModelOffer {
        let offer = entry.offer.clone();
        let id = format!("{}{}", self.model_prefix, offer.id);
        ModelOffer { id, price: offer.price.clone().filter(|_| !self.has_login), ..offer }
    }
}
