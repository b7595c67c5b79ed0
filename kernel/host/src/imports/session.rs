//! The `session` import.

use std::sync::Arc;

use clat_permission::{Policy, Rules};
use clat_protocol::{Effect, Mode, Tier, ToolSpec};
use clat_snapshot::GitStatus;
use serde_json::json;

use super::{ACTING, Imports, Phase, parse};
use crate::bindings::{Error, session};
use crate::capabilities::lacking;
use crate::{RequestSize, Tool};

const MAX_EVENTS: usize = 16;

impl session::Host for Imports {
    fn context(&mut self) -> String {
        self.services.session.context().to_string()
    }

    fn sandbox(&mut self) -> String {
        let (access, tier) = match self.services.session.policy() {
            Policy::Mode(Mode::FullAccess) => ("full", Tier::None),
            Policy::Mode(Mode::ReadOnly) => ("read", self.services.processes.service.likely_tier()),
            _ => ("write", self.services.processes.service.likely_tier()),
        };
        let rules = Rules::new(self.services.caller.rules(), &self.services.fence);
        let folders = Vec::from_iter(rules.further_folders().into_iter().map(|it| it.shown));
        let asks = tier == Tier::Namespaces && self.services.session.can_approve();
        json!({ "tier": tier.to_string(), "access": access, "folders": folders, "asks_for_hosts": asks })
            .to_string()
    }

    fn git_status(&mut self) -> Option<String> {
        let status = self.granted().scan.then(|| GitStatus::of(&self.services.fence))??;
        Some(json!(status).to_string())
    }

    fn add_layer(&mut self, name: String, text: String) -> Result<(), Error> {
        self.only_in(&[Phase::Call], "add a layer")?;
        if !self.granted().hooks {
            return Err(self.violate(lacking("it tried to add a layer", r#""hooks": true"#)));
        }
        let added = self.services.session.add_layer(&self.component.manifest.id, name, text);
        added.map_err(Error::TooLarge)
    }

    fn server_tools(&mut self) -> Vec<String> {
        let described = |tool: &Arc<Tool>| {
            let ToolSpec { name, description, parameters, .. } = &tool.spec;
            json!({ "name": name, "description": description, "parameters": parameters, "server": tool.package() })
        };
        self.services.session.server_tools().iter().map(|it| described(it).to_string()).collect()
    }

    fn title(&mut self) -> Option<String> {
        self.services.session.title()
    }

    fn set_title(&mut self, title: String) -> Result<(), Error> {
        self.only_in(&ACTING, "name the session")?;
        if title.trim().is_empty() {
            return Err(Error::Invalid("The title is empty.".into()));
        }
        self.services.session.set_title(&self.component.manifest.id, &title);
        Ok(())
    }

    fn has_sandbox(&mut self) -> bool {
        self.services.processes.service.tier() != Tier::None
    }

    fn next_request(&mut self) -> Result<session::RequestSize, Error> {
        self.only_in(&[Phase::Command], "measure the next request")?;
        let caller = self.services.caller.clone();
        let RequestSize { parts, reserve, window } =
            self.wait(caller.next_request()).map_err(Error::Failed)?;
        let part = |(name, tokens, detail)| session::Part { name, tokens, detail };
        let parts = parts.into_iter().map(part).collect();
        Ok(session::RequestSize { parts, reserve, window })
    }

    fn latest(&mut self, tag: String) -> Option<String> {
        let is_own = self.component.manifest.events.contains(&tag);
        Some(self.services.session.latest_event(&tag).filter(|_| is_own)?.to_string())
    }

    fn append(&mut self, tag: String, data: String) -> Result<(), Error> {
        self.check_effect(Effect::SessionWrite)?;
        self.only_in(&ACTING, "write an event")?;
        if !self.component.manifest.events.contains(&tag) || self.effects.events.len() == MAX_EVENTS
        {
            return Err(self.violate(format!(
                "it wrote {tag}, which it does not own or has written too often"
            )));
        }
        let data = parse("The event", &data)?;
        let checked = self.services.session.check_event(&tag, &data, self.phase == Phase::Call);
        checked.map_err(|problem| Error::Invalid(format!("That is no {tag} event: {problem}.")))?;
        self.effects.events.push((tag, data));
        Ok(())
    }
}
