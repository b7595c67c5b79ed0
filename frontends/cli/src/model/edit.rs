//! Adding and changing a profile.

use std::io::{self, IsTerminal, Read};

use anyhow::{Context, Result, bail, ensure};
use clat_profiles::{ModelBook, ProfileError};
use clat_profiles::{catalogue, complete, has_login, origin, presets};
use clat_protocol::{ModelOffer, Profile};

use super::flags::Flags;

const MAX_KEY_BYTES: usize = 16 << 10;

pub(super) async fn add(book: &ModelBook, name: &str, flags: Flags) -> Result<()> {
    ModelBook::check_name(name)?;
    if book.list()?.iter().any(|profile| profile.name == name) {
        bail!(
            "there is a profile {name} already; change it with `clat model set`, or choose another name and give --preset"
        );
    }
    let (asks_key, mut profile) = (flags.asks_key()?, Profile::from(flags));
    let presets = presets();
    profile.preset = profile
        .preset
        .or(presets.iter().find(|preset| preset.id == name).map(|preset| preset.id.clone()));
    ensure!(
        profile.preset.is_some() || profile.base_url.is_some(),
        "{name} is no preset, so give --preset or --base-url; `clat model presets` lists the presets"
    );
    let lacks_key = book.draft(name, profile.clone(), None)?.lacks_key()
        && profile.key_env.is_none()
        && !has_login(&profile);
    let key = (asks_key || (lacks_key && io::stdin().is_terminal()))
        .then(|| ask_key(book, &profile))
        .transpose()?;

    let profile = with_server_facts(book, name, profile, key.as_deref()).await?;
    book.save(name, &profile, key.as_deref())?;
    let preset = complete(profile)?.preset;
    clat_exec::warn(Vec::from_iter(
        presets
            .into_iter()
            .find(|each| Some(&each.id) == preset.as_ref())
            .and_then(|each| each.note),
    ));
    report(book, name, "Added")
}

pub(super) async fn set(
    book: &ModelBook,
    name: &str,
    flags: Flags,
    unset: &[String],
) -> Result<()> {
    let (asks_key, changes, mut profile) =
        (flags.asks_key()?, Profile::from(flags), book.get(name)?);
    ensure!(
        asks_key || !unset.is_empty() || changes != Profile::default(),
        "give a flag to change; see `clat model set --help`"
    );
    for flag in unset.iter().filter(|flag| *flag != "key") {
        let field = if flag == "header" {
            "headers".into()
        } else {
            flag.trim_start_matches('-').replace('-', "_")
        };
        ensure!(
            profile.unset(&field),
            "there is no flag {flag:?} to unset; see `clat model set --help`"
        );
    }
    // What was set for one vendor or server would be wrong, or a leak, at another.
    if changes.preset.is_some() && changes.preset != profile.preset {
        profile = Profile::default();
    }
    let is_moving =
        changes.base_url.is_some() && origin(&changes) != origin(&complete(profile.clone())?);
    if profile.headers.take_if(|_| is_moving).is_some() {
        clat_exec::warn(vec!["The extra headers were for the old server, and are gone.".into()]);
    }
    if profile.key_command.take_if(|_| is_moving && changes.key_command.is_none()).is_some() {
        clat_exec::warn(vec!["The key command was for the old server, and is gone.".into()]);
    }
    if profile.key_env.take_if(|_| is_moving && changes.key_env.is_none()).is_some() {
        clat_exec::warn(vec!["The key's variable was for the old server, and is gone.".into()]);
    }
    // A key has one source.
    profile.key_env.take_if(|_| changes.key_command.is_some());
    profile.key_command.take_if(|_| asks_key || changes.key_env.is_some());
    let is_new_model = changes.model.is_some() && changes.model != profile.model;
    if let Some(model) = &changes.model {
        profile = profile.with_model(model);
    }
    let headers = profile.headers.iter().chain(&changes.headers).flatten();
    let headers = headers.map(|(name, value)| (name.clone(), value.clone())).collect();
    profile = changes.or(profile);
    profile.headers = profile.headers.and(Some(headers));
    profile.key_env.take_if(|_| asks_key);

    book.draft(name, profile.clone(), None)?;
    let key = asks_key.then(|| ask_key(book, &profile)).transpose()?;
    if is_new_model {
        profile = with_server_facts(book, name, profile, key.as_deref()).await?;
    }
    book.save(name, &profile, key.as_deref())?;
    if key.is_none() && unset.iter().any(|flag| flag == "key") {
        book.forget_keys(name)?;
    }
    report(book, name, "Changed")
}

/// Makes the profile too, if there is none of that name.
pub(super) async fn log_in(book: &ModelBook, name: &str) -> Result<()> {
    ModelBook::check_name(name)?;
    let preset = presets().into_iter().find(|preset| preset.has_login).map(|preset| preset.id);
    let profile = match book.get(name) {
        Err(ProfileError::UnknownProfile { .. }) => Profile { preset, ..Profile::default() },
        saved => saved?,
    };
    ensure!(has_login(&profile), "the profile {name} takes a key; give the login another name");
    let login = book.log_in(name, &profile).await?;
    crate::login::show(&login.url)?;
    if let Err(error) = login.open(&book.key_variables()?) {
        tracing::debug!(%error, "no browser was opened");
    }
    login.finish(crate::login::pasted()).await?;
    book.save(name, &profile, None)?;
    report(book, name, "Logged in to")
}

/// The server's models, with what the catalogue knows of them. If it cannot say, the catalogue's.
pub(super) async fn offers(book: &ModelBook, name: Option<&str>) -> Result<Vec<ModelOffer>> {
    let (route, known) = match name {
        Some(name) => {
            let preset = presets().into_iter().find(|preset| preset.id == name);
            let unsaved =
                preset.map(|preset| Profile { preset: Some(preset.id), ..Profile::default() });
            let profile = book.get(name).or_else(|error| unsaved.ok_or(error))?;
            (book.draft(name, profile.clone(), None)?, catalogue(&profile)?)
        }
        None => {
            // Listing needs no model, so any id stands in.
            let route = book.route(Some(" "), Profile::default())?;
            let preset = Some(clat_profiles::Model::info(&route).provider.clone());
            let known = catalogue(&Profile { preset, ..Profile::default() }).unwrap_or_default();
            (route, known)
        }
    };
    let asked = if route.lacks_key() {
        Err("There is no key to ask with.".into())
    } else {
        route.models().await.map_err(|failure| failure.message)
    };
    match asked {
        Ok(offers) => {
            let fuller = |offer: ModelOffer| {
                known.iter().find(|each| each.id == offer.id).cloned().unwrap_or(offer)
            };
            Ok(offers.into_iter().map(fuller).collect())
        }
        Err(problem) if known.is_empty() => bail!("{problem}"),
        Err(problem) => {
            clat_exec::warn(vec![format!("{problem} This list is CLAT's own.")]);
            Ok(known)
        }
    }
}

/// Asks the server about a model that the catalogue does not know, or for its only model.
async fn with_server_facts(
    book: &ModelBook,
    name: &str,
    profile: Profile,
    key: Option<&str>,
) -> Result<Profile> {
    let (known, route) = (complete(profile.clone())?, book.draft(name, profile.clone(), key)?);
    if known.model.is_some() && (known.context_tokens.is_some() || route.lacks_key()) {
        return Ok(profile);
    }
    let offer = match (known.model, route.models().await) {
        (Some(model), Ok(offers)) => offers.into_iter().find(|offer| offer.id == model),
        (Some(_), Err(failure)) => {
            clat_exec::warn(vec![format!("Could not ask about the model. {failure}")]);
            None
        }
        (None, Err(failure)) if failure.status == Some(404) => {
            bail!(
                "{failure} Most servers' addresses end in /v1. If this one is right, give --model."
            )
        }
        (None, Err(failure)) => {
            bail!("{failure} Or give --model, to save the profile without asking.")
        }
        (None, Ok(mut offers)) if offers.len() == 1 => offers.pop(),
        (None, Ok(offers)) if offers.is_empty() => {
            bail!("the server has no model; load one, or give --model")
        }
        (None, Ok(offers)) => bail!(
            "the server has several models; pick one with --model:\n\n{}",
            super::render::offers(&offers).trim_end()
        ),
    };
    let Some(ModelOffer { id, context_tokens, max_output_tokens, images, price }) = offer else {
        return Ok(profile);
    };
    Ok(profile.or(Profile {
        model: Some(id),
        context_tokens,
        max_output_tokens,
        images,
        price,
        ..Profile::default()
    }))
}

/// Never from an argument, which the shell's history and `ps` would show.
fn ask_key(book: &ModelBook, profile: &Profile) -> Result<String> {
    let sibling = book.sibling_key(profile)?.filter(|_| io::stdin().is_terminal());
    let typed = if io::stdin().is_terminal() {
        let hint = sibling
            .as_ref()
            .map(|(name, _)| format!(" (Enter for that of {name})"))
            .unwrap_or_default();
        let masked = rpassword::ConfigBuilder::new().password_feedback_mask('*').build();
        rpassword::prompt_password_with_config(format!("API key{hint}: "), masked)
    } else {
        io::read_to_string(io::stdin().take(MAX_KEY_BYTES as u64 + 1))
    };
    let typed = typed.context("cannot read the key")?;
    let key =
        Some(typed.trim_start_matches('\u{feff}').trim().to_owned()).filter(|key| !key.is_empty());
    let key =
        key.or(sibling.map(|(_, key)| key)).context("no key was given, so nothing was saved")?;
    ensure!(
        key.len() <= MAX_KEY_BYTES && !key.contains(char::is_whitespace),
        "that is no key: it has spaces or is over 16 KiB"
    );
    Ok(key)
}

fn report(book: &ModelBook, name: &str, verb: &str) -> Result<()> {
    let route = book.draft(name, book.get(name)?, None)?;
    let info = book.list()?.into_iter().find(|profile| profile.name == name);
    let next = match info {
        Some(info) if info.active => {
            "It is the active profile; try it with `clat model test`.".into()
        }
        _ => format!("Switch to it with `clat model use {name}`."),
    };
    crate::print(&format!("{verb} {name}: {route}.\n{next}\n"))?;
    let problem = book.route(Some(name), Profile::default()).err();
    clat_exec::warn(Vec::from_iter(problem.map(|error| format!("For now, {error}."))));
    Ok(())
}
