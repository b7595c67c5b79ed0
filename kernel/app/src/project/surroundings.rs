//! What an interactive frontend shows around the conversation.

use std::sync::Arc;

use clat_protocol::{Effect, Mode, Status, Tier};

use super::Project;
use crate::Error;

/// The key under which a component's `state` holds a view to keep in sight.
const STANDING_VIEW: &str = "standing-view";

impl Project {
    pub async fn status(&self) -> Result<Status, Error> {
        let session = self.current().session.clone();
        let processes = Arc::clone(&session.processes);
        let tier = self.kernel.blocking(move |_| Ok(processes.tier())).await?;
        if !session.live().is_running && self.is_trusted() {
            self.find_commands().await;
        }
        let (context, mode) = (self.context_usage(), self.mode());
        let standing = self
            .kernel
            .host
            .manifests()
            .filter_map(|manifest| session.value(&manifest.id, STANDING_VIEW));
        let standing_views = standing.flat_map(|json| serde_json::from_str(&json)).collect();
        Ok(Status {
            session: self.session_info(),
            model: self.model(),
            mode,
            sandbox: Some(if mode == Mode::FullAccess { Tier::None } else { tier }),
            context_tokens: context.input(),
            window_tokens: context.window,
            standing_views,
            commands: self.commands(),
        })
    }

    /// The strongest that a tool can have.
    #[doc(hidden)]
    pub fn effect_of(&self, tool: &str) -> Option<Effect> {
        let mut all = self.kernel.host.tools().iter().cloned().chain(self.kernel.servers.offer().0);
        all.find(|each| each.spec.name == tool).map(|tool| tool.effect)
    }

    /// The local server's saved credential. `fresh` takes its place if there is none, or with `rotate`.
    #[doc(hidden)]
    pub fn web_token(&self, fresh: &str, rotate: bool) -> Result<String, Error> {
        Ok(self.kernel.root.web_token(fresh, rotate)?)
    }

    /// Without what is ignored or secret. A folder ends in a slash.
    pub async fn paths(&self) -> Result<Vec<String>, Error> {
        self.kernel.blocking(|kernel| Ok(clat_host::project_paths(&kernel.fence))).await
    }

    /// Oldest first.
    pub async fn past_inputs(&self) -> Result<Vec<String>, Error> {
        self.kernel.blocking(|kernel| Ok(kernel.root.past_inputs(&kernel.project)?)).await
    }

    pub async fn remember_input(&self, text: String) -> Result<(), Error> {
        let kernel = Arc::clone(&self.kernel);
        let write = move || kernel.root.remember_input(&kernel.project, &text);
        Ok(self.background.spawn_blocking(write).await.map_err(|_| Error::Closed)??)
    }
}
