//! The `model` import.

use std::time::Duration;

use clat_protocol::{AssistantMessage, FailureCode, Item};

use super::{Imports, Phase};
use crate::bindings::{Error, model};
use crate::limits::Stop;
use crate::{Sample, Services};

const MAX_SAMPLES: usize = 64;

impl model::Host for Imports {
    fn context_tokens(&mut self) -> u64 {
        self.services.session.context_tokens()
    }

    fn count_tokens(&mut self, text: String) -> u64 {
        self.services.session.count_tokens(&text)
    }

    fn sample(&mut self, request: model::Request) -> Result<model::Answer, Error> {
        self.clock.check()?;
        self.ledger.samples += 1;
        if self.phase != Phase::Aside {
            return Err(self.violate("it asked the model, which only a compaction or a hook may"));
        }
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
        let Services { session, cancel, .. } = &self.services;
        let asked = cancel.run_until_cancelled(session.sample(&self.component.manifest.id, sample));
        match self.clock.pause(|| self.runtime.block_on(asked)).ok_or(Stop::Cancelled)? {
            Ok(sampled) => Ok(model::Answer { text: sampled.text, is_cut: sampled.is_cut }),
            Err(failure) if failure.code == FailureCode::Overflow => {
                Err(Error::TooLarge(failure.message))
            }
            Err(failure) => Err(Error::Failed(failure.message)),
        }
    }
}
