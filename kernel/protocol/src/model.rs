//! Models: what a user says of one, and what is then known of it.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Price;

macro_rules! profile {
    ($($(#[$doc:meta])* $field:ident: $kind:ty,)*) => {
        /// How to reach a model. What it leaves out comes from its preset. It never holds the key.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default)]
        pub struct Profile {
            $($(#[$doc])* #[serde(skip_serializing_if = "Option::is_none")] pub $field: Option<$kind>,)*
        }

        impl Profile {
            pub const FIELDS: &[&str] = &[$(stringify!($field)),*];

            /// With `other`'s fields where this has none.
            pub fn or(self, other: Self) -> Self {
                Self { $($field: self.$field.or(other.$field)),* }
            }

            /// False if there is no such field.
            pub fn unset(&mut self, field: &str) -> bool {
                match field {
                    $(stringify!($field) => self.$field = None,)*
                    _ => return false,
                }
                true
            }
        }
    };
}

profile! {
    preset: String,
    model: String,
    base_url: String,
    protocol: Protocol,
    /// Under the base URL, in place of the protocol's own.
    path: String,
    /// The environment variable that holds the key.
    key_env: String,
    /// A shell command that prints the key.
    key_command: String,
    auth_header: String,
    auth_prefix: String,
    headers: BTreeMap<String, String>,
    /// Merged into each request. A null takes a field out.
    body: Map<String, Value>,
    context_tokens: u64,
    max_output_tokens: u64,
    temperature: f64,
    parallel_tool_calls: bool,
    reasoning: Reasoning,
    images: bool,
    price: Price,
    /// How long the server may stay silent.
    idle_seconds: u32,
    /// Tokens for one run, in place of the setting of this name.
    spend_limit: u64,
    /// This and the next three name the profile that has that [`ModelRole`].
    fallback: String,
    titles: String,
    summaries: String,
    children: String,
}

/// Work that a profile can hand to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ModelRole {
    /// The rest of a run, when the profile's own server is down or its quota is spent.
    Fallback,
    /// What hooks ask, such as a session's title.
    Titles,
    Summaries,
    Children,
}

impl ModelRole {
    pub const ALL: [Self; 4] = [Self::Fallback, Self::Titles, Self::Summaries, Self::Children];

    /// The field of a profile that names another for this role.
    pub fn field(self) -> &'static str {
        ["fallback", "titles", "summaries", "children"][self as usize]
    }
}

impl Profile {
    pub fn profile_for(&self, role: ModelRole) -> Option<&str> {
        let name = match role {
            ModelRole::Fallback => &self.fallback,
            ModelRole::Titles => &self.titles,
            ModelRole::Summaries => &self.summaries,
            ModelRole::Children => &self.children,
        };
        name.as_deref()
    }

    /// The same server and account with another model, of which nothing is known yet.
    pub fn with_model(self, model: &str) -> Self {
        if self.model.as_deref() == Some(model) {
            return self;
        }
        let model = Some(model.into());
        Self {
            model,
            context_tokens: None,
            max_output_tokens: None,
            images: None,
            price: None,
            ..self
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    #[default]
    Chat,
    Responses,
    Messages,
    /// Ollama's own, which alone can set the window.
    Ollama,
}

/// Each model gets the nearest effort that it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reasoning {
    Low,
    Medium,
    High,
    Max,
}

impl Reasoning {
    pub const ALL: [Self; 4] = [Self::Low, Self::Medium, Self::High, Self::Max];
}

macro_rules! named_as_in_json {
    ($($kind:ty),*) => {$(
        impl FromStr for $kind {
            type Err = serde::de::value::Error;

            fn from_str(name: &str) -> Result<Self, Self::Err> {
                Self::deserialize(name.into_deserializer())
            }
        }

        impl fmt::Display for $kind {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(formatter)
            }
        }
    )*};
}

named_as_in_json!(Protocol, Reasoning);

/// A model that is ready to be asked. None means "not known".
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ModelInfo {
    pub provider: String,
    pub model: String,
    /// The saved profile that it is, unchanged.
    pub profile: Option<String>,
    pub context_tokens: Option<u64>,
    pub max_output_tokens: Option<u64>,
    pub images: Option<bool>,
    /// In one request.
    pub max_images: usize,
    #[serde(skip)]
    pub max_tools: Option<usize>,
    /// The way of editing files that it was trained on, if that is known.
    #[serde(skip)]
    pub editor: Option<&'static str>,
    pub reasoning: Option<Reasoning>,
    pub price: Option<Price>,
    pub spend_limit: Option<u64>,
}

/// A saved profile, in a listing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProfileInfo {
    pub name: String,
    pub active: bool,
    /// With the preset's fields filled in, and whatever could be a key masked.
    #[serde(flatten)]
    pub profile: Profile,
    /// Where its key comes from: "saved", "command", "login", a variable's name, or nowhere.
    pub key: Option<String>,
    /// Why it cannot be used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PresetInfo {
    pub id: String,
    pub name: String,
    /// With `needs_address`, it has parts in braces for the user to fill in.
    pub base_url: String,
    pub needs_address: bool,
    /// The default. A server on this machine has none, and is asked.
    pub model: Option<String>,
    pub key_env: Option<String>,
    pub needs_key: bool,
    /// Its key comes from `clat model login`.
    pub has_login: bool,
    /// What a user should know first.
    pub note: Option<String>,
}

/// A model that a server or the catalogue offers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ModelOffer {
    pub id: String,
    pub context_tokens: Option<u64>,
    pub max_output_tokens: Option<u64>,
    pub images: Option<bool>,
    pub price: Option<Price>,
}
