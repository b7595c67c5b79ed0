//! The JSON values in a response body, whether it is an event stream or not.
//!
//! Lines are framed as bytes and decoded afterwards, so a character may be split
//! across reads. An event ends where its JSON does, since servers differ on the
//! blank line, and some leave it off the last event.

use std::io;

use clat_protocol::{Failure, FailureCode};
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use reqwest::Response;
use serde::de::IgnoredAny;
use tokio_util::bytes::Bytes;
use tokio_util::codec::{AnyDelimiterCodec, AnyDelimiterCodecError, FramedRead};
use tokio_util::io::StreamReader;

use crate::http::Http;

/// Room for a 1 MiB file, escaped twice, in a single event.
const MAX_EVENT_BYTES: usize = 16 << 20;
const MAX_RESPONSE_BYTES: usize = 256 << 20;

type Body = StreamReader<BoxStream<'static, io::Result<Bytes>>, Bytes>;

pub(crate) enum Payload {
    Json(String),
    /// The data of an event that is named `error`.
    Error(String),
    Done,
}

pub(crate) struct Payloads {
    lines: FramedRead<Body, AnyDelimiterCodec>,
    received: usize,
    in_error_event: bool,
    /// The `data` lines of an event whose JSON is not complete yet.
    data: String,
    /// All that is no SSE field, until the first event: a body that is no stream.
    plain: Option<String>,
}

impl Payloads {
    pub(crate) fn new(response: Response) -> Self {
        let body = StreamReader::new(response.bytes_stream().map_err(io::Error::other).boxed());
        let codec = AnyDelimiterCodec::new_with_max_length(b"\r\n".into(), vec![], MAX_EVENT_BYTES);
        Self {
            lines: FramedRead::new(body, codec),
            received: 0,
            in_error_event: false,
            data: String::new(),
            plain: Some(String::new()),
        }
    }

    pub(crate) async fn next(&mut self, http: &Http) -> Result<Option<Payload>, Failure> {
        while let Some(line) = self.lines.next().await {
            let line = line.map_err(|error| read_failure(error, http))?;
            self.received += line.len() + 1;
            let held = self.data.len() + self.plain.as_ref().map_or(0, String::len);
            if self.received > MAX_RESPONSE_BYTES || held > MAX_EVENT_BYTES {
                return Err(too_large());
            }
            let line = String::from_utf8_lossy(&line);
            if let Some(payload) = self.take_line(line.trim_start_matches('\u{feff}'))? {
                return Ok(Some(payload));
            }
        }
        match self.plain.take().filter(|plain| !plain.trim().is_empty()) {
            Some(plain) if serde_json::from_str::<IgnoredAny>(&plain).is_ok() => {
                Ok(Some(Payload::Json(plain)))
            }
            Some(plain) if !plain.trim_start().starts_with('{') => Err(undecodable(&plain)),
            _ => Ok(None),
        }
    }

    /// Reads to the end, which lets the connection be used again.
    pub(crate) async fn drain(mut self) {
        while let Some(Ok(_)) = self.lines.next().await {}
    }

    fn take_line(&mut self, line: &str) -> Result<Option<Payload>, Failure> {
        let (field, value) = line.split_once(':').unwrap_or((line, ""));
        match (field, value.trim()) {
            ("data", "[DONE]") if self.data.is_empty() => return Ok(Some(Payload::Done)),
            ("data", "") | ("" | "id" | "retry", _) => {}
            ("data", data) => return self.take_data(data),
            ("event", name) => self.in_error_event = name == "error",
            // llama.cpp has used a field of its own.
            ("error", error) => return Ok(Some(Payload::Error(error.into()))),
            _ => self.plain.iter_mut().for_each(|plain| plain.extend([line, "\n"])),
        }
        Ok(None)
    }

    fn take_data(&mut self, data: &str) -> Result<Option<Payload>, Failure> {
        self.plain = None;
        let starts_event = self.data.is_empty();
        self.data.push_str(data);
        let payload = if self.in_error_event { Payload::Error } else { Payload::Json };
        match serde_json::from_str::<IgnoredAny>(&self.data) {
            Err(error) if error.is_eof() => Ok(None),
            _ if self.in_error_event => Ok(Some(payload(std::mem::take(&mut self.data)))),
            // A word such as `ping` keeps the connection alive.
            _ if starts_event && !data.starts_with('{') => {
                self.data.clear();
                Ok(None)
            }
            Ok(_) => Ok(Some(payload(std::mem::take(&mut self.data)))),
            // Skipping it could drop a piece of a file that the model is writing.
            Err(_) => Err(undecodable(&self.data)),
        }
    }
}

pub(crate) fn undecodable(text: &str) -> Failure {
    let start = text.trim()[..text.trim().floor_char_boundary(200)].replace('\n', " ");
    let message = format!(
        "The model server sent something that is not a reply: {start:?}. Check CLAT_BASE_URL."
    );
    Failure::new(FailureCode::Decode, message)
}

fn read_failure(error: AnyDelimiterCodecError, http: &Http) -> Failure {
    let AnyDelimiterCodecError::Io(error) = error else { return too_large() };
    match error.downcast::<reqwest::Error>() {
        Ok(error) => http.transport_failure(&error),
        Err(error) => {
            Failure::new(FailureCode::Transport, format!("The reply broke off: {error}."))
        }
    }
}

fn too_large() -> Failure {
    let message = "The model's reply is over the limit of 16 MiB an event or 256 MiB in all.";
    Failure::new(FailureCode::Decode, message)
}
