//! Masks known secrets in entries and events, whichever of their fields has one.

use clat_journal::{Entry, Event};
use clat_permission::Masks;
use clat_protocol::RunEvent;
use serde_json::Value;

pub(super) fn entry(entry: Entry, masks: &Masks) -> Entry {
    if masks.is_empty() {
        return entry;
    }
    entry.rewritten(|line| masks.finds_any(line), |data| masks.apply_to_json(data)).unwrap_or(entry)
}

/// What people are shown of an entry that the model gets as it is. None if that is the same.
pub(super) fn shown(live: &Entry, masks: &Masks) -> Option<Entry> {
    // The user's own words stay as typed, as `/rewind` hands them back.
    let may_differ = !masks.is_empty() && !matches!(live.event, Event::UserMessage(_));
    may_differ.then(|| entry(live.clone(), masks))
}

pub(super) fn event(event: RunEvent, masks: &Masks) -> RunEvent {
    if masks.is_empty() {
        return event;
    }
    // The user's own words go back as they are to the frontend that sent them.
    match event {
        RunEvent::RunStarted { .. }
        | RunEvent::SteeringApplied { .. }
        | RunEvent::QueueChanged { .. }
        | RunEvent::RunCancelled { .. } => return event,
        RunEvent::RunFailed { message, code, usage, unsent } => {
            let message = masks.apply(&message).into();
            return RunEvent::RunFailed { message, code, usage, unsent };
        }
        _ => {}
    }
    let masked = || {
        let json = serde_json::to_string(&event).ok().filter(|json| masks.finds_any(json))?;
        let mut fields: Value = serde_json::from_str(&json).ok()?;
        masks.apply_to_json(&mut fields);
        serde_json::from_value(fields).ok()
    };
    masked().unwrap_or(event)
}
