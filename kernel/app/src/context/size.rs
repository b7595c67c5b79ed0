//! The next request's tokens by part, from the plan that the request itself is made from.

use std::sync::Arc;

use clat_host::RequestSize;
use clat_journal::{Author, Node};
use clat_protocol::{Item, grouped};

use super::{Context, Plan, layers};

impl Context {
    pub(crate) fn request_size(&self) -> RequestSize {
        let offer = self.offer();
        let untold =
            layers::untold(&offer.layers, &offer.system, &self.session.recorder.state().surface);
        let node = |message: &clat_journal::message::Message| Node {
            seq: u64::MAX,
            author: Author::Other,
            item: Arc::new(Item::user(message.text())),
        };
        let plan = self.plan_with(&untold.iter().map(node).collect::<Vec<_>>());
        let usage = plan.usage;

        let (mut base, mut history, mut parts) = (usage.instructions, usage.history, Vec::new());
        for layer in &offer.layers {
            let framed = layer.framed();
            let whole = if offer.system.contains(&framed) { &mut base } else { &mut history };
            let tokens = self.tokens_of_text(&framed).min(*whole);
            *whole -= tokens;
            parts.push((layer.name.clone(), tokens, String::new()));
        }
        parts.insert(0, ("base prompt".into(), base, String::new()));
        parts.extend([
            ("tools".into(), usage.tools, String::new()),
            ("messages".into(), history, String::new()),
            ("images".into(), usage.images, self.images_in_words(&plan)),
        ]);
        RequestSize { parts, reserve: usage.reserve, window: usage.window }
    }

    fn images_in_words(&self, plan: &Plan) -> String {
        let state = self.session.recorder.state();
        let all = state.surface.iter().map(|node| node.item.images().len()).sum::<usize>();
        let sent: Vec<_> = plan.projection.items.iter().flat_map(|item| item.images()).collect();
        let kibibytes = grouped(sent.iter().map(|image| image.bytes).sum::<u64>().div_ceil(1024));
        match all {
            0 => String::new(),
            _ => format!("{} of {all} sent, {kibibytes} KiB", sent.len()),
        }
    }
}
