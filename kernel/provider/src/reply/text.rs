//! Decodes a string that arrives in pieces.
//!
//! Servers that count in UTF-16 can end a piece between the two halves of an
//! emoji, and neither half is a valid string alone.

use serde::de::{Deserializer, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

#[derive(Default)]
pub(crate) struct Pieces {
    /// The escape of a first half, such as `\ud83d`.
    held: String,
}

impl Pieces {
    /// The text that a piece adds. A piece is a string, or a list of parts.
    pub(crate) fn decode(&mut self, piece: &RawValue) -> String {
        let Some(inner) = piece.get().strip_prefix('"').and_then(|rest| rest.strip_suffix('"'))
        else {
            let parts: Vec<Value> = serde_json::from_str(piece.get()).unwrap_or_default();
            return parts.iter().filter_map(|part| part["text"].as_str()).collect();
        };
        let mut escaped = std::mem::take(&mut self.held) + inner;
        if let Some(start) = first_half_at_end(&escaped) {
            self.held = escaped.split_off(start);
        }
        let literal = format!("\"{escaped}\"");
        serde_json::Deserializer::from_str(&literal).deserialize_bytes(Lossy).unwrap_or_default()
    }
}

fn first_half_at_end(escaped: &str) -> Option<usize> {
    let start = escaped.len().checked_sub(r"\ud83d".len())?;
    let unit = u16::from_str_radix(escaped.get(start..)?.strip_prefix(r"\u")?, 16).ok()?;
    let backslashes_before =
        escaped[..start].bytes().rev().take_while(|&byte| byte == b'\\').count();
    ((0xd800..0xdc00).contains(&unit) && backslashes_before % 2 == 0).then_some(start)
}

/// Read as bytes, a half that never finds its partner costs only itself.
struct Lossy;

impl Visitor<'_> for Lossy {
    type Value = String;

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
        Ok(String::from_utf8_lossy(bytes).into_owned())
    }
}
