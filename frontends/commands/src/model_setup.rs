//! From no model to a tested profile, one form at a time. Declining a form goes a step back.
//!
//! It probes for no local server, since CLAT contacts only one that the user has picked.

use clat_profiles::{
    Key, ModelBook, ProfileError, Route, RouteError, Source, catalogue, complete, key_in_variable,
    origin, presets, try_model,
};
use clat_protocol::{
    Choice, Error, Failure, FieldKind, Form, ModelOffer, PresetInfo, Profile, grouped,
};

use crate::forms::Forms;
use crate::model::model_choices;

/// Stands for a server that has no preset.
const CUSTOM: &str = "custom";

pub(crate) struct ModelSetup<'a> {
    book: &'a ModelBook,
    forms: Forms<'a>,
}

/// A profile that is not saved yet.
struct Draft {
    name: String,
    profile: Profile,
    key: Option<String>,
    preset: Option<PresetInfo>,
    report: Option<String>,
}

/// The profile that the user has saved or picked.
pub(crate) struct Chosen {
    pub(crate) name: String,
    /// How its test went, if it had one.
    pub(crate) report: Option<String>,
}

/// Why a step has failed.
enum Trouble {
    /// Another key, address or model may mend it.
    Mendable(String),
    Fatal(Error),
}

impl Chosen {
    pub(crate) fn named(name: &str) -> Self {
        Self { name: name.into(), report: None }
    }
}

impl From<Error> for Trouble {
    fn from(error: Error) -> Self {
        Self::Fatal(error)
    }
}

impl From<ProfileError> for Trouble {
    fn from(error: ProfileError) -> Self {
        match error {
            ProfileError::Route(_) | ProfileError::Model(_) => Self::Mendable(error.to_string()),
            _ => Self::Fatal(error.into()),
        }
    }
}

impl From<RouteError> for Trouble {
    fn from(error: RouteError) -> Self {
        Self::Mendable(error.to_string())
    }
}

impl From<Failure> for Trouble {
    fn from(failure: Failure) -> Self {
        Self::Mendable(failure.message)
    }
}

enum Step {
    Access,
    Model,
    Trial,
    Save,
    Leave,
}

impl<'a> ModelSetup<'a> {
    pub(crate) fn new(book: &'a ModelBook, forms: Forms<'a>) -> Self {
        Self { book, forms }
    }

    /// None if the user gives up.
    pub(crate) async fn add(&self) -> Result<Option<Chosen>, Error> {
        let form = Form::new("Where is your model?", "");
        while let Some(id) = self.forms.choose(form.clone(), providers()).await? {
            let preset = presets().into_iter().find(|preset| preset.id == id);
            let has_key = preset.as_ref().is_some_and(has_key_at_hand);
            let profile =
                Profile { preset: preset.as_ref().map(|_| id.clone()), ..Profile::default() };
            let draft =
                Draft { name: self.free_name(&id)?, profile, key: None, preset, report: None };
            let first = if has_key { Step::Model } else { Step::Access };
            if let Some(chosen) = self.walk(draft, first).await? {
                return Ok(Some(chosen));
            }
        }
        Ok(None)
    }

    pub(crate) async fn pick_or_add(&self) -> Result<Option<Chosen>, Error> {
        let usable = model_choices(self.book)?.into_iter();
        let choices = usable.map(|it| Choice::new(&it.name, &it.name).described(it.model));
        let choices: Vec<_> = choices.chain([Choice::new("", "Add another…")]).collect();
        match self.forms.choose(Form::new("Which model profile?", ""), choices).await? {
            Some(name) if name.is_empty() => self.add().await,
            picked => Ok(picked.as_deref().map(Chosen::named)),
        }
    }

    /// Goes over a profile's server, key and model again. None if it was not saved.
    pub(crate) async fn change(&self, name: &str) -> Result<Option<Chosen>, Error> {
        let profile = self.book.get(name)?;
        let id = complete(profile.clone()).map_err(ProfileError::from)?.preset;
        let preset = presets().into_iter().find(|preset| Some(&preset.id) == id.as_ref());
        self.walk(
            Draft { name: name.into(), profile, key: None, preset, report: None },
            Step::Access,
        )
        .await
    }

    async fn walk(&self, mut draft: Draft, mut step: Step) -> Result<Option<Chosen>, Error> {
        loop {
            let next = match step {
                Step::Access => self.ask_access(&mut draft).await,
                Step::Model => self.ask_model(&mut draft).await,
                Step::Trial => self.try_out(&mut draft).await,
                Step::Save => break,
                Step::Leave => return Ok(None),
            };
            step = match next {
                Ok(next) => next,
                Err(Trouble::Mendable(problem)) => self.recover(step, problem).await?,
                Err(Trouble::Fatal(error)) => return Err(error),
            };
        }
        self.book.save(&draft.name, &draft.profile, draft.key.as_deref())?;
        Ok(Some(Chosen { name: draft.name, report: draft.report }))
    }

    async fn ask_access(&self, draft: &mut Draft) -> Result<Step, Trouble> {
        let known = complete(draft.profile.clone())?;
        let has_key = draft.key.is_some() || self.book.key(&draft.name, &draft.profile)?.is_some();
        let title = draft.preset.as_ref().map_or("Your server", |preset| &preset.name);
        let note = draft.preset.as_ref().and_then(|preset| preset.note.clone());
        let is_hosted =
            draft.preset.as_ref().is_some_and(|preset| preset.needs_key && !preset.needs_address);
        let key_label = match () {
            () if has_key && is_hosted => "API key (Enter keeps the present one)",
            () if has_key => "API key (Enter keeps the present one, unless the server is another)",
            () if is_hosted => "API key",
            () => "API key, if it wants one",
        };
        let storage = is_hosted.then(|| {
            let variable = known.key_env.as_deref().unwrap_or_default();
            format!("The key is saved in a file that only you can read. CLAT also takes it from {variable}.")
        });
        let form =
            Form::new(title, note.into_iter().chain(storage).collect::<Vec<_>>().join("\n\n"));

        let key = if is_hosted {
            let answer = self.forms.ask(form.field(key_label, FieldKind::Secret)).await?;
            let Some([key]) = answer else { return Ok(Step::Leave) };
            key
        } else {
            let initial = known.base_url.clone().unwrap_or_default();
            let address_label = match initial.contains('{') {
                true => "Address, with your own in place of what is in braces",
                false => "Address, such as http://127.0.0.1:8080/v1",
            };
            let form = form
                .field(address_label, FieldKind::Text { initial })
                .field(key_label, FieldKind::Secret);
            let Some([address, key]) = self.forms.ask(form).await? else { return Ok(Step::Leave) };
            if known.base_url.as_deref() != Some(address.trim()) {
                draft.profile.base_url = Some(address.trim().into());
                // What was meant for one server would be a leak at another.
                if origin(&draft.profile) != origin(&known) {
                    (draft.key, draft.profile.headers) = (None, None);
                    (draft.profile.key_command, draft.profile.key_env) = (None, None);
                }
            }
            if draft.preset.is_none() && !self.ask_protocol(&mut draft.profile).await? {
                return Ok(Step::Access);
            }
            key
        };
        if !key.trim().is_empty() {
            (draft.key, draft.profile.key_env) = (Some(key.trim().into()), None);
            draft.profile.key_command = None;
        }
        let route = self.route(draft)?;
        Ok(if route.lacks_key() { Step::Access } else { Step::Model })
    }

    async fn ask_protocol(&self, profile: &mut Profile) -> Result<bool, Error> {
        let mut choices = [
            Choice::new("chat", "OpenAI chat completions").described("Most servers"),
            Choice::new("responses", "OpenAI Responses"),
            Choice::new("messages", "Anthropic Messages"),
        ];
        choices.sort_by_key(|choice| choice.value.parse().ok() != profile.protocol);
        let picked = self.forms.choose(Form::new("Which API does it speak?", ""), choices).await?;
        let Some(protocol) = picked else { return Ok(false) };
        profile.protocol = protocol.parse().ok();
        Ok(true)
    }

    /// The catalogue's models need no request, so a hosted vendor is not asked.
    async fn ask_model(&self, draft: &mut Draft) -> Result<Step, Trouble> {
        let route = self.route(draft)?;
        let listed = catalogue(&draft.profile)?;
        let (mut offers, problem) = match listed.is_empty() {
            true => match route.models().await {
                Ok(offers) => (offers, String::new()),
                // It answered, so it may only lack a list.
                Err(failure) if failure.status == Some(404) => (Vec::new(), failure.message),
                Err(failure) => return Err(failure.into()),
            },
            false => (listed.clone(), String::new()),
        };
        let usual = complete(draft.profile.clone())?.model;
        offers.sort_by_key(|offer| Some(&offer.id) != usual.as_ref());
        let choices = offers.iter().map(model_choice).collect();
        let form = Form::new("Which model?", problem)
            .field("Pick one, or type any id", FieldKind::Choice { choices, allow_custom: true });
        let Some([id]) = self.forms.ask(form).await? else { return Ok(Step::Access) };

        let offer = offers.into_iter().find(|offer| offer.id == id && listed.is_empty());
        let ModelOffer { context_tokens, max_output_tokens, images, price, .. } =
            offer.unwrap_or_default();
        let facts =
            Profile { context_tokens, max_output_tokens, images, price, ..Profile::default() };
        draft.profile = draft.profile.clone().with_model(id.trim()).or(facts);
        Ok(if id.trim().is_empty() { Step::Model } else { Step::Trial })
    }

    async fn try_out(&self, draft: &mut Draft) -> Result<Step, Trouble> {
        let route = self.route(draft)?;
        let model = draft.profile.model.as_deref().unwrap_or_default();
        let waiting = Form::new(format!("Trying {model}…"), "");
        let trial = tokio::select! {
            trial = try_model(&route) => trial?,
            skipped = self.forms.choose(waiting, [Choice::new("skip", "Skip the test")]) => {
                return Ok(skipped?.map_or(Step::Model, |_| Step::Save));
            }
        };
        let tools =
            if trial.calls_tools { "" } else { ", but did not call the tool that it was asked to" };
        draft.report =
            Some(format!("{model} answered{tools}. Its profile is named {}.", draft.name));
        Ok(Step::Save)
    }

    async fn recover(&self, failed: Step, problem: String) -> Result<Step, Error> {
        let mut choices = vec![Choice::new("access", "Change the key or the address")];
        if !matches!(failed, Step::Access) {
            choices.push(Choice::new("again", "Try again"));
        }
        if matches!(failed, Step::Trial) {
            choices.push(Choice::new("model", "Pick another model"));
            choices.push(Choice::new("save", "Save it all the same"));
        }
        let picked = self.forms.choose(Form::new("That did not work", problem), choices).await?;
        Ok(match picked.as_deref() {
            Some("access") => Step::Access,
            Some("again") => failed,
            Some("model") => Step::Model,
            Some(_) => Step::Save,
            None => Step::Leave,
        })
    }

    fn route(&self, Draft { name, profile, key, .. }: &Draft) -> Result<Route, ProfileError> {
        let typed = key.clone().map(Key::Saved);
        Ok(Route::new(profile.clone(), typed.or(self.book.key(name, profile)?), Source::Form)?)
    }

    fn free_name(&self, id: &str) -> Result<String, Error> {
        let taken: Vec<_> = self.book.list()?.into_iter().map(|info| info.name).collect();
        let numbered = (2..).map(|number| format!("{id}-{number}"));
        Ok([id.into()]
            .into_iter()
            .chain(numbered)
            .find(|name| !taken.contains(name))
            .unwrap_or_default())
    }
}

/// Those whose key is at hand come first, and clouds last. No server is contacted until it is picked.
fn providers() -> Vec<Choice> {
    let mut presets = presets();
    // A login needs a browser, so it is `clat model login` that makes its profile.
    presets.retain(|preset| !preset.has_login);
    presets.sort_by_key(|preset| !has_key_at_hand(preset));
    let choice = |preset: &PresetInfo| {
        let variable = preset.key_env.as_deref().unwrap_or_default();
        Choice::new(&preset.id, &preset.name).described(match () {
            () if has_key_at_hand(preset) => format!("Uses your {variable}"),
            () if preset.needs_key => "Hosted".into(),
            () => "Local, on this machine".into(),
        })
    };
    let custom = Choice::new(CUSTOM, "Another server").described("OpenAI- or Anthropic-compatible");
    let (clouds, others): (Vec<_>, Vec<_>) = presets.iter().partition(|it| it.needs_address);
    others.into_iter().map(choice).chain([custom]).chain(clouds.into_iter().map(choice)).collect()
}

fn has_key_at_hand(preset: &PresetInfo) -> bool {
    preset.needs_key
        && !preset.needs_address
        && preset.key_env.as_deref().and_then(key_in_variable).is_some()
}

fn model_choice(offer: &ModelOffer) -> Choice {
    let window = offer.context_tokens.map(|tokens| format!("{} tokens", grouped(tokens)));
    let price =
        offer.price.as_ref().map(|price| format!("${} in, ${} out", price.input, price.output));
    Choice::new(&offer.id, &offer.id)
        .described(window.into_iter().chain(price).collect::<Vec<_>>().join(" · "))
}
