//! Recognises credentials in names, in values and in files of settings.
//!
//! Settings come as INI, TOML, YAML, JSON, XML and shell, and a copy has to keep every other
//! byte. So they are read as lines in which a name is followed by its value.

use std::ops::Range;

/// A name with one of these words holds a credential.
const WORDS: &[&str] = &[
    "AUTH",
    "AUTHORIZATION",
    "BEARER",
    "COOKIE",
    "CREDENTIAL",
    "CREDENTIALS",
    "CREDS",
    "DSN",
    "JWT",
    "KEY",
    "MNEMONIC",
    "PASS",
    "PAT",
    "PW",
    "PWD",
    "SECRETS",
    "WEBHOOK",
];
/// And so does one with a word that ends in one of these, such as `PGPASSWORD`.
const WORD_ENDINGS: &[&str] = &[
    "ACCESSKEY",
    "APIKEY",
    "AUTHKEY",
    "PASS",
    "PASSPHRASE",
    "PASSWD",
    "PASSWORD",
    "PRIVATEKEY",
    "SECRET",
    "SECRETKEY",
    "TOKEN",
];
const NO_PASSWORDS: &[&str] = &["ASKPASS", "BYPASS", "COMPASS", "OVERPASS", "SUBPASS"];
/// Beside one of these a key is a credential. Otherwise it may as well be a cache's or a map's.
const KEY_KINDS: &[&str] = &["ACCESS", "API", "APP", "ENCRYPTION", "LICENSE", "MASTER", "PRIVATE"];
/// A name is no credential's if it ends in one of these: then it says where the credential is, or how it is used.
const DESCRIPTIONS: &[&str] = &[
    "ALGORITHM",
    "ALGORITHMS",
    "COMMAND",
    "DIR",
    "DOMAIN",
    "ENDPOINT",
    "ENV",
    "FILE",
    "HELPER",
    "HOST",
    "LIMIT",
    "METHOD",
    "MODE",
    "NAME",
    "PATH",
    "PORT",
    "PROVIDER",
    "SERVER",
    "STORE",
    "TIMEOUT",
    "TTL",
    "TYPE",
    "URI",
    "URL",
    "USER",
    "USERNAME",
];
/// How the keys of well-known services start.
const TOKEN_STARTS: &[&str] = &[
    "AIza",
    "AKIA",
    "ASIA",
    "eyJ",
    "gho_",
    "ghp_",
    "ghs_",
    "ghu_",
    "github_pat_",
    "glpat-",
    "hf_",
    "npm_",
    "pypi-",
    "sk-",
    "rk_live_",
    "sk_live_",
    "sk_test_",
    "whsec_",
    "xoxb-",
    "xoxp-",
];
const MIN_TOKEN_BYTES: usize = 20;

pub(crate) struct Credential<'a> {
    /// The setting that holds it.
    pub(crate) name: &'a str,
    pub(crate) value: &'a str,
    /// What a copy of its line leaves out. None for the whole line.
    removal: Option<Range<usize>>,
}

pub(crate) fn is_credential_name(name: &str) -> bool {
    let words = words(name);
    let has = |word: &str| words.iter().any(|each| each == word);
    let describes = words.last().is_some_and(|last| DESCRIPTIONS.contains(&last.as_str()));
    // A webhook's address is its password.
    has_credential_word(name) && !has("PUBLIC") && (!describes || has("WEBHOOK"))
}

/// For a setting that is to be copied elsewhere, so a doubt counts as a yes.
pub fn may_be_credential(name: &str, value: &str) -> bool {
    is_literal(value)
        && (is_credential_name(name) || is_random(value) || in_text(value).next().is_some())
}

pub(crate) fn has_credential_word(name: &str) -> bool {
    words(name).iter().any(|word| is_credential_word(word))
}

/// So `DB_PASSWORD`, but not `AUTH_STRATEGY`, whose value may well be an ordinary word.
pub(crate) fn ends_in_credential_word(name: &str) -> bool {
    words(name).last().is_some_and(|word| is_credential_word(word))
}

fn is_credential_word(word: &str) -> bool {
    let ends_in = |endings: &[&str]| endings.iter().any(|ending| word.ends_with(ending));
    WORDS.contains(&word) || (ends_in(WORD_ENDINGS) && !ends_in(NO_PASSWORDS))
}

/// Whether a setting in a file holds a credential. A mere key, such as `projectKey`, has to look like one.
pub(crate) fn is_credential_setting(name: &str, value: &str) -> bool {
    let is_telling = |word: &String| {
        KEY_KINDS.contains(&word.as_str()) || (word != "KEY" && is_credential_word(word))
    };
    // Git's signing key is named by its id or its file.
    is_credential_name(name)
        && !name.eq_ignore_ascii_case("signingkey")
        && (words(name).iter().any(is_telling) || is_random(value))
}

/// Whether it looks made by a machine, and not like a name, an address or a version.
pub(crate) fn is_random(value: &str) -> bool {
    let is_long_and_mixed = |part: &str| {
        part.len() >= 12
            && part.contains(|c: char| c.is_ascii_digit())
            && part.contains(|c: char| c.is_ascii_alphabetic())
    };
    !value.contains([' ', ':', '@']) && value.split(['-', '_', '.', '/']).any(is_long_and_mixed)
}

pub(crate) fn is_switch(value: &str) -> bool {
    const SWITCHES: [&str; 9] = ["", "0", "1", "true", "false", "yes", "no", "none", "null"];
    SWITCHES.iter().any(|switch| value.eq_ignore_ascii_case(switch))
}

/// Whether it is a key by its looks alone.
pub(crate) fn is_token(value: &str) -> bool {
    let is_part = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let is_one_word = value.len() >= MIN_TOKEN_BYTES && value.chars().all(is_part);
    (is_one_word && TOKEN_STARTS.iter().any(|start| value.starts_with(start)))
        || value.contains("PRIVATE KEY-----")
}

/// Whether it could be the value of a credential, and not a switch or the name of a variable.
pub(crate) fn is_literal(value: &str) -> bool {
    let is_variable = |name: &str| {
        name.starts_with(['{', '('])
            || name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
    };
    !is_switch(value)
        && !value.strip_prefix('$').is_some_and(is_variable)
        && !value.starts_with(['{', '['])
}

pub(crate) fn in_text(text: &str) -> impl Iterator<Item = Credential<'_>> {
    text.lines().flat_map(in_line)
}

pub(crate) fn in_line(line: &str) -> Vec<Credential<'_>> {
    let mut found = in_urls(line);
    let separators = line.match_indices(['=', ':', '>', ' ', '\t']);
    for (at, _) in separators {
        found.extend(setting_at(line, at));
    }
    let is_part = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    for value in line.split(|c| !is_part(c)).filter(|word| is_token(word)) {
        if found.iter().all(|known| !known.value.contains(value)) {
            found.push(Credential { name: "token", value, removal: Some(range_of(value, line)) });
        }
    }
    found
}

/// The same text less its credentials.
pub fn without_credentials(text: &str) -> String {
    let mut kept = String::new();
    for line in text.split_inclusive('\n') {
        let found = in_line(line.trim_end());
        let removals: Option<Vec<_>> = found.into_iter().map(|each| each.removal).collect();
        let Some(removals) = removals else { continue };
        let is_kept = |at: &usize| removals.iter().all(|removal| !removal.contains(at));
        kept.extend(line.char_indices().filter(|(at, _)| is_kept(at)).map(|(_, c)| c));
    }
    kept
}

/// The passwords of the URLs in a line, and the tokens that stand in a user's place.
fn in_urls(line: &str) -> Vec<Credential<'_>> {
    let credential = |(at, separator): (usize, &str)| {
        let start = at + separator.len();
        let rest = line[start..].split(|c: char| c.is_whitespace() || "\"'".contains(c)).next()?;
        let authority = rest.split('/').next()?;
        // What follows a colon and is no port is the start of a password that has a slash in it.
        let is_cut = !authority.contains(['@', '[', '$', '{'])
            && authority.split_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err());
        let (user, _) = if is_cut { rest.split_once('@') } else { authority.rsplit_once('@') }?;
        let value = match user.split_once(':') {
            // A token can stand first, with a fixed word or nothing after it.
            Some((token, "" | "x-oauth-basic")) => token,
            Some((_, password)) => password,
            None if user.len() >= MIN_TOKEN_BYTES => user,
            None => return None,
        };
        let removal = Some(start..start + user.len() + 1);
        is_literal(value).then_some(Credential { name: "password", value, removal })
    };
    line.match_indices("://").filter_map(credential).collect()
}

/// The credential whose name ends before the separator at `at`.
fn setting_at(line: &str, at: usize) -> Option<Credential<'_>> {
    let (before, separator) = (line[..at].trim_end(), line.as_bytes()[at]);
    let is_name_quoted = before.ends_with(['"', '\'']);
    let before = before.trim_end_matches(['"', '\'']);
    let is_part = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
    let lead = before.trim_end_matches(is_part);
    let name = &before[lead.len()..];
    let mut rest = line[at + 1..].trim_start();
    let is_bare = lead.trim_matches(|c: char| c.is_whitespace() || "#;".contains(c)).is_empty();
    match separator {
        b'>' if !lead.ends_with('<') => return None,
        // As in NuGet's `<add key="ClearTextPassword" value="…" />`.
        b' ' if is_name_quoted && rest.starts_with("value=") => rest = &rest["value=".len()..],
        b'=' if name == "key" && lead.contains('<') => return None,
        // As in `.netrc` and `.yarnrc`. Prose is not a setting.
        b' ' | b'\t' if rest.starts_with(['=', ':']) => return None,
        b' ' | b'\t' if name == "password" && (is_bare || lead.contains("login ")) => {}
        b' ' | b'\t' if !(rest.starts_with('"') && (is_bare || is_name_quoted)) => return None,
        // A host and its port, or a path, is no setting.
        b':' if !is_bare && !is_name_quoted && !line[at + 1..].starts_with(' ') => return None,
        b':' if !is_bare && !is_name_quoted && value_in(rest).chars().all(char::is_alphabetic) => {
            return None;
        }
        _ => {}
    }
    let value = value_in(rest);
    if !is_credential_setting(name, value) {
        return None;
    }
    let is_structured = lead.contains(['{', '<']) || (is_name_quoted && separator == b':');
    let is_one_of_many = lead.contains(['"', '\'']) && !is_name_quoted;
    let removal = (is_structured || is_one_of_many).then(|| range_of(value, line));
    is_literal(value).then_some(Credential { name, value, removal })
}

/// The value at the start of `rest`, without its quotes or an HTTP scheme such as `Bearer`.
fn value_in(rest: &str) -> &str {
    fn without_scheme(text: &str) -> &str {
        let is_scheme = |word: &str| {
            ["basic", "bearer", "token"].iter().any(|scheme| word.eq_ignore_ascii_case(scheme))
        };
        text.split_once(' ').filter(|(word, _)| is_scheme(word)).map_or(text, |(_, value)| value)
    }
    let value = match rest.chars().next() {
        Some(quote @ ('"' | '\'')) => without_scheme(&rest[1..]).split(quote).next(),
        _ => without_scheme(rest).split(|c: char| c.is_whitespace() || "<\"".contains(c)).next(),
    };
    value.unwrap_or(rest).trim_end_matches([',', ';'])
}

/// `part` is a slice of `whole`.
fn range_of(part: &str, whole: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}

/// In upper case, split at punctuation, at digits and where camel case starts a word.
fn words(name: &str) -> Vec<String> {
    let (mut spaced, mut after_lower_case) = (String::new(), false);
    for character in name.chars() {
        if after_lower_case && character.is_ascii_uppercase() {
            spaced.push(' ');
        }
        after_lower_case = character.is_ascii_lowercase();
        let is_letter = character.is_ascii_alphabetic();
        spaced.push(if is_letter { character.to_ascii_uppercase() } else { ' ' });
    }
    spaced.split_whitespace().map(Into::into).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_judged_by_their_words() {
        let credentials = "GITHUB_TOKEN AWS_SECRET_ACCESS_KEY AWS_ACCESS_KEY_ID PGPASSWORD MYSQL_PWD \
            _authToken npmAuthToken OPENAI_API_KEY_2 DBPASS SLACK_WEBHOOK_URL client-secret";
        for name in credentials.split(' ').filter(|name| !name.is_empty()) {
            assert!(is_credential_name(name), "{name}");
        }
        let others = "GIT_AUTHOR_NAME TOKENIZERS_PARALLELISM MAX_TOKENS PASSWORD_STORE_DIR KEYMAP \
            publicKey GIT_ASKPASS auth-type credential-provider AUTH_URL key_env";
        for name in others.split(' ') {
            assert!(!is_credential_name(name), "{name}");
        }
    }

    #[test]
    fn a_copy_keeps_all_but_the_credentials() {
        let cases = [
            ("save-exact=true\n//r.example/:_authToken=s3cret\n", "save-exact=true\n"),
            ("\u{feff}a = 1\r\n_auth = \"s3cret\"\r\nb=2", "\u{feff}a = 1\r\nb=2"),
            ("# _authToken=s3cret\n", ""),
            ("url = https://me:s3cret@r.example/x\n", "url = https://r.example/x\n"),
            ("url = pg://me:s3cret@db/a@b\n", "url = pg://db/a@b\n"),
            ("[url \"https://x:s3cret@h/\"]\n", "[url \"https://h/\"]\n"),
            ("\textraheader = AUTHORIZATION: basic s3cret\n", ""),
            ("h:\n  oauth_token: s3cret\n  user: me\n", "h:\n  user: me\n"),
            ("  \"API_KEY\": \"s3cret\",\n", "  \"API_KEY\": \"\",\n"),
            ("{\"auth\":\"s3cret\",\"a\":\"b\"}", "{\"auth\":\"\",\"a\":\"b\"}"),
            ("<id>x</id><password>s3cret</password>", "<id>x</id><password></password>"),
            ("<add key=\"Password\" value=\"s3cret\" />", "<add key=\"Password\" value=\"\" />"),
            ("\"//r.example/:_authToken\" \"s3cret\"\n", ""),
            ("export DEPLOY_TOKEN='s3cret'\nuse flake\n", "use flake\n"),
            ("machine h login me password s3cret\n", ""),
        ];
        for (text, kept) in cases {
            assert_eq!(without_credentials(text), kept);
            assert!(in_text(text).any(|found| found.value == "s3cret"), "{text}");
        }
    }

    #[test]
    fn harmless_settings_are_not_taken_for_credentials() {
        let text = "always-auth=true\n//r.example/:_authToken=${NPM_TOKEN}\n[credential]\n\
            [credential \"https://h\"]\nhelper = store\nsigningKey = ABCD1234\n\
            url = ssh://git@h:22/x\nproxy = http://auth:8080\n# The password is not here\n\
            <add key=\"nuget.org\" value=\"https://h\" />\n\"auth\": {\nname = Zoë\n\
            sonar.projectKey=my-app-2\nsigning.keyId=24875D73\nr=https://h:8080/@scope/x\n";
        assert_eq!(without_credentials(text), text);
    }
}
