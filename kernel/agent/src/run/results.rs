//! What becomes of a call's outcome.

use clat_host::{LandedCommit, Reply};
use clat_journal::event::{self, ResultMeta, ToolError};
use clat_journal::message::Message;
use clat_journal::{Draft, Event, Position};
use clat_permission::Change;
use clat_protocol::{ContentBlock, Image, RunEvent, ToolCall, ToolResult, View};
use serde_json::Value;

use crate::pipeline::{Note, Performed, SECRET_NOT_SAVED};
use crate::recorder::{Record, Recorder};

const MAX_SUMMARY_BYTES: usize = 300;
/// Larger views are shown live, and left out of the journal.
const MAX_SAVED_VIEW_BYTES: usize = 64 << 10;
/// What the journal has in place of a terminal's echo of what was typed.
const ECHO_NOT_SAVED: &str = "[input]";

/// A call's result in its three forms: for the model, for people, for the journal.
pub(super) struct Finished {
    pub(super) result: ToolResult,
    images: Vec<Image>,
    error: Option<ToolError>,
    /// What the journal keeps in place of the output.
    saved_text: Option<String>,
    meta: ResultMeta,
    /// It only waited on a running command.
    pub(super) polled: bool,
    pub(super) landed: Vec<LandedCommit>,
}

impl Finished {
    pub(super) fn new(
        call: &ToolCall,
        Performed { outcome, effects, notes }: Performed,
        meta: ResultMeta,
    ) -> Self {
        let error = (outcome.as_ref().err())
            .map(|error| ToolError { name: "ToolError".into(), code: error.code.into() });
        let reply = outcome.unwrap_or_else(|error| Reply {
            text: error.message + &landed_anyway(&effects.committed),
            summary: None,
            views: Vec::new(),
            facts: Value::Null,
            journal_text: None,
        });
        let summary =
            reply.summary.as_ref().unwrap_or(&reply.text).lines().next().unwrap_or_default();
        let images = if error.is_none() { effects.images } else { Vec::new() };
        let output = Note::append(&notes, reply.text.clone());
        let mut result = ToolResult {
            content_blocks: ContentBlock::list(&output, &images),
            call_id: call.id.clone(),
            tool_name: call.name.clone(),
            is_error: error.is_some(),
            summary: summary[..summary.floor_char_boundary(MAX_SUMMARY_BYTES)].into(),
            output,
            views: effects.committed.iter().map(Change::diff).chain(reply.views).collect(),
            facts: reply.facts,
        };

        let mut meta = ResultMeta {
            state: effects.values,
            changes: effects.changes,
            children: effects.children,
            ..meta
        };
        let saved_text =
            if effects.read_a_secret { Some(SECRET_NOT_SAVED.into()) } else { reply.journal_text };
        if !effects.read_a_secret {
            meta.facts = result.facts.clone();
            // Where the tool gives none, the summary is the first line of the text.
            if saved_text.is_none() || reply.summary.is_some() {
                meta.summary = result.summary.clone();
            }
        }
        if saved_text.is_none() && size(&result.views) <= MAX_SAVED_VIEW_BYTES {
            meta.views = result.views.clone();
        }
        meta.views.extend_from_slice(&effects.diffs);
        result.views.extend(effects.diffs);
        let shown = notes.iter().filter(|note| !note.is_quiet);
        result.views.extend(shown.map(|note| View::Text { text: note.text.clone() }));
        let saved_text =
            saved_text.or(notes.iter().any(|note| note.is_private).then_some(reply.text));
        let saved_text = saved_text
            .map(|text| notes.iter().fold(text, |text, note| text + "\n\n" + note.for_journal()));
        Self {
            result,
            images,
            error,
            saved_text,
            meta,
            polled: effects.polled,
            landed: effects.landed,
        }
    }

    pub(super) fn add_to(self, record: Record, recorder: &Recorder, at: Position) -> Record {
        let Self { result, images, error, saved_text, meta, .. } = self;
        let call_seq = recorder.state().call_seq(&result.call_id);
        let draft = |text: &str| Draft {
            event: Event::ToolResult(event::ToolResult {
                at,
                message: Message::tool_result(&result.call_id, text, result.is_error)
                    .with_images(&images),
                error: error.clone(),
                meta: (&meta).into(),
            }),
            cites: call_seq.into_iter().collect(),
            replaces: None,
        };
        let record = match &saved_text {
            Some(saved) => record.private_entry(draft(saved), draft(&result.output)),
            None => record.entry(draft(&result.output)),
        };
        record.event(RunEvent::ToolFinished { result })
    }
}

pub(super) fn without_echo(output: &str, typed: &[String]) -> String {
    let mut lines: Vec<String> = output.split('\n').map(Into::into).collect();
    for input in typed.iter().flat_map(|text| text.split(['\n', '\r'])).filter(|it| !it.is_empty())
    {
        let prompt = |line: &str| line.strip_suffix(input).map(String::from);
        if let Some((line, prompt)) =
            lines.iter_mut().find_map(|it| prompt(it).map(|lead| (it, lead)))
        {
            *line = prompt + ECHO_NOT_SAVED;
        }
    }
    lines.join("\n")
}

/// The model must not take a failure to mean that nothing changed.
fn landed_anyway(committed: &[Change]) -> String {
    let paths: Vec<_> =
        committed.iter().flat_map(Change::places).map(|place| &*place.shown).collect();
    if paths.is_empty() {
        String::new()
    } else {
        format!("\nIt had already changed {}.", paths.join(", "))
    }
}

fn size(views: &[View]) -> usize {
    serde_json::to_vec(views).map_or(usize::MAX, |json| json.len())
}
