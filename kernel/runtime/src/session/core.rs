//! A session's state with its model, from which the scope of each run and command is made.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use clat_agent::{
    ActiveModel, ChildSessions, Children, Environment, Lessons, RunScope, SessionState, Work,
    blocking,
};
use clat_journal::Opened;
use clat_protocol::{Error, ModelInfo, RunEvent};
use clat_storage::Preferences;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::model_selection::{ModelSelection, Selected};
use crate::preferences;
use crate::storage::ProjectStorage;

/// What a workspace shares with its sessions.
pub(crate) struct Shared {
    pub(crate) storage: ProjectStorage,
    pub(crate) model: Arc<ModelSelection>,
    pub(crate) children: Weak<dyn ChildSessions>,
    pub(crate) is_trusted: AtomicBool,
    /// The user has yet to be told which of its files for agents are not used.
    pub(crate) is_newly_trusted: AtomicBool,
    pub(crate) is_reconciled: AtomicBool,
    /// The id of the session that the user is in. Others may run beside it.
    pub(crate) selected: Mutex<String>,
    pub(crate) client_commands: &'static [&'static str],
}

impl Shared {
    /// Brings the registry of sessions into line with the disk. It blocks, and the longer the more
    /// sessions there are, so it waits for the first listing.
    pub(crate) fn reconcile_once(&self) -> Result<(), Error> {
        if self.is_trusted.load(Ordering::Relaxed)
            && !self.is_reconciled.swap(true, Ordering::Relaxed)
        {
            self.storage.sessions.reconcile(&self.storage.project)?;
        }
        Ok(())
    }
}

pub(super) struct Core {
    pub(super) shared: Arc<Shared>,
    environment: Arc<Environment>,
    pub(super) state: Arc<SessionState>,
    /// With the generation of the model that they are about.
    lessons: Mutex<Option<(u64, Arc<Lessons>)>>,
    /// The scope of the latest run, whose offer stands until the components are asked again.
    latest: Mutex<Option<Arc<RunScope>>>,
}

impl Core {
    pub(super) fn open(
        shared: Arc<Shared>,
        environment: Arc<Environment>,
        mut opened: Opened,
    ) -> Result<Self, Error> {
        opened.repairs.extend(environment.snapshots.finish_restore());
        let has_begun = opened.state.summary.next_seq > 0;
        let state = Arc::new(SessionState::open(&environment, opened)?);
        // A mistake in the settings is reported by the first run.
        if has_begun {
            state.changes.follow(&preferences::for_cleaning(&shared.storage.root));
            state.recover_changes(&shared.storage.root);
        }
        Ok(Self { shared, environment, state, lessons: Mutex::default(), latest: Mutex::default() })
    }

    pub(super) fn environment(&self) -> &Environment {
        &self.environment
    }

    pub(super) fn model(&self) -> ModelInfo {
        self.shared.model.selected().model.info().clone()
    }

    pub(super) fn announce_model(&self) {
        self.state.recorder.announce(RunEvent::ModelChanged { model: self.model() });
    }

    /// For work that may act, under the user's present settings.
    pub(super) fn scope(
        &self,
        work: Work,
        cancel: CancellationToken,
    ) -> Result<Arc<RunScope>, Error> {
        let preferences = preferences::load(&self.shared.storage.root)?;
        self.environment.fence.load_restrictions()?;
        self.state.changes.follow(&preferences);
        Ok(self.scope_with(work, preferences, cancel))
    }

    /// For work that only reads, which a mistake in the settings must not stop.
    pub(super) fn reading_scope(&self) -> Arc<RunScope> {
        self.scope_with(Work::Command, Preferences::default(), CancellationToken::new())
    }

    pub(super) fn set_latest_run(&self, scope: &Arc<RunScope>) {
        *self.latest.lock() = Some(Arc::clone(scope));
    }

    /// Makes the disk and the memory agree again after a failed write: by writing what
    /// was left over, or else by going on from what the disk really holds.
    pub(super) async fn recover(&self) -> Result<(), Error> {
        let recorder = &self.state.recorder;
        if recorder.health().is_ok() {
            return recorder.save_backlog().await;
        }
        if let Err(error) = recorder.close().await {
            tracing::warn!(%error, "the journal is opened again");
        }
        let mode = recorder.mode();
        let (shared, header) = (Arc::clone(&self.shared), recorder.header.clone());
        let client = self.environment.client;
        let opened = blocking(move || shared.storage.reopen(header, client)).await?;
        self.state.write_to(opened, &self.environment)?;
        if recorder.mode() != mode {
            recorder.set_mode(mode);
        }
        Ok(())
    }

    fn scope_with(
        &self,
        work: Work,
        preferences: Preferences,
        cancel: CancellationToken,
    ) -> Arc<RunScope> {
        let (environment, state) = (Arc::clone(&self.environment), Arc::clone(&self.state));
        let latest = self.latest.lock().clone();
        RunScope::new(
            environment,
            state,
            self.active_model(),
            (work, preferences),
            latest.as_deref(),
            Children::new(self.shared.children.clone()),
            cancel,
        )
    }

    fn active_model(&self) -> ActiveModel {
        let Selected { model, generation, .. } = self.shared.model.selected();
        let mut held = self.lessons.lock();
        held.take_if(|(of, _)| *of != generation);
        let recall =
            || (generation, Lessons::recall(model.info(), &self.state.recorder.state()).into());
        let lessons = Arc::clone(&held.get_or_insert_with(recall).1);
        ActiveModel { model, lessons }
    }
}
