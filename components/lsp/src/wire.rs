//! JSON-RPC in the protocol's frames, and its way of naming files.

use clat_plugin::{Error, Result, clock, files, programs};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::Value;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub(crate) fn send(server: u32, mut message: Value) -> Result<()> {
    message["jsonrpc"] = "2.0".into();
    let body = message.to_string();
    programs::send(server, format!("Content-Length: {}\r\n\r\n{body}", body.len()).as_bytes())
}

/// The whole messages that have come, which are none only once the deadline has passed.
/// Half a message stays with the host, for a later instance.
pub(crate) fn receive(server: u32, deadline_ms: u64) -> Result<Vec<Value>> {
    let mut known = 0;
    loop {
        let wait = deadline_ms.saturating_sub(clock::now_ms());
        let bytes = programs::peek(server, known, wait as u32)?;
        let (mut messages, mut rest) = (Vec::new(), &bytes[..]);
        while let Some((body, after)) = frame(rest)? {
            messages.extend(serde_json::from_slice(body));
            rest = after;
        }
        programs::consume(server, (bytes.len() - rest.len()) as u32);
        if !messages.is_empty() || wait == 0 {
            return Ok(messages);
        }
        known = rest.len() as u32;
    }
}

fn frame(bytes: &[u8]) -> Result<Option<(&[u8], &[u8])>> {
    let Some(end) = bytes.windows(4).position(|four| four == b"\r\n\r\n") else { return Ok(None) };
    let header = String::from_utf8_lossy(&bytes[..end]).to_lowercase();
    let length = header
        .split_once("content-length:")
        .and_then(|(_, rest)| rest.lines().next()?.trim().parse().ok());
    let length = length.ok_or_else(|| {
        Error::Failed("what it prints is not the language server protocol".into())
    })?;
    Ok(bytes[end + 4..].split_at_checked(length))
}

/// `path` is as `files` shows it.
pub(crate) fn uri(path: &str) -> String {
    let absolute =
        if path.starts_with('/') { path.into() } else { format!("{}/{path}", files::project()) };
    format!("file://{}", utf8_percent_encode(&absolute, ESCAPED))
}

pub(crate) fn path(uri: &Value) -> String {
    let uri = uri.as_str().unwrap_or_default();
    let absolute =
        percent_decode_str(uri.strip_prefix("file://").unwrap_or(uri)).decode_utf8_lossy();
    absolute.strip_prefix(&(files::project() + "/")).unwrap_or(&absolute).into()
}

/// The line and character at which a range starts, both from 1.
pub(crate) fn start(range: &Value) -> (u64, u64) {
    let from_one = |key: &str| range["start"][key].as_u64().unwrap_or(0) + 1;
    (from_one("line"), from_one("character"))
}
