//! A stored conversation, as the cells that it was shown in.

use clat_protocol::{HistoryEntry, HistoryEvent, TurnOutcome};

use super::card::Card;
use super::{Cell, Tone};

pub(crate) fn cells(entries: Vec<HistoryEntry>) -> Vec<Cell> {
    let (mut cells, mut open) = (Vec::new(), Vec::<Card>::new());
    for entry in entries {
        match entry.event {
            HistoryEvent::UserMessage { text, content_blocks, .. } => {
                cells.push(Cell::prompt(text, &content_blocks))
            }
            HistoryEvent::AssistantMessage { text, reasoning } => {
                cells.extend((!reasoning.trim().is_empty()).then_some(Cell::Reasoning(reasoning)));
                cells.extend((!text.trim().is_empty()).then_some(Cell::Answer(text)));
            }
            HistoryEvent::ToolRequested { call, caption } => open.push(Card::new(call, caption)),
            HistoryEvent::ToolFinished { result } => {
                let card = open.extract_if(.., |card| card.call.id == result.call_id).next();
                if let Some(mut card) = card {
                    card.result = Some(result);
                    cells.push(Cell::Call(card.into()));
                }
            }
            HistoryEvent::Compaction { summary } => cells.push(Cell::Summary(summary)),
            HistoryEvent::Notice { message } => cells.push(Cell::Note(Tone::Warning, message)),
            HistoryEvent::Remark { message } => cells.push(Cell::Note(Tone::Quiet, message)),
            HistoryEvent::ViewShown { view } => cells.push(Cell::Views(vec![view])),
            HistoryEvent::CommandFinished { text, views, .. } => {
                cells.extend(Cell::outcome(text, views))
            }
            HistoryEvent::TurnEnded { outcome, message } => cells.extend(match outcome {
                TurnOutcome::Completed => None,
                TurnOutcome::Cancelled => Some(Cell::Note(Tone::Warning, "Cancelled.".into())),
                TurnOutcome::Interrupted => {
                    let message = message.unwrap_or("CLAT was stopped during this turn.".into());
                    Some(Cell::Note(Tone::Warning, message))
                }
                _ => Some(Cell::Note(Tone::Error, message.unwrap_or("The turn failed.".into()))),
            }),
            _ => {}
        }
    }
    cells
}
