//! A scenario's project mounted in this process, as a frontend would have it.

use std::sync::Arc;

use clat_app::internal::{Route, Source};
use clat_app::{Bootstrap, Events, Project, RunOptions, SessionChoice, Setup, Trust};
use clat_host::Package;
use clat_market::Store;
use clat_protocol::{ApprovalRequest, Profile, RunEvent, ToolResult};

use crate::{PATIENCE, Scenario, Script, Server};

pub struct Mounted {
    pub project: Project,
    pub server: Server,
    events: Events,
    /// Every event that has been read so far.
    pub seen: Vec<RunEvent>,
}

/// The components in `tests/components`.
pub fn test_packages() -> Vec<Package> {
    clat_bundle::embedded!()
}

impl Scenario {
    /// Mounts the built-ins, with a new session.
    pub fn mount(&self, script: Script) -> Mounted {
        self.mount_with(script, |_| {})
    }

    pub fn mount_with(&self, script: Script, adjust: impl FnOnce(&mut Setup)) -> Mounted {
        let server = Server::start(script);
        let mut setup = self.setup(&server);
        adjust(&mut setup);
        let project = self.bootstrap().mount(Trust::Granted, setup, SessionChoice::New).unwrap();
        Mounted { events: project.subscribe(), project, server, seen: Vec::new() }
    }

    pub fn store(&self) -> Store {
        Store::open(&self.path("../storage"), clat_bundle::packages(), clat_app::internal::owners())
            .unwrap()
    }

    pub fn bootstrap(&self) -> Bootstrap {
        Bootstrap::open(&self.path("."), &self.path("../storage")).unwrap()
    }

    pub fn setup(&self, server: &Server) -> Setup {
        let mut setup = Setup::new("clat", self.store().lineup(), server.model(Profile::default()));
        setup.home = Some(self.path("../home"));
        setup
    }
}

impl Server {
    /// This server as a model, with what `profile` says of it.
    pub fn model(&self, profile: Profile) -> Arc<Route> {
        let here = Profile {
            base_url: Some(self.url()),
            model: Some("scripted".into()),
            ..Profile::default()
        };
        Arc::new(Route::new(profile.or(here), None, Source::Variables).unwrap())
    }
}

impl Mounted {
    /// Nothing follows the run in the background, so the script is the run's alone.
    pub async fn start(&self, prompt: impl Into<clat_protocol::Prompt>) {
        let mut options = RunOptions::default();
        options.stays_open = false;
        self.project.start_run(prompt, options).await.unwrap();
    }

    /// Reads events until `pick` takes one.
    pub async fn until<T>(&mut self, pick: impl Fn(&RunEvent) -> Option<T>) -> T {
        loop {
            let next = tokio::time::timeout(PATIENCE, self.events.next()).await;
            let event =
                next.ok().flatten().unwrap_or_else(|| panic!("no event after {:#?}", self.seen));
            let (picked, is_terminal) = (pick(&event), event.outcome().is_some());
            self.seen.push(event);
            match picked {
                Some(picked) => return picked,
                None => assert!(!is_terminal, "the run ended first: {:#?}", self.seen),
            }
        }
    }

    pub async fn approval(&mut self) -> ApprovalRequest {
        self.until(|event| match event {
            RunEvent::ApprovalRequested { request } => Some(request.clone()),
            _ => None,
        })
        .await
    }

    /// Returns the run's terminal event.
    pub async fn end(&mut self) -> RunEvent {
        self.until(|event| event.outcome().map(|_| event.clone())).await
    }

    /// Expects the run to complete, and returns all tool results so far.
    pub async fn completion(&mut self) -> Vec<ToolResult> {
        let end = self.end().await;
        assert!(matches!(end, RunEvent::RunCompleted { .. }), "{end:?}");
        let result = |event: &RunEvent| match event {
            RunEvent::ToolFinished { result } => Some(result.clone()),
            _ => None,
        };
        self.seen.iter().filter_map(result).collect()
    }
}
