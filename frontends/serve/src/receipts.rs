//! What became of each message, so that a client which repeats one does not send it twice.

use std::collections::VecDeque;

use clat_protocol::Prompt;
use serde::Serialize;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::fault::{Code, Fault};

const KEPT: usize = 1024;

#[derive(Default)]
pub(crate) struct Receipts(VecDeque<Receipt>);

#[derive(Clone, Serialize)]
pub(crate) struct Receipt {
    pub(crate) prompt_rpc_id: String,
    client_message_id: Option<String>,
    pub(crate) state: State,
    #[serde(skip)]
    text: [u8; 32],
    #[serde(skip)]
    drafts: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum State {
    /// No run has taken it yet.
    Reserved,
    /// It is in the journal.
    Committed,
}

impl Receipts {
    /// The receipt of an earlier message with this id.
    pub(crate) fn repeat(
        &self,
        id: Option<&str>,
        prompt: &Prompt,
    ) -> Result<Option<Receipt>, Fault> {
        match self
            .0
            .iter()
            .find(|receipt| id.is_some() && receipt.client_message_id.as_deref() == id)
        {
            Some(first)
                if (first.text, &first.drafts) != (digest(&prompt.text), &prompt.drafts) =>
            {
                let mut fault =
                    Code::BadRequest.because("that client_message_id was used for another message");
                fault.receipt = Some(json!(first));
                Err(fault)
            }
            first => Ok(first.cloned()),
        }
    }

    pub(crate) fn reserve(
        &mut self,
        client_message_id: Option<String>,
        prompt: &Prompt,
    ) -> Receipt {
        let (prompt_rpc_id, text, drafts) =
            (uuid::Uuid::new_v4().to_string(), digest(&prompt.text), prompt.drafts.clone());
        self.0.drain(..self.0.len().saturating_sub(KEPT));
        self.0
            .push_back_mut(Receipt {
                prompt_rpc_id,
                client_message_id,
                state: State::Reserved,
                text,
                drafts,
            })
            .clone()
    }

    /// The oldest that waits with this text is in the journal now.
    pub(crate) fn commit(&mut self, text: &str) -> Option<Receipt> {
        let receipt = self.waiting(text).map(|index| &mut self.0[index])?;
        receipt.state = State::Committed;
        Some(receipt.clone())
    }

    /// It was refused.
    pub(crate) fn withdraw(&mut self, receipt: &Receipt) {
        self.0.retain(|held| held.prompt_rpc_id != receipt.prompt_rpc_id);
    }

    /// It never reached the journal, so its id can be used again.
    pub(crate) fn release(&mut self, text: &str) {
        self.waiting(text).map(|index| self.0.remove(index));
    }

    fn waiting(&self, text: &str) -> Option<usize> {
        let text = digest(text);
        self.0.iter().position(|receipt| receipt.state == State::Reserved && receipt.text == text)
    }
}

fn digest(text: &str) -> [u8; 32] {
    Sha256::digest(text).into()
}
