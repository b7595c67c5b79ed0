//! What an interactive frontend shows around the conversation.

use std::sync::Arc;

use clat_protocol::{Mode, Status, Tier};

use super::Project;
use crate::Error;

/// The key under which a component's `state` holds a view to keep in sight.
const STANDING_VIEW: &str = "standing-view";

impl Project {
    pub async fn status(&self) -> Result<Status, Error> {
        let processes = Arc::clone(&self.current().session.processes);
        let tier = self.kernel.blocking(move |_| Ok(processes.tier())).await?;
        let (context, mode, recorder) = (self.context_usage(), self.mode(), self.recorder());
        let standing_views =
            recorder.state().values(STANDING_VIEW).flat_map(serde_json::from_str).collect();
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
