//! What a server's refusals teach, so that the next request is a different one.

use clat_journal::message::{Findings, Measure, StatedWindow};
use clat_protocol::{Failure, FailureCode, FinishReason, Image, Item, grouped};
use clat_provider::Reply;

use super::projection::unseen;
use super::{Context, Prepared};

const TOO_MANY_BYTES: u16 = 413;

/// They hold while the session is open with one model.
#[derive(Default)]
pub(crate) struct Lessons {
    /// These are journaled with each reply, and last through a resume.
    pub(super) findings: Findings,
    /// A window that is only inferred, from a request that was too long or a reply that was cut.
    pub(super) guessed_window: Option<u64>,
    pub(super) replay_from: u64,
    pub(super) pruned_batches: usize,
    is_recalled: bool,
}

impl Context {
    pub(crate) fn findings(&self) -> Findings {
        self.session.lessons().findings.clone()
    }

    /// An image that is shown anew gets another chance.
    pub(crate) fn welcome(&self, image: &Image) {
        self.session.lessons().findings.lost_images.remove(&image.attachment_id);
    }

    /// Whether something has changed that makes it worth asking again. If so the user is told.
    pub(crate) fn learn(&self, failure: &Failure, sent: &Prepared) -> bool {
        let step = match failure.code {
            FailureCode::Overflow => {
                let is_heavy = failure.status == Some(TOO_MANY_BYTES);
                is_heavy
                    .then(|| self.give_up_images(sent))
                    .flatten()
                    .or_else(|| Some(self.learn_overflow(failure, sent)))
            }
            FailureCode::ImageRefused => self.give_up_images(sent),
            FailureCode::ReplayRefused => self.give_up_replay(sent),
            _ => None,
        };
        step.map(|step| self.session.recorder.notify(format!("{failure} {step}"))).is_some()
    }

    /// Whether the reply was cut because the window was full, which some servers report as an output limit.
    pub(crate) fn learn_from_reply(&self, reply: &Reply, sent: &Prepared) -> bool {
        let (Some(usage), mut lessons) = (reply.usage, self.session.lessons()) else {
            return false;
        };
        lessons.findings.measure =
            Some(Measure { estimated: sent.estimate, reported: usage.input_tokens });
        lessons.findings.window.take_if(|stated| usage.input_tokens > stated.tokens);
        // A limit on the output is a round number, and so is a window.
        let is_round =
            |tokens: u64| tokens.saturating_add(2) % 256 <= 4 || tokens.is_multiple_of(50);
        let (output, total) = (usage.output_tokens, usage.total());
        let is_full = reply.finish_reason == FinishReason::MaxTokens
            && output < usage.input_tokens
            && sent.request.max_output_tokens != Some(output)
            && (total >= sent.usage.window * 98 / 100
                || (total >= 2000 && is_round(total) && !is_round(output)));
        if is_full && total < sent.usage.window {
            (lessons.guessed_window, lessons.pruned_batches) = (Some(total), 0);
        }
        is_full
    }

    /// Takes over what the journal says of this model, once.
    pub(super) fn recall(&self) {
        let (state, mut lessons) = (self.session.recorder.state(), self.session.lessons());
        let saved = state.findings.as_ref().filter(|(route, _)| *route == self.route());
        if !std::mem::replace(&mut lessons.is_recalled, true) {
            lessons.findings = saved.map(|(_, findings)| findings.clone()).unwrap_or_default();
            let configured = self.model.info().context_tokens;
            lessons
                .findings
                .window
                .take_if(|stated| stated.configured != configured || stated.tokens == 0);
        }
    }

    pub(super) fn remember_window(&self, tokens: u64) {
        let (mut lessons, configured) = (self.session.lessons(), self.model.info().context_tokens);
        (lessons.findings.window, lessons.pruned_batches) =
            (Some(StatedWindow { tokens, configured }), 0);
    }

    fn learn_overflow(&self, failure: &Failure, sent: &Prepared) -> String {
        *self.setbacks() = super::Setbacks { overflowed: true, compaction_failed_at: None };
        let input = sent.usage.input();
        let stated = failure.context_tokens.filter(|&stated| stated < sent.usage.window);
        stated.inspect(|&stated| self.remember_window(stated));
        let limit = sent.request.max_output_tokens.unwrap_or(0);
        if stated.is_none_or(|stated| input + limit <= stated) {
            // The estimate was low, or the server names no limit. Either way this much is too much.
            let mut lessons = self.session.lessons();
            (lessons.guessed_window, lessons.pruned_batches) =
                (Some(input.min(sent.usage.window)), 0);
        }
        match stated {
            Some(window) => format!(
                "This session will keep to {} tokens, until you set another context size.",
                grouped(window)
            ),
            None => "Making the conversation shorter.".into(),
        }
    }

    /// First those that it has not taken before, then all.
    fn give_up_images(&self, sent: &Prepared) -> Option<String> {
        let items = &sent.request.conversation;
        let in_either = [&items[unseen(items)..], items]
            .map(|items| Vec::from_iter(items.iter().flat_map(|item| item.images())));
        let refused = in_either.into_iter().find(|images| !images.is_empty())?;
        self.session
            .lessons()
            .findings
            .lost_images
            .extend(refused.iter().map(|image| image.attachment_id.clone()));
        Some(format!(
            "Going on without {}.",
            Vec::from_iter(refused.iter().map(|image| image.name())).join(", ")
        ))
    }

    fn give_up_replay(&self, sent: &Prepared) -> Option<String> {
        let mut items = sent.request.conversation.iter();
        items.find(|item| matches!(&***item, Item::Assistant(reply) if reply.replay.is_some()))?;
        let next_seq = self.session.recorder.state().summary.next_seq;
        self.session.lessons().replay_from = next_seq;
        Some("Going on without the model's earlier reasoning.".into())
    }
}
