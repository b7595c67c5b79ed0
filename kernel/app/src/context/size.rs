//! The next request's tokens by part, from the plan that the request itself is made from.

use std::sync::Arc;

use clat_host::RequestSize;
use clat_journal::{Author, Node};
use clat_protocol::Item;

use super::{Context, layers};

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
        let usage = self.plan_with(&untold.iter().map(node).collect::<Vec<_>>()).usage;

        let (mut base, mut history, mut parts) = (usage.instructions, usage.history, Vec::new());
        for layer in &offer.layers {
            let framed = layer.framed();
            let whole = if offer.system.contains(&framed) { &mut base } else { &mut history };
            let tokens = self.tokens_of_text(&framed).min(*whole);
            *whole -= tokens;
            parts.push((layer.name.clone(), tokens));
        }
        parts.insert(0, ("base prompt".into(), base));
        parts.extend([
            ("tools".into(), usage.tools),
            ("messages".into(), history),
            ("images".into(), usage.images),
        ]);
        RequestSize { parts, reserve: usage.reserve, window: usage.window }
    }
}
