//! Reads the many shapes in which servers report an error, and tells which would
//! pass by themselves, which a different request would mend, and which last.

use clat_protocol::{Failure, FailureCode};
use serde_json::Value;

const MAX_MESSAGE_BYTES: usize = 1000;

/// Words in an error's code or type. The first that occurs decides.
const KINDS: &[(&str, FailureCode)] = &[
    ("insufficient_quota", FailureCode::Quota),
    ("balance", FailureCode::Quota),
    ("billing", FailureCode::Quota),
    ("rate_limit", FailureCode::RateLimit),
    ("overload", FailureCode::Server),
    ("auth", FailureCode::Auth),
    ("api_key", FailureCode::Auth),
    ("permission", FailureCode::Auth),
    ("invalid", FailureCode::InvalidRequest),
    ("badrequest", FailureCode::InvalidRequest),
    ("bad_request", FailureCode::InvalidRequest),
    ("context_", FailureCode::InvalidRequest),
    ("content_", FailureCode::InvalidRequest),
    ("not_found", FailureCode::InvalidRequest),
];

/// Few servers have a code for a request that is too long, and some call it a server error.
const OVERFLOW_WORDS: &[&str] = &[
    "context length",
    "context size",
    "context window",
    "context limit",
    "contextwindow",
    "input is too long",
    "input length",
    "input token count",
    "max seq len",
    "maximum model length",
    "model token limit",
    "prompt exceeds",
    "prompt is too long",
    "prompt length",
    "prompt too long",
    "reduce the length",
    "request too large",
    "too many tokens",
];
/// The window's size is the first number soon after one of these.
const BEFORE_LIMIT: &[&str] = &[
    "n ctx",
    "context length is",
    "context length of",
    "context length (",
    "context size (",
    "context size is",
    "context window of",
    "model length of",
    "prompt length is",
    "tokens allowed",
    "token limit:",
    "should be [1,",
    "> ",
];
const IMAGE_WORDS: &[&str] = &["image", " vision", "multimodal", "multi modal", "must be a string"];
const REPLAY_WORDS: &[&str] = &["signature", "encrypted content", "redacted thinking"];

/// An HTTP error status with its body.
pub(crate) fn from_response(status: u16, body: &str) -> Failure {
    let json = serde_json::from_str(body).unwrap_or_else(|_| Value::from(body));
    failure(Some(status), &json)
}

/// An error that came inside a successful response.
pub(crate) fn from_stream(error: &Value) -> Failure {
    failure(None, error)
}

fn failure(http_status: Option<u16>, body: &Value) -> Failure {
    let body = body.get(0).unwrap_or(body);
    let error = body.get("error").filter(|error| !error.is_null()).unwrap_or(body);
    let stated_status = ["code", "status", "status_code"].iter().find_map(|key| {
        let number = error[key].as_u64().or_else(|| error[key].as_str()?.parse().ok())?;
        u16::try_from(number).ok().filter(|status| (400..600).contains(status))
    });
    let status = http_status.or(stated_status);
    let labels = format!("{} {}", error["code"], error["type"]).to_lowercase();
    let kind = KINDS.iter().find(|(word, _)| labels.contains(word)).map(|(_, kind)| *kind);
    let code = match (status, kind) {
        (Some(402), _) | (_, Some(FailureCode::Quota)) => FailureCode::Quota,
        (Some(401 | 403), _) => FailureCode::Auth,
        (Some(408), _) => FailureCode::Timeout,
        (Some(429), _) => FailureCode::RateLimit,
        (Some(409 | 500 | 502..), _) | (None, None) => FailureCode::Server,
        (Some(_), _) => FailureCode::InvalidRequest,
        (None, Some(kind)) => kind,
    };

    // Gateways nest the first server's error, so all of the text counts.
    let text = error.to_string().to_lowercase().replace(['_', '-'], " ");
    // A gateway's own page, or its word that it is unavailable, says nothing of the request.
    let is_page = error.as_str().is_some_and(|text| text.trim_start().starts_with('<'));
    let has = |words: &[&str]| {
        !is_page && status <= Some(500) && words.iter().any(|word| text.contains(word))
    };
    let code = match code {
        FailureCode::InvalidRequest | FailureCode::Server if has(&["rate limit", "per min"]) => {
            FailureCode::RateLimit
        }
        FailureCode::InvalidRequest | FailureCode::Server if has(OVERFLOW_WORDS) => {
            FailureCode::Overflow
        }
        FailureCode::InvalidRequest | FailureCode::Server if has(IMAGE_WORDS) => {
            FailureCode::ImageRefused
        }
        FailureCode::InvalidRequest if status == Some(413) => FailureCode::Overflow,
        FailureCode::InvalidRequest if has(REPLAY_WORDS) => FailureCode::ReplayRefused,
        code => code,
    };
    let context_tokens = stated_limit(&text).filter(|_| code == FailureCode::Overflow);

    let said = [&error["message"], &error["msg"], &error["detail"], error]
        .into_iter()
        .find_map(Value::as_str);
    let said = said.map_or_else(|| error.to_string(), Into::into);
    let said = if is_page { page_title(&said) } else { &said };
    let said = said.split_whitespace().collect::<Vec<_>>().join(" ");
    let said = said[..said.floor_char_boundary(MAX_MESSAGE_BYTES)].trim_end_matches('.');
    let what = match http_status {
        Some(status) => format!("The model server answered HTTP {status}"),
        None => "The model server reported an error".into(),
    };
    let separator = if said.is_empty() { "" } else { ": " };
    Failure { status, context_tokens, ..Failure::new(code, format!("{what}{separator}{said}.")) }
}

fn page_title(html: &str) -> &str {
    let title = html.split_once("<title>").and_then(|(_, rest)| rest.split('<').next());
    title.unwrap_or("a web page")
}

/// A request with no image cannot have had one refused.
pub(crate) fn without_images(failure: Failure) -> Failure {
    match (failure.code, failure.status) {
        (FailureCode::ImageRefused, None | Some(500..)) => {
            Failure { code: FailureCode::Server, ..failure }
        }
        (FailureCode::ImageRefused, _) => Failure { code: FailureCode::InvalidRequest, ..failure },
        _ => failure,
    }
}

fn stated_limit(text: &str) -> Option<u64> {
    BEFORE_LIMIT.iter().find_map(|words| {
        let rest = text.split_once(words)?.1;
        let start = rest.find(|first: char| first.is_ascii_digit()).filter(|&start| start < 8)?;
        let number = rest[start..].chars().take_while(|each| each.is_ascii_digit() || *each == ',');
        let digits: String = number.filter(char::is_ascii_digit).collect();
        digits.parse().ok().filter(|tokens| (256..100_000_000).contains(tokens))
    })
}
