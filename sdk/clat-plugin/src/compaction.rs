//! Make room in the model's context: `export!(compaction: my_function)`.

use serde::Deserialize;
use serde_json::Value;

use crate::bindings::compaction_export::exports::clat::plugin::compaction as export;
use crate::tool::Plugin;
use crate::{Error, Result};
pub use export::Summary;

#[derive(Deserialize)]
#[non_exhaustive]
pub struct Job {
    pub messages: Vec<Message>,
    /// The most messages, from the first, that may go.
    pub replaceable: usize,
    /// What the whole history may take.
    pub room_tokens: u64,
    pub keep_tokens: u64,
    pub summary_tokens: u64,
    /// What the user asked to have kept, or "".
    pub focus: String,
}

#[derive(Deserialize)]
#[non_exhaustive]
pub struct Message {
    pub role: Role,
    pub text: String,
    pub tokens: u64,
    pub calls: Vec<Call>,
    /// Their ids.
    pub images: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    User,
    Assistant,
    /// A call's result, which stays or goes with its call.
    Tool,
    /// What an earlier compaction wrote.
    Summary,
    /// Words of CLAT's or a component's.
    #[serde(other)]
    Notice,
}

#[derive(Deserialize)]
#[non_exhaustive]
pub struct Call {
    pub name: String,
    pub arguments: Value,
}

impl<P: Plugin> export::Guest for P {
    fn compact(job: String) -> Result<Summary> {
        crate::diagnostics::log_panics();
        let compact =
            P::COMPACTION.ok_or(Error::NotFound("This component does not compact.".into()))?;
        compact(serde_json::from_str(&job).map_err(|error| Error::Invalid(error.to_string()))?)
    }
}
