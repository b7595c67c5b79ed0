//! A whole journal, rewritten in the newest format.
//!
//! The new lines are read back as they are made, and are given out only if they fold to the very
//! state that the old ones do.

use serde::Deserialize;
use serde_json::{Value, json};

use super::line::{Fields, Line, parse, raw};
use super::{ATTEMPT, Layout, NEWEST_FORMAT, WITH_STREAMS};
use crate::line::{PACKED_TYPES, type_of, without_lone_surrogates};
use crate::reader::Reader;
use crate::{Event, JournalError, Place, Position, SessionHeader, State, frame};

/// Small frames let the end of a transcript be read without its start.
const BATCH_BYTES: usize = 32 << 10;

pub(crate) struct Converted {
    pub(crate) header: SessionHeader,
    /// The lines of each frame after the header's.
    pub(crate) batches: Vec<Vec<u8>>,
    pub(crate) layout: Layout,
}

pub(crate) fn convert(place: &Place) -> Result<Converted, JournalError> {
    let (reader, header) = Reader::open_whole(place)?;
    let mut converter = Converter {
        old: Folded { layout: Layout::new(header.version), state: State::default() },
        new: Folded { layout: Layout::new(NEWEST_FORMAT), state: State::default() },
        seed_length: header.seed_length,
        is_seeded: header.is_seeded == Some(true),
        moved: Vec::new(),
        held: None,
        batches: Vec::new(),
    };
    let refused = |problem| JournalError::Inconvertible { path: place.journal(), problem };
    match reader.lines(|line| converter.take(&without_lone_surrogates(line))) {
        Err(JournalError::Damaged { problem, .. }) => return Err(refused(problem)),
        read => read?,
    };
    converter.release_held().map_err(refused)?;
    let Converter { old, new, is_seeded, batches, .. } = converter;
    if old.state != new.state {
        return Err(refused("the new format would change the conversation".into()));
    }
    let mut header = header.in_format(NEWEST_FORMAT);
    header.is_seeded = Some(is_seeded);
    header.agent_preset = header.agent_preset.map(renamed_preset);
    Ok(Converted { header, batches, layout: new.layout })
}

struct Converter {
    old: Folded,
    new: Folded,
    seed_length: Option<u64>,
    /// A line marks the end of what the session inherited.
    is_seeded: bool,
    /// The new seq of each old one.
    moved: Vec<u64>,
    held: Option<Held>,
    batches: Vec<Vec<u8>>,
}

struct Folded {
    layout: Layout,
    state: State,
}

/// The chunks that DSH has saved of one attempt at a reply, which wait for a line to hold them.
struct Held {
    at: Position,
    records: Vec<Fields>,
    seqs: Vec<u64>,
    time: u64,
    is_finished: bool,
}

/// A chunk, or a packed run of them.
#[derive(Deserialize)]
struct ChunkRow {
    #[serde(alias = "time0")]
    time: u64,
    data: Fields,
}

impl Converter {
    fn take(&mut self, text: &str) -> Result<(), String> {
        let first_seq = self.old.state.summary.next_seq;
        // What no transcript shows may pass the chunks around it, though that changes its seq.
        let mut may_pass = false;
        self.old.layout.read_line(text, |entry| {
            may_pass = matches!(
                entry.event,
                Event::Foreign | Event::Title(_) | Event::SandboxMode(_) | Event::PlanMode(_)
            );
            self.old.state.apply(entry)
        })?;
        let tag = type_of(text)?;
        let is_chunk = tag == "assistant/chunk" || PACKED_TYPES.contains(&&*tag);
        if is_chunk && self.old.layout.version < WITH_STREAMS && self.hold(&tag, text, first_seq)? {
            return Ok(());
        }

        let mut line: Line = parse(text)?;
        if tag == "assistant/message" {
            let cited = line.cited()?;
            if let Some(held) = self.held.take_if(|held| held.seqs == cited) {
                line.edit(|data| data.set("stream", &held.records))?;
            }
        }
        if !may_pass {
            self.release_held()?;
        }
        if tag == "session/end-seed" && self.ends_inheritance(line.seq) {
            line.data = raw(&json!({ "inherited": true }))?;
            self.is_seeded = true;
        }
        rename_code_mode(&mut line)?;
        let seq = self.write(line)?;
        self.moved.push(seq);
        Ok(())
    }

    /// False for a chunk of CLAT's own. Those are bare text, which no attempt of DSH's starts with.
    fn hold(&mut self, tag: &str, text: &str, first_seq: u64) -> Result<bool, String> {
        let ChunkRow { time, data: mut record } = parse(text)?;
        let chunk: Value = record.get("chunk")?;
        let at = Position { turn: record.get("turn")?, step: record.get("step")? };
        if self.held.as_ref().is_some_and(|held| held.is_finished || held.at != at) {
            self.release_held()?;
        }
        if self.held.is_none() && chunk["type"] == "text-delta" {
            return Ok(false);
        }
        let (kind, time_key) = if chunk.is_null() { (tag, "time0") } else { ("chunk", "time") };
        record.remove("turn");
        record.remove("step");
        record.set("type", &kind)?;
        record.set(time_key, &time)?;

        let empty = Held { at, records: Vec::new(), seqs: Vec::new(), time, is_finished: false };
        let held = self.held.get_or_insert(empty);
        held.records.push(record);
        held.time = time;
        held.is_finished = chunk["type"] == "finish";
        for seq in first_seq..self.old.state.summary.next_seq {
            held.seqs.push(seq);
            // Only their reply cites chunks, and it does so no longer.
            self.moved.push(self.new.layout.next_line());
        }
        Ok(true)
    }

    /// Writes the chunks that no reply has claimed.
    fn release_held(&mut self) -> Result<(), String> {
        let Some(Held { at, records, time, .. }) = self.held.take() else { return Ok(()) };
        let mut line = Line::new(ATTEMPT, time, &at)?;
        line.edit(|data| data.set("stream", &records))?;
        self.write(line).map(drop)
    }

    /// A fork writes an end of its seed after it has closed any open turn, and none if it has just
    /// inherited one.
    fn ends_inheritance(&self, seq: u64) -> bool {
        self.seed_length.is_some_and(|cut| seq == cut || (!self.is_seeded && seq + 1 >= cut))
    }

    /// Returns the line's new seq.
    fn write(&mut self, line: Line) -> Result<u64, String> {
        let (seq, lines) = line.translate(&self.new.layout, &self.moved)?;
        for line in lines {
            self.new.layout.read_line(&line, |entry| self.new.state.apply(entry))?;
            frame::add_line(&mut self.batches, &line, BATCH_BYTES)?;
        }
        Ok(seq)
    }
}

/// Version 3 calls DSH's code mode PTC.
fn rename_code_mode(line: &mut Line) -> Result<(), String> {
    const OLD_PLUGIN: &str = "tools-code-mode";
    let messages = match line.tag.as_str() {
        "tool/code-dispatch" | "tool/code-dispatch-start" => {
            line.tag = line.tag.replace("code", "ptc");
            return Ok(());
        }
        "agent-preset/selected" => {
            let key = "agentPreset";
            return line.edit(|data| data.set(key, &renamed_preset(data.get(key)?)));
        }
        _ if !line.data.get().contains(OLD_PLUGIN) => return Ok(()),
        "user/message" => None,
        "agent/inbox/spliced" => Some("inserted"),
        "session/title-llm-request" => Some("messages"),
        _ => return Ok(()),
    };
    let rename = |message: &mut Fields| {
        let mut source: Value = message.get("source")?;
        if source["kind"] == "plugin" && source["plugin"] == OLD_PLUGIN {
            source["plugin"] = "tools-ptc".into();
        }
        message.set("source", &source)
    };
    let Some(key) = messages else { return line.edit(rename) };
    line.edit(|data| {
        let mut messages: Vec<Fields> = data.get(key)?;
        messages.iter_mut().try_for_each(rename)?;
        data.set(key, &messages)
    })
}

fn renamed_preset(preset: String) -> String {
    if preset == "code" { "ptc".into() } else { preset }
}
