//! What the interface asks for, as calls to the host.

use std::sync::Arc;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use clat_protocol::{
    Answer, CommandOutcome, HistoryPage, ImageDraft, ImageSource, Port, PortError, Prompt,
    RunEvent, Status,
};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use crate::translate::Translator;
use crate::{DshPort, last_session, list, lock, questions};

#[async_trait]
impl Port for DshPort {
    async fn next_event(&self) -> Option<RunEvent> {
        self.events.lock().await.recv().await
    }

    async fn open(&self) -> Result<bool, PortError> {
        let (host, remark) =
            (&self.link.host, |message| self.link.emit([RunEvent::Remark { message }]));
        if !host.is_there().await? {
            remark("Starting `dsh web`, which stops when you leave…".into());
            host.start().await?;
        }
        self.open_session(&self.launch.session).await?;
        remark(format!("DSH at {} does the work, with its own tools and permissions.", host.url));
        Ok(true)
    }

    async fn status(&self) -> Result<Status, PortError> {
        Ok(self.link.mirror().status())
    }

    async fn history(
        &self,
        before_seq: Option<u64>,
        messages: usize,
    ) -> Result<HistoryPage, PortError> {
        let before = before_seq.unwrap_or(self.link.mirror().live_from);
        let page = self
            .link
            .call("session.history", json!({ "beforeSeq": before, "maxMessages": messages }))
            .await;
        let follow = || AbortOnDropHandle::new(tokio::spawn(Arc::clone(&self.link).follow()));
        lock(&self.follower).get_or_insert_with(follow);
        let (page, mut translator) = (page?, Translator::default());
        let events = list(&page["events"]).iter().filter_map(|entry| translator.past(entry));
        Ok(HistoryPage { events: events.collect(), has_more: page["hasMore"] == true })
    }

    async fn send(&self, Prompt { text, drafts }: Prompt) -> Result<(), PortError> {
        let images: Option<Vec<_>> =
            drafts.iter().map(|id| lock(&self.drafts).get(id).cloned()).collect();
        let images = images.ok_or(PortError("an image was removed; attach it again".into()))?;
        let text = (!text.is_empty()).then(|| json!({ "type": "text", "text": text }));
        let mode = if self.link.mirror().translator.is_running() { "steer" } else { "queue" };
        let content: Value = text.into_iter().chain(images).collect();
        self.link.call("session.prompt", json!({ "mode": mode, "content": content })).await?;
        last_session::write(&self.launch.root, &self.link.session_id());
        Ok(())
    }

    async fn take_back(&self) -> Result<Option<String>, PortError> {
        let Some((id, text)) = self.link.mirror().queue.pop() else { return Ok(None) };
        Ok(self.link.unqueue(&id).await.then_some(text))
    }

    /// DSH would keep unread steering for the next turn, where nobody expects it.
    async fn cancel(&self) -> Result<(), PortError> {
        while let Some(text) = self.take_back().await? {
            self.link.mirror().translator.unsent.push(text);
        }
        self.link.call("session.cancel", json!({})).await.map(drop)
    }

    async fn answer(&self, approval_id: &str, answer: Answer) -> Result<(), PortError> {
        let asked = self.asked(approval_id)?;
        let outcome = if answer == Answer::Allow { "allowed-once" } else { "rejected" };
        // A rejection has no room for words, so they go ahead of it as steering.
        if let Answer::Deny { feedback: Some(words) } = &answer {
            self.send(words.into()).await?;
        }
        let value = json!({ "sessionId": asked["sessionId"], "approvalId": asked["approvalId"], "outcome": outcome });
        self.link.host.respond(approval_id, json!({ "ok": true, "value": value })).await
    }

    async fn reply(&self, form_id: &str, values: Option<Vec<String>>) -> Result<(), PortError> {
        self.link.host.respond(form_id, questions::reply(&self.asked(form_id)?, values)).await
    }

    async fn run_command(&self, line: &str) -> Result<CommandOutcome, PortError> {
        self.command(line).await
    }

    async fn run_shell(&self, _: &str, _: bool) -> Result<(), PortError> {
        Err(PortError(
            "DSH's host runs no command for you; ask the model, or use another terminal".into(),
        ))
    }

    async fn stage_image(&self, source: ImageSource) -> Result<ImageDraft, PortError> {
        let (image, bytes) = clat_app::internal::read_image(source).await?;
        let (id, data) = (uuid::Uuid::new_v4().to_string(), BASE64_STANDARD.encode(bytes));
        let part = json!({ "type": "image", "mediaType": image.media_type, "data": data, "name": image.name() });
        lock(&self.drafts).insert(id.clone(), part);
        Ok(ImageDraft { id, image })
    }

    async fn discard_image(&self, draft_id: &str) -> Result<(), PortError> {
        lock(&self.drafts).remove(draft_id);
        Ok(())
    }

    /// The host lists no files.
    async fn paths(&self) -> Result<Vec<String>, PortError> {
        Ok(Vec::new())
    }

    /// What is typed here is not kept, as that would be state of CLAT's own.
    async fn past_inputs(&self) -> Result<Vec<String>, PortError> {
        Ok(Vec::new())
    }

    async fn remember_input(&self, _: &str) -> Result<(), PortError> {
        Ok(())
    }

    /// On a host that CLAT did not start, a turn goes on.
    async fn close(&self) -> Result<(), PortError> {
        *lock(&self.follower) = None;
        self.link.host.stop_own().await;
        Ok(())
    }
}

impl DshPort {
    fn asked(&self, id: &str) -> Result<Value, PortError> {
        let asked = self.link.mirror().asked.get(id).cloned();
        asked.ok_or(PortError("that question is no longer waiting for an answer".into()))
    }
}
