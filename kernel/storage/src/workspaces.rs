//! The workspace registry: each project's sessions in display order, and the one
//! that was selected last. The file is field for field DSH's.
//!
//! The sessions folder is the truth. The lists here only follow it.

use std::collections::{BTreeMap, HashSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{StorageError, StorageRoot, Unit};

/// The session that a project had open last.
pub struct Selection {
    pub session_id: String,
    pub time_ms: u64,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Registry {
    global: Global,
    tables: Tables,
}

impl Unit for Registry {
    const FILE: &str = "storages/workspace.json";
    const NAME: &str = "workspace";
    const VERSION: u32 = 2;
    const HOLDS: &str = "the order of your sessions; the sessions themselves are unharmed";
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Global {
    initialized: bool,
    workspace_ids: Vec<String>,
    #[serde(default)]
    archived_session_ids: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    active_workspace_id: Option<String>,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Tables {
    workspaces: BTreeMap<String, Workspace>,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Workspace {
    path: String,
    title: String,
    /// Newest first.
    session_ids: Vec<String>,
    created_at: String,
    updated_at: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    active_session_id: Option<String>,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

impl StorageRoot {
    /// Brings a project's list into line with the disk. `on_disk` is given the ids
    /// that are registered, and returns all that exist, in the order to adopt them in.
    pub fn reconcile<E: From<StorageError>>(
        &self,
        project: &str,
        on_disk: impl FnOnce(&HashSet<&str>) -> Result<Vec<String>, E>,
    ) -> Result<(), E> {
        self.update(|registry: &mut Registry| {
            let (_, workspace) = registry.workspace(project);
            let held = std::mem::take(&mut workspace.session_ids);
            let registered = held.iter().map(String::as_str).collect();
            let found = on_disk(&registered)?;
            let exists: HashSet<&String> = found.iter().collect();
            let adopted = found.iter().filter(|id| !registered.contains(id.as_str()));
            let kept = held.iter().filter(|id| exists.contains(id));
            workspace.session_ids = kept.chain(adopted).cloned().collect();
            workspace.active_session_id.take_if(|id| !exists.contains(id));

            let Registry { global, tables: Tables { workspaces, .. } } = registry;
            global.workspace_ids.retain(|id| workspaces.contains_key(id));
            let unlisted = workspaces.keys().filter(|id| !global.workspace_ids.contains(id));
            global.workspace_ids.extend(unlisted.cloned().collect::<Vec<_>>());
            global.active_workspace_id.take_if(|id| !workspaces.contains_key(id));
            Ok(())
        })
    }

    /// Tells whether the project's list was empty, as it is once the file has been lost.
    pub fn select(&self, project: &str, session_id: &str) -> Result<bool, StorageError> {
        self.update(|registry: &mut Registry| {
            let (id, workspace) = registry.workspace(project);
            let was_empty = workspace.session_ids.is_empty();
            workspace.active_session_id = Some(session_id.into());
            workspace.updated_at = now();
            if workspace.session_ids.iter().all(|id| id != session_id) {
                workspace.session_ids.insert(0, session_id.into());
            }
            registry.global.active_workspace_id = Some(id);
            Ok(was_empty)
        })
    }

    pub fn selection(&self, project: &str) -> Result<Option<Selection>, StorageError> {
        let mut workspaces = self.load::<Registry>()?.tables.workspaces.into_values();
        Ok(workspaces.find(|workspace| workspace.path == project).and_then(|workspace| {
            let time = workspace.updated_at.parse::<Timestamp>().ok()?;
            let time_ms = time.as_millisecond().try_into().ok()?;
            Some(Selection { session_id: workspace.active_session_id?, time_ms })
        }))
    }
}

impl Registry {
    /// The project's workspace and its id, added if it is new.
    fn workspace(&mut self, project: &str) -> (String, &mut Workspace) {
        let Self { global, tables: Tables { workspaces, .. } } = self;
        let known = workspaces.iter().find(|(_, workspace)| workspace.path == project);
        let id = known.map_or_else(clat_protocol::new_id, |(id, _)| id.clone());
        let workspace = workspaces.entry(id.clone()).or_insert_with(|| {
            global.initialized = true;
            global.workspace_ids.push(id.clone());
            let title = project.rsplit('/').find(|name| !name.is_empty()).unwrap_or(project).into();
            Workspace {
                path: project.into(),
                title,
                created_at: now(),
                updated_at: now(),
                ..Workspace::default()
            }
        });
        (id, workspace)
    }
}

fn now() -> String {
    format!("{:.3}", Timestamp::now())
}
