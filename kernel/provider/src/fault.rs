//! Reads the many shapes in which servers report an error, and tells the
//! passing ones from the lasting.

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

    let said = [&error["message"], &error["msg"], &error["detail"], error]
        .into_iter()
        .find_map(Value::as_str);
    let said = said.map_or_else(|| error.to_string(), Into::into);
    let said = said.split_whitespace().collect::<Vec<_>>().join(" ");
    let said = said[..said.floor_char_boundary(MAX_MESSAGE_BYTES)].trim_end_matches('.');
    let what = match http_status {
        Some(status) => format!("The model server answered HTTP {status}"),
        None => "The model server reported an error".into(),
    };
    let remedy = match (code, http_status) {
        (FailureCode::Auth, _) => " Check CLAT_API_KEY.",
        (_, Some(300..400 | 404 | 405)) => " Check CLAT_BASE_URL and CLAT_MODEL.",
        _ => "",
    };
    let separator = if said.is_empty() { "" } else { ": " };
    Failure { status, ..Failure::new(code, format!("{what}{separator}{said}.{remedy}")) }
}
