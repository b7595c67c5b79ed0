//! The `model` import.

use std::time::Duration;

use clat_protocol::{AssistantMessage, Item, ModelRole};

use super::{ACTING, Imports, Phase};
use crate::bindings::{Error, model};
use crate::{Sample, Sampled};

const MAX_SAMPLES: usize = 64;
const MAX_SAMPLES_IN_A_HOOK: usize = 2;

impl model::Host for Imports {
    fn context_tokens(&mut self) -> u64 {
        self.services.session.context_tokens(self.model_role())
    }

    fn count_tokens(&mut self, text: String) -> u64 {
        self.services.session.count_tokens(&text)
    }

    fn sample(&mut self, request: model::Request) -> Result<model::Answer, Error> {
        self.only_in(&ACTING, "ask the model")?;
        self.effects.samples += 1;
        let is_hook = self.phase == Phase::Hook;
        let most = if is_hook { MAX_SAMPLES_IN_A_HOOK } else { MAX_SAMPLES };
        if self.effects.samples > most {
            return Err(self.violate(format!("it asked the model more than {most} times")));
        }
        let item = |model::Message { role, text }| match role {
            model::Role::User => Item::user(text),
            model::Role::Assistant => {
                Item::Assistant(AssistantMessage { text, ..Default::default() })
            }
        };
        let mut sample = Sample {
            instructions: request.instructions,
            conversation: request.messages.into_iter().map(item).collect(),
            max_tokens: request.max_tokens.map(Into::into),
            timeout: request.timeout_seconds.map(|seconds| Duration::from_secs(seconds.into())),
            role: self.model_role(),
        };
        if is_hook {
            crate::external_call::bound(&mut sample)?;
        }
        let sampled = match self.phase {
            // Nobody can be asked from here. The user accepted this with the package.
            Phase::Hook | Phase::Compaction => {
                self.with_services(async |external| external.sample_unasked(sample).await)
            }
            _ => self.with_services(async |external| external.sample(sample).await),
        };
        sampled.map(|Sampled { text, is_cut, .. }| model::Answer { text, is_cut })
    }
}

impl Imports {
    fn model_role(&self) -> Option<ModelRole> {
        match self.phase {
            Phase::Hook => Some(ModelRole::Titles),
            Phase::Compaction => Some(ModelRole::Summaries),
            _ => None,
        }
    }
}
