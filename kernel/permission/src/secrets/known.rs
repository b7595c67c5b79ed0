//! The values of the secrets that CLAT has come across, and the masks made of them.
//!
//! A value stays known once its file has changed, as a command may have read it before that.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use super::credentials::{self, is_literal, is_random, is_switch};
use super::mask::{MASK_START, Masks};
use super::{TEMPLATE_ENDINGS, is_dotenv_path};
use crate::disk::{Stamp, read_small};

const MAX_SECRET_BYTES: usize = 8 << 10;
const MAX_NAME_CHARS: usize = 64;
/// Local services are often set up with these, which also stand all over a project's code.
const COMMON: &[&str] = &[
    "development",
    "lm-studio",
    "localhost",
    "minioadmin",
    "not-needed",
    "production",
    "x-oauth-basic",
];

#[derive(Default)]
pub(crate) struct KnownSecrets(Mutex<State>);

#[derive(Default)]
struct State {
    replacements: BTreeMap<String, String>,
    /// The files that have been read, as they were then.
    files: HashMap<OsString, Stamp>,
    /// None once there is a secret that it lacks.
    masks: Option<Arc<Masks>>,
}

/// How much of a file is secret.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Extent {
    Whole,
    Credentials,
}

impl KnownSecrets {
    pub(crate) fn masks(&self) -> Arc<Masks> {
        let State { replacements, masks, .. } = &mut *self.0.lock();
        Arc::clone(masks.get_or_insert_with(|| Masks::new(replacements.clone()).into()))
    }

    pub(crate) fn learn(&self, name: &str, value: &str) {
        if is_masked_alone(name, value) {
            self.0.lock().add(value.into(), mask(name));
        }
    }

    /// Reads the file unless it is as it was the last time.
    pub(crate) fn learn_file(&self, path: &Path, extent: Extent) {
        let Some(stamp) = Stamp::of(path) else { return };
        let mut state = self.0.lock();
        if state.files.get(path.as_os_str()) == Some(&stamp) {
            return;
        } else if stamp.is_settled() {
            state.files.insert(path.into(), stamp);
        }
        let templates: String = (TEMPLATE_ENDINGS.iter().filter(|_| is_dotenv_path(path)))
            .map(|ending| read_small(&path.with_file_name(format!(".env{ending}"))))
            .collect();
        let file_name = path.file_name().unwrap_or_default().to_string_lossy();
        for (secret, replacement) in secrets_in(&read_small(path), &file_name, extent) {
            // What was copied from a template is no secret.
            if !templates.contains(&secret) {
                state.add(secret, replacement);
            }
        }
    }
}

impl State {
    fn add(&mut self, secret: String, replacement: String) {
        // Events and journals are searched as JSON, in which a call's arguments are JSON again.
        let escape = |text: &str| {
            let quoted = serde_json::Value::from(text).to_string();
            quoted[1..quoted.len() - 1].to_owned()
        };
        let once = escape(&secret);
        let twice = escape(&once);
        for spelling in [secret, once, twice] {
            if spelling.len() <= MAX_SECRET_BYTES && !self.replacements.contains_key(&spelling) {
                self.replacements.insert(spelling, replacement.clone());
                self.masks = None;
            }
        }
    }
}

/// Each with its replacement. A value that could stand anywhere is masked only beside its name.
fn secrets_in(text: &str, file_name: &str, extent: Extent) -> Vec<(String, String)> {
    let mut secrets = Vec::new();
    for line in text.trim_start_matches('\u{feff}').lines().map(str::trim) {
        let is_setting = extent == Extent::Whole && !line.starts_with(['#', '-', '[']);
        let plain = line.strip_prefix("export ").unwrap_or(line);
        let assignment = plain.trim_end_matches('=').split_once('=').filter(|_| is_setting);
        let mut is_whole_value_secret = false;
        match assignment {
            Some((name, _)) => {
                let (value, name) = (whole_value(&plain[name.len() + 1..]), name.trim());
                // In a secret file, a mere key with a digit is more likely a credential than a name.
                let has_digit = value.contains(|c: char| c.is_ascii_digit());
                is_whole_value_secret = credentials::is_credential_setting(name, value)
                    || (has_digit && credentials::is_credential_name(name));
                secrets.extend(masked_setting(plain, name, value, is_whole_value_secret));
            }
            None if is_setting && is_bare_secret(plain) => {
                secrets.push((plain.into(), mask(file_name)))
            }
            None => {}
        }
        for credential in credentials::in_line(line) {
            // Such a value may have a password in it, but its first word is no secret of its own.
            let is_fragment = is_whole_value_secret && credential.name != "password";
            if !is_fragment && is_masked_alone(credential.name, credential.value) {
                secrets.push((credential.value.into(), mask(credential.name)));
            }
        }
    }
    secrets
}

/// All that follows the `=` of a line, less its quotes and a comment.
fn whole_value(rest: &str) -> &str {
    let rest = rest.trim();
    let unquoted = || rest.split(" #").next().unwrap_or(rest).trim_end();
    match rest.chars().next() {
        Some(quote @ ('"' | '\'')) => {
            let mut ends = rest.match_indices(quote).skip(1).map(|(at, _)| at);
            &rest[1..ends.find(|&at| !rest[..at].ends_with('\\')).unwrap_or(rest.len())]
        }
        _ => unquoted(),
    }
}

/// A value that could be an ordinary word is masked only beside its name.
fn masked_setting(
    line: &str,
    name: &str,
    value: &str,
    is_credential: bool,
) -> Option<(String, String)> {
    let is_reference = value.starts_with("${") || is_switch(value);
    if is_reference || (!is_credential && !is_literal(value)) {
        return None;
    }
    if is_random(value) || (is_credential && is_masked_alone(name, value)) {
        return Some((value.into(), mask(name)));
    }
    let lead = &line[..line.rfind(value)?];
    let is_worth_it = is_distinctive(value) || (is_credential && value.len() >= 4);
    is_worth_it.then(|| (format!("{lead}{value}"), format!("{lead}{}", mask(name))))
}

/// A line that is a secret and nothing else, as each line of a private key is.
pub(super) fn is_bare_secret(line: &str) -> bool {
    let is_syntax = |c: char| c.is_whitespace() || "\"<{,".contains(c);
    is_distinctive(line)
        && !line.contains(is_syntax)
        && !line.trim_end_matches('=').contains('=')
        && !line.ends_with(':')
}

fn is_masked_alone(name: &str, value: &str) -> bool {
    let has_digit = value.contains(|c: char| c.is_ascii_digit());
    let is_word_or_number = !(has_digit && value.contains(char::is_alphabetic)) && value.len() < 16;
    is_distinctive(value) && (!is_word_or_number || credentials::ends_in_credential_word(name))
}

/// Whether it is unlikely to stand in a text for any other reason.
fn is_distinctive(value: &str) -> bool {
    let has = |kind: fn(&char) -> bool| value.chars().any(|c| kind(&c));
    let is_mixed = has(char::is_ascii_digit) && has(char::is_ascii_alphabetic);
    value.len() >= if is_mixed { 6 } else { 9 } && !COMMON.contains(&value)
}

fn mask(name: &str) -> String {
    let is_plain = |c: &char| c.is_ascii_alphanumeric() || "_-.".contains(*c);
    let name: String = name.chars().filter(is_plain).take(MAX_NAME_CHARS).collect();
    format!("{MASK_START}{name}]")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn masked(file: &str, extent: Extent, text: &str) -> String {
        Masks::new(secrets_in(file, "key", extent).into_iter().collect()).apply(text).into()
    }

    #[test]
    fn a_credential_is_masked_anywhere_and_a_plain_word_only_beside_its_name() {
        let file = "\u{feff}export API_KEY=\"abc123\"\r\nDB_PASSWORD=postgres\nPORT=3000\n\
            SALT=9f86d081884c7d65\nAPP=my-great-shop\nAUTH_STRATEGY=credentials\n";
        let cases = [
            ("Bearer abc123", "Bearer [masked: API_KEY]"),
            ("9f86d081884c7d65", "[masked: SALT]"),
            ("DB_PASSWORD=postgres", "DB_PASSWORD=[masked: DB_PASSWORD]"),
            ("fn credentials()", "fn credentials()"),
            ("APP=my-great-shop", "APP=[masked: APP]"),
            ("postgres for my-great-shop on PORT=3000", "postgres for my-great-shop on PORT=3000"),
        ];
        for (text, expected) in cases {
            assert_eq!(masked(file, Extent::Whole, text), expected);
        }
    }

    #[test]
    fn a_password_is_masked_whole_whatever_is_in_it() {
        for value in ["{Zk29xkQ1p", "ab12cd<3xyz", "correct horse battery", r#""pa ss#wo\"rd99""#] {
            let line = format!("DB_PASS={value}");
            let masked = masked(&format!("{line} # Why"), Extent::Whole, &line);
            assert_eq!(masked.replace('"', ""), "DB_PASS=[masked: DB_PASS]");
        }
    }

    #[test]
    fn a_key_that_is_a_name_is_not_masked_in_code() {
        let code = "const user_profile = 1;";
        assert_eq!(masked("CACHE_KEY=user_profile", Extent::Whole, code), code);
    }

    #[test]
    fn each_line_of_a_private_key_is_masked() {
        let file = "-----BEGIN KEY-----\nb3BlbnNzaC1r\nZXktdjEAAAA=\n-----END KEY-----\n";
        let expected = "-----BEGIN KEY-----\n[masked: key]\n[masked: key]\n-----END KEY-----\n";
        assert_eq!(masked(file, Extent::Whole, file), expected);
    }

    #[test]
    fn of_mixed_settings_only_the_credentials_are() {
        let file = "registry=https://r.example/npm\n_authToken=abc123\n";
        let expected = "registry=https://r.example/npm\n_authToken=[masked: _authToken]\n";
        assert_eq!(masked(file, Extent::Credentials, file), expected);
    }
}
