//! From a line of an older format to the lines that a file of version 2 or later has for it.
//!
//! Data is parsed only as deep as it changes, so all else stays as it was, to the byte.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::{Cited, Layout, OWN_CHUNK, OWN_PROMPT, SYSTEM_MESSAGE, WITH_SYSTEM_MESSAGES};
use crate::entry::SurfaceOp;
use crate::event::SeqRange;
use crate::{Position, new_id};

/// DSH knows a system prompt by this source.
const PROMPT_PLUGIN: &str = "@deepseek-ai/dsh-system-prompt";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Line {
    #[serde(rename = "type")]
    pub(super) tag: String,
    pub(super) seq: u64,
    pub(super) time: u64,
    pub(super) data: Box<RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    surface_op: Option<Value>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    source_event_seqs: Vec<Cited>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    ignorable: bool,
}

/// A JSON object whose values are left unparsed.
#[derive(Serialize, Deserialize)]
pub(super) struct Fields(BTreeMap<String, Box<RawValue>>);

impl Line {
    /// The lines that come next in a file, for an entry's own line.
    pub(crate) fn for_entry(line: &str, layout: &Layout) -> Result<Vec<String>, String> {
        let line: Self = parse(line)?;
        if line.seq != layout.lines.len() as u64 {
            return Err(format!("seq {} stands where {} should", line.seq, layout.lines.len()));
        }
        Ok(line.translate(layout, &layout.lines)?.1)
    }

    pub(super) fn new(tag: &str, time: u64, data: &impl Serialize) -> Result<Self, String> {
        let (tag, data, source_event_seqs) = (tag.into(), raw(data)?, Vec::new());
        Ok(Self { tag, seq: 0, time, data, surface_op: None, source_event_seqs, ignorable: false })
    }

    /// Returns its own new seq, and all the lines that it takes. `moved` has the new seq of each
    /// earlier line.
    pub(super) fn translate(
        mut self,
        layout: &Layout,
        moved: &[u64],
    ) -> Result<(u64, Vec<String>), String> {
        let has_system_messages = layout.version >= WITH_SYSTEM_MESSAGES;
        let (mut before, mut after) = (None, None);
        match self.tag.as_str() {
            "assistant/chunk" => (self.tag, self.ignorable) = (OWN_CHUNK.into(), true),
            "assistant/message" => self.give_stream()?,
            "tool/result" if has_system_messages => self.drop_stray_error()?,
            "tool/result" => self.renumber_repair(layout.next_line())?,
            "step/start" if has_system_messages && !layout.has_messages() => {
                after = Some(Self::head(parse(self.data.get())?, self.time)?);
            }
            "request/header" if has_system_messages => {
                let prompt = self.take_prompt()?;
                if prompt != layout.prompt {
                    before = Some(Self::prompt(&prompt, self.time, layout)?);
                }
            }
            _ => {}
        }
        self.move_citations(layout, moved)?;

        let own_seq = layout.next_line() + u64::from(before.is_some());
        let mut lines = Vec::new();
        for (seq, line) in (layout.next_line()..).zip(before.into_iter().chain([self]).chain(after))
        {
            lines.push(raw(&Self { seq, ..line })?.get().into());
        }
        Ok((own_seq, lines))
    }

    /// Every seq that its envelope cites.
    pub(super) fn cited(&self) -> Result<Vec<u64>, String> {
        let mut seqs = Vec::new();
        for &Cited { first, last } in &self.source_event_seqs {
            if last >= self.seq || seqs.len() as u64 >= self.seq {
                return Err(format!("the {} at seq {} cites too much", self.tag, self.seq));
            }
            seqs.extend(first..=last);
        }
        Ok(seqs)
    }

    pub(super) fn edit(
        &mut self,
        change: impl FnOnce(&mut Fields) -> Result<(), String>,
    ) -> Result<(), String> {
        let mut data = parse(self.data.get())?;
        change(&mut data)?;
        self.data = raw(&data)?;
        Ok(())
    }

    /// DSH checks a reply against its stream, unless that is empty. CLAT saves too little of one.
    fn give_stream(&mut self) -> Result<(), String> {
        self.source_event_seqs.clear();
        self.edit(|data| if data.has("stream") { Ok(()) } else { data.set("stream", &json!([])) })
    }

    /// Version 3 refuses an `error` beside a result that is none.
    fn drop_stray_error(&mut self) -> Result<(), String> {
        self.edit(|data| {
            if data.has("error") && data.get::<Value>("message")?["content"][0]["isError"] != true {
                data.remove("error");
            }
            Ok(())
        })
    }

    /// In version 2, the result of a call that never started has the seq of its line in its id.
    fn renumber_repair(&mut self, new_seq: u64) -> Result<(), String> {
        let old_ending = format!("-{}", self.seq);
        self.edit(|data| {
            let mut message: Fields = data.get("message")?;
            let id: String = message.get("id")?;
            if let Some(start) = id.strip_suffix(&old_ending)
                && start.starts_with("interrupted-tool-result-")
            {
                message.set("id", &format!("{start}-{new_seq}"))?;
            }
            data.set("message", &message)
        })
    }

    /// Takes the system prompt out of a request's header, with the empty fields that DSH refuses.
    fn take_prompt(&mut self) -> Result<String, String> {
        let mut prompt = None;
        self.edit(|data| {
            let mut header: Fields = data.get("header")?;
            prompt = header.get("system")?;
            header.remove("system");
            for (key, empty) in [("tools", json!([])), ("adapterDefaults", json!({}))] {
                if header.get::<Value>(key)? == empty {
                    header.remove(key);
                }
            }
            data.set("header", &header)
        })?;
        Ok(prompt.unwrap_or_default())
    }

    /// An empty system message, which keeps the first place in the context for the prompts to come.
    fn head(at: Position, time: u64) -> Result<Self, String> {
        let line = Self::new(SYSTEM_MESSAGE, time, &system_message(at, ""))?;
        Ok(Self { surface_op: Some("append".into()), ..line })
    }

    /// A new system prompt, in place of the one before.
    fn prompt(text: &str, time: u64, layout: &Layout) -> Result<Self, String> {
        let data = system_message(layout.open_step.unwrap_or_default(), text);
        let Some(head) = layout.head().filter(|_| layout.open_step.is_some()) else {
            return Ok(Self { ignorable: true, ..Self::new(OWN_PROMPT, time, &data)? });
        };
        Ok(Self {
            surface_op: Some(replacement(layout.version, head, head)),
            source_event_seqs: vec![head.into()],
            ..Self::new(SYSTEM_MESSAGE, time, &data)?
        })
    }

    fn move_citations(&mut self, layout: &Layout, moved: &[u64]) -> Result<(), String> {
        let subject = format!("the {} at seq {}", self.tag, self.seq);
        let one = |seq: u64| {
            let new = usize::try_from(seq).ok().and_then(|seq| moved.get(seq));
            new.copied().ok_or_else(|| format!("{subject} cites seq {seq}, which comes after it"))
        };
        let all = |seqs: Vec<u64>| seqs.into_iter().map(one).collect::<Result<Vec<_>, _>>();

        let mut cited = all(self.cited()?)?;
        if let Some(Ok(SurfaceOp::Replace { start, end, .. })) =
            self.surface_op.as_ref().map(SurfaceOp::deserialize)
        {
            let (start, end) = (one(start)?, one(end)?);
            self.surface_op = Some(replacement(layout.version, start, end));
            cited.extend(layout.span(start, end)?);
        }
        let mut seen = BTreeSet::new();
        cited.retain(|&seq| seen.insert(seq));
        self.source_event_seqs = cited.into_iter().map(Into::into).collect();

        match self.tag.as_str() {
            "session/title" | "session/title-llm-request" => {
                self.edit(|data| data.set("messageSeqs", &all(data.get("messageSeqs")?)?))
            }
            "compaction/summary" | "compaction/prune" => self.edit(|data| {
                let old: SeqRange = data.get("shadowedRange")?;
                let range = SeqRange { start: one(old.start)?, end: one(old.end)? };
                data.set("shadowedRange", &range)?;
                data.set("shadowedSeqs", &layout.span(range.start, range.end)?)
            }),
            "command/done" => self.edit(|data| match data.get("sourceEventSeq")? {
                Some(seq) => data.set("sourceEventSeq", &one(seq)?),
                None => Ok(()),
            }),
            _ => Ok(()),
        }
    }
}

impl Fields {
    /// A missing field reads as null.
    pub(super) fn get<T: DeserializeOwned>(&self, key: &str) -> Result<T, String> {
        let text = self.0.get(key).map_or("null", |value| value.get());
        serde_json::from_str(text).map_err(|error| format!("a {key} is invalid ({error})"))
    }

    pub(super) fn set(&mut self, key: &str, value: &impl Serialize) -> Result<(), String> {
        self.0.insert(key.into(), raw(value)?);
        Ok(())
    }

    pub(super) fn remove(&mut self, key: &str) {
        self.0.remove(key);
    }

    fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }
}

fn system_message(at: Position, text: &str) -> Value {
    let content =
        Vec::from_iter((!text.is_empty()).then(|| json!({ "type": "text", "text": text })));
    let source = json!({ "kind": "plugin", "plugin": PROMPT_PLUGIN });
    let message = json!({ "id": new_id(), "role": "system", "content": content, "source": source });
    json!({ "turn": at.turn, "step": at.step, "message": message })
}

fn replacement(version: u32, start: u64, end: u64) -> Value {
    if version >= WITH_SYSTEM_MESSAGES {
        json!({ "op": "replace", "startSeq": start, "endSeq": end })
    } else {
        json!({ "op": "replace", "start": start, "end": end })
    }
}

pub(super) fn parse<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    serde_json::from_str(text).map_err(|error| format!("a line is invalid ({error})"))
}

pub(super) fn raw(value: &impl Serialize) -> Result<Box<RawValue>, String> {
    to_raw_value(value).map_err(|error| error.to_string())
}
