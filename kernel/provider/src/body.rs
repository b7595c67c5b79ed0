//! What the bodies of all protocols share: the user's extra fields, images, and the limit.

use std::io;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use clat_protocol::{Failure, FailureCode, Image, Profile};
use serde_json::Value;

use crate::Request;
use crate::json::Object;
use crate::reply::Fields;

/// The fields that a profile may not set.
pub(crate) const MANAGED: &[&str] = &[
    "conversation",
    "input",
    "instructions",
    "messages",
    "model",
    "previous_response_id",
    "stream",
    "system",
    "tool_choice",
    "tools",
];
pub(crate) const MAX_BYTES: usize = 32 << 20;

pub(crate) fn encode(fields: &Object<'_>, profile: &Profile) -> Result<Vec<u8>, Failure> {
    let mut body = Capped(Vec::with_capacity(64 << 10));
    let written = match &profile.body {
        None => serde_json::to_writer(&mut body, fields),
        Some(extra) => serde_json::to_value(fields).and_then(|mut merged| {
            merged.as_object_mut().into_iter().for_each(|fields| merge(fields, extra));
            serde_json::to_writer(&mut body, &merged)
        }),
    };
    written.map_err(|_| {
        Failure::new(FailureCode::Overflow, "The request is over the limit of 32 MiB.")
    })?;
    Ok(body.0)
}

fn merge(fields: &mut Fields, extra: &Fields) {
    for (name, value) in extra {
        match (fields.get_mut(name), value) {
            (_, Value::Null) => _ = fields.shift_remove(name),
            (Some(Value::Object(inner)), Value::Object(extra)) => merge(inner, extra),
            _ => _ = fields.insert(name.clone(), value.clone()),
        }
    }
}

impl Request {
    pub(crate) fn base64(&self, image: &Image) -> String {
        self.images
            .get(&image.attachment_id)
            .map(|bytes| BASE64_STANDARD.encode(bytes))
            .unwrap_or_default()
    }

    pub(crate) fn data_url(&self, image: &Image) -> String {
        format!("data:{};base64,{}", image.media_type, self.base64(image))
    }
}

struct Capped(Vec<u8>);

impl io::Write for Capped {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > MAX_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use clat_protocol::{Item, Profile};
    use serde_json::json;

    use crate::{Request, Route, Source, chat, messages};

    #[test]
    fn blank_instructions_are_not_sent() {
        let profile = Profile {
            base_url: Some("http://127.0.0.1:1/v1".into()),
            model: Some("m".into()),
            ..Profile::default()
        };
        let route = Route::new(profile, None, Source::Variables).unwrap();
        for (instructions, are_sent) in [("Rhyme.", true), ("", false), (" \n", false)] {
            let request = Request {
                instructions: instructions.into(),
                conversation: vec![Item::user("Cat?").into()],
                ..Request::default()
            };
            assert_eq!(messages::body(&route, &request).get("system").is_some(), are_sent);
            let body = json!(chat::body(&route, &request));
            assert_eq!(body["messages"][0]["role"] == "system", are_sent);
        }
    }
}
