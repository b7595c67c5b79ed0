//! The `transcripts` import.

use clat_protocol::{Effect, HistoryEntry, HistoryEvent, SessionInfo};
use clat_storage::local_date;

use super::Imports;
use crate::bindings::{Error, transcripts};

const MAX_BYTES: usize = 64 << 20;

impl transcripts::Host for Imports {
    fn sessions(&mut self) -> Result<Vec<transcripts::SessionInfo>, Error> {
        self.admit(Effect::Read)?;
        let (session, own) = (&self.services.session, self.services.session.id());
        let info = |info: SessionInfo| transcripts::SessionInfo {
            is_open_here: info.id == own,
            id: info.id,
            title: info.title.unwrap_or_default(),
            date: local_date(info.last_activity_ms),
        };
        let all = self.clock.pause(|| session.sessions()).map_err(Error::Failed)?;
        Ok(all.into_iter().map(info).collect())
    }

    fn messages(
        &mut self,
        id: Option<String>,
        words: Vec<String>,
    ) -> Result<Vec<transcripts::Message>, Error> {
        self.admit(Effect::Read)?;
        let session = &self.services.session;
        let id = id.unwrap_or_else(|| session.id());
        let entries = session.saved_transcript(&id).map_err(Error::NotFound)?;
        let words: Vec<_> = words.iter().map(|word| word.to_lowercase()).collect();
        let (masks, mut bytes) = (self.services.fence.masks(), 0);
        let mut messages = Vec::new();
        for mut message in entries.into_iter().rev().filter_map(message) {
            // An earlier session may not have known that something was a secret.
            message.text = masks.apply(&message.text).into();
            let lower = message.text.to_lowercase();
            if words.is_empty() || words.iter().any(|word| lower.contains(word)) {
                bytes += message.text.len();
                messages.extend((bytes <= MAX_BYTES).then_some(message));
            }
        }
        messages.reverse();
        Ok(messages)
    }
}

fn message(HistoryEntry { seq, turn, event, .. }: HistoryEntry) -> Option<transcripts::Message> {
    let (kind, tool, text) = match event {
        HistoryEvent::UserMessage { text, .. } => ("user", String::new(), text),
        HistoryEvent::AssistantMessage { text, .. } => ("assistant", String::new(), text),
        HistoryEvent::ToolRequested { call, .. } => ("call", call.name, call.arguments.to_string()),
        HistoryEvent::ToolFinished { result } => ("result", result.tool_name, result.output),
        HistoryEvent::Compaction { summary } => ("summary", String::new(), summary),
        _ => return None,
    };
    Some(transcripts::Message { seq, turn, kind: kind.into(), tool, text })
}
