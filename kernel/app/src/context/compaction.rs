//! When to compact, and whether to believe the component that did.

use std::sync::Arc;

use clat_host::Call;
use clat_journal::{Author, Compaction};
use clat_protocol::{Item, RunEvent};
use serde_json::{Value, json};

use super::projection::{is_result, last_group};
use super::{Context, Plan};
use crate::Error;
use crate::recorder::Record;

const SUMMARY_TOKENS: std::ops::RangeInclusive<u64> = 100..=4000;

impl Context {
    pub(super) fn is_compaction_due(&self, plan: &Plan) -> bool {
        let (items, usage) = (&plan.projection.items, plan.usage);
        if !plan.is_over_line() || self.kernel.host.compactor().is_none() {
            return false;
        }
        let older = plan.tokens(&items[..plan.replaceable()]);
        let gain = older.saturating_sub(plan.summary_tokens());
        if self.certain_window().is_some_and(|window| !plan.fits(window)) {
            return gain > 0 && usage.input().saturating_sub(gain) < usage.window;
        }
        // While the request still fits, a small gain or another failure is not worth the wait.
        let has_just_failed = self
            .setbacks()
            .compaction_failed_at
            .is_some_and(|at| usage.input() < at + usage.window / 20);
        gain >= usage.window / 10 && !has_just_failed
    }

    /// `focus` is given if a person asked for it, between turns. Returns the request's tokens afterwards.
    pub(crate) async fn compact(
        self: &Arc<Self>,
        plan: &Plan,
        focus: Option<&str>,
    ) -> Result<u64, Error> {
        let (recorder, tokens_before) = (&self.session.recorder, plan.usage.input());
        recorder.announce(RunEvent::CompactionStarted { tokens: tokens_before });
        let compacted = async {
            let compaction = self.summarise(plan, focus).await?;
            let entries = |state: &_| {
                compaction.entries(state).into_iter().fold(Record::default(), Record::entry)
            };
            recorder.commit_from(entries).await?;
            self.session.lessons().pruned_batches = 0;
            Ok::<_, Error>(self.plan().usage.input())
        };
        let compacted = compacted.await;
        recorder.announce(match &compacted {
            &Ok(tokens_after) => RunEvent::CompactionFinished { tokens_before, tokens_after },
            Err(error) => RunEvent::CompactionFailed { message: error.to_string() },
        });
        compacted
    }

    async fn summarise(
        self: &Arc<Self>,
        plan: &Plan,
        focus: Option<&str>,
    ) -> Result<Compaction, Error> {
        let refused = |why: &str| Error::Command(why.into());
        let compactor =
            self.kernel.host.compactor().ok_or_else(|| refused("no component compacts"))?;
        let items = &plan.projection.items;
        let replaceable = if focus.is_some() { items.len() } else { plan.replaceable() };
        let described = items.iter().zip(&plan.nodes).map(|(item, (_, author))| {
            describe(item, *author, plan.tokens(std::slice::from_ref(item)))
        });
        let job = json!({
            "messages": Vec::from_iter(described),
            "replaceable": replaceable,
            "keep_tokens": plan.room.min(plan.tokens(items)) / 4,
            "room_tokens": plan.room,
            "summary_tokens": plan.summary_tokens(),
            "focus": focus.unwrap_or_default(),
        });
        let outcome = Call::compact(compactor, &job, self.reading_services()).await;
        if self.cancel.is_cancelled() {
            return Err(Error::Cancelled);
        }
        let (count, summary) = outcome.map_err(|error| refused(&error.message))?;

        if !(1..=replaceable).contains(&count)
            || items.get(count).is_some_and(|next| is_result(next))
        {
            return Err(refused("the component chose messages that cannot be replaced"));
        }
        let tokens = plan.tokens(&items[..count]);
        if summary.trim().is_empty() || plan.tokens(&[Arc::new(Item::user(&*summary))]) >= tokens {
            return Err(refused(
                "the summary is blank, or no shorter than the messages that it stands for",
            ));
        }
        let replaced = plan.nodes[..count].iter().map(|(seq, _)| *seq).collect();
        Ok(Compaction { replaced, tokens, summary, route: self.route() })
    }
}

impl Plan {
    /// The latest message stays. So does the latest reply with its results, unless they alone are too much.
    fn replaceable(&self) -> usize {
        let (items, last) = (&self.projection.items, last_group(&self.projection.items));
        let is_reply = items.get(last).is_some_and(|item| matches!(**item, Item::Assistant(_)));
        if is_reply && self.tokens(&items[last..]) > self.room { items.len() } else { last }
    }

    fn summary_tokens(&self) -> u64 {
        (self.room / 6).clamp(*SUMMARY_TOKENS.start(), *SUMMARY_TOKENS.end())
    }
}

fn describe(item: &Item, author: Author, tokens: u64) -> Value {
    let (role, calls) = match (item, author) {
        (Item::Assistant(reply), _) => ("assistant", &reply.calls[..]),
        (Item::ToolResult { .. }, _) => ("tool", &[][..]),
        (_, Author::Person) => ("user", &[][..]),
        (_, Author::Compaction) => ("summary", &[][..]),
        (_, Author::Other) => ("notice", &[][..]),
    };
    let images: Vec<_> = item.images().iter().map(|image| &image.attachment_id).collect();
    json!({ "role": role, "text": item.text(), "tokens": tokens, "calls": calls, "images": images })
}
