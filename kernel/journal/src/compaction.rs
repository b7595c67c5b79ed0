//! The entries that put a summary in place of older messages.

use crate::event::{CompactionBound, CompactionSummary, Route, SeqRange, Shadowed};
use crate::message::{Block, Message, Source};
use crate::{Draft, Event, State, new_id};

/// DSH knows a summary by this source.
const PLUGIN: &str = "compact";

pub struct Compaction {
    /// The messages that leave the model's context, in its order.
    pub replaced: Vec<u64>,
    pub tokens: u64,
    pub summary: String,
    pub route: Route,
}

impl Compaction {
    /// They must come next, and in one commit, so that a crash leaves all or none.
    pub fn entries(self, state: &State) -> Vec<Draft> {
        let Self { replaced, tokens, summary, route } = self;
        let Some((&start, &end)) = replaced.first().zip(replaced.last()) else { return Vec::new() };
        let (id, range, seq) = (new_id(), SeqRange { start, end }, state.summary.next_seq);
        let turn = state.open.turn.then_some(state.summary.position.turn);
        let bound = CompactionBound { compaction_id: id.clone(), turn };
        let source = Source::Plugin { plugin: PLUGIN.into(), compaction_id: Some(id.clone()) };
        let message = Draft {
            event: Event::UserMessage(Message::user(&summary, source)),
            cites: [&[seq, seq + 1], &replaced[..]].concat(),
            replaces: Some(range),
        };
        let summary = CompactionSummary {
            compaction_id: id,
            summary: vec![Block::Text { text: summary }],
            shadowed: Shadowed {
                shadowed_range: range,
                shadowed_seqs: replaced,
                shadowed_token_count: tokens,
            },
            route,
            usage: None,
        };
        vec![
            Event::CompactionStart(bound.clone()).into(),
            Event::CompactionSummary(summary).into(),
            message,
            Event::CompactionEnd(bound).into(),
        ]
    }
}
