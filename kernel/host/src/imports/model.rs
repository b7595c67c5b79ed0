//! The `model` import.

use std::time::Duration;

use clat_protocol::{AssistantMessage, FailureCode, Item};

use super::{Imports, Phase};
use crate::Sample;
use crate::bindings::{Error, model};

const MAX_SAMPLES: usize = 64;

impl model::Host for Imports {
    fn context_tokens(&mut self) -> u64 {
        self.services.session.context_tokens()
    }

    fn count_tokens(&mut self, text: String) -> u64 {
        self.services.session.count_tokens(&text)
    }

    fn sample(&mut self, request: model::Request) -> Result<model::Answer, Error> {
        self.only_in(&[Phase::Aside], "ask the model")?;
        self.ledger.samples += 1;
        if self.ledger.samples > MAX_SAMPLES {
            return Err(self.violate(format!("it asked the model more than {MAX_SAMPLES} times")));
        }
        let item = |model::Message { role, text }| match role {
            model::Role::User => Item::user(text),
            model::Role::Assistant => {
                Item::Assistant(AssistantMessage { text, ..Default::default() })
            }
        };
        let sample = Sample {
            instructions: request.instructions,
            conversation: request.messages.into_iter().map(item).collect(),
            max_tokens: request.max_tokens.map(Into::into),
            timeout: request.timeout_seconds.map(|seconds| Duration::from_secs(seconds.into())),
        };
        let (session, id) = (self.services.session.clone(), self.component.manifest.id.clone());
        match self.wait_unless_cancelled(session.sample(&id, sample))? {
            Ok(sampled) => Ok(model::Answer { text: sampled.text, is_cut: sampled.is_cut }),
            Err(failure) if failure.code == FailureCode::Overflow => {
                Err(Error::TooLarge(failure.message))
            }
            Err(failure) => Err(Error::Failed(failure.message)),
        }
    }
}
