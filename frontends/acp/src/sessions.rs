//! The editor's requests, and the sessions that it has open.

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use agent_client_protocol::Error;
use agent_client_protocol::v1::Responder;
use agent_client_protocol::v1::schema::{
    CloseSessionRequest, CloseSessionResponse, InitializeRequest, InitializeResponse,
    ListSessionsRequest, ListSessionsResponse, LoadSessionRequest, LoadSessionResponse, McpServer,
    NewSessionRequest, NewSessionResponse, PromptRequest, PromptResponse, SessionId,
    SetSessionModeRequest, SetSessionModeResponse,
};
use clat_app::{Archive, Bootstrap, Scope, SessionChoice, Trust};
use clat_protocol::SessionInfo;
use serde_json::{Value, json};

use crate::session::Session;
use crate::{Editor, Launch, content, mistake, refusal, respond, updates};

pub(crate) struct Sessions {
    launch: Launch,
    open: Mutex<HashMap<String, Arc<Session>>>,
    /// The editor can draw a form.
    has_forms: AtomicBool,
}

impl Sessions {
    pub(crate) fn new(launch: Launch) -> Self {
        Self { launch, open: Mutex::default(), has_forms: false.into() }
    }

    pub(crate) async fn initialize(
        self: Arc<Self>,
        request: InitializeRequest,
        responder: Responder<InitializeResponse>,
        _: Editor,
    ) {
        self.has_forms.store(
            request.client_capabilities.elicitation.is_some_and(|can| can.form.is_some()),
            Ordering::Relaxed,
        );
        let capabilities = json!({
            "loadSession": true,
            "promptCapabilities": { "image": true, "embeddedContext": true },
            "mcpCapabilities": { "http": true },
            "sessionCapabilities": { "list": {}, "close": {} },
        });
        let info = json!({ "name": "clat", "title": "CLAT", "version": env!("CARGO_PKG_VERSION") });
        respond(
            responder,
            Ok(
                json!({ "protocolVersion": 1, "agentCapabilities": capabilities, "agentInfo": info }),
            ),
        );
    }

    pub(crate) async fn new_session(
        self: Arc<Self>,
        request: NewSessionRequest,
        responder: Responder<NewSessionResponse>,
        editor: Editor,
    ) {
        let opened =
            self.mount(&request.cwd, &request.mcp_servers, SessionChoice::New, editor).await;
        let described = |session: &Arc<Session>| json!({ "sessionId": session.id, "modes": updates::modes(session.project.mode()) });
        respond(responder, opened.as_ref().map(described).map_err(Clone::clone));
        // The editor does not know the session before the response.
        if let Ok(session) = opened {
            session.report_status().await;
        }
    }

    pub(crate) async fn load(
        self: Arc<Self>,
        request: LoadSessionRequest,
        responder: Responder<LoadSessionResponse>,
        editor: Editor,
    ) {
        let loaded = async {
            // After a command such as `/new`, one of the editor's ids has another session behind it.
            let id = request.session_id.to_string();
            let is_astray = |held: &String, session: &mut Arc<Session>| {
                (*held == id) != (session.project.session_id() == id)
            };
            let astray: Vec<_> = self.open().extract_if(is_astray).collect();
            for (_, session) in astray {
                session.project.close().await.map_err(refusal)?;
            }
            let session = match self.find(&request.session_id) {
                Ok(session) => session,
                Err(_) => {
                    self.mount(
                        &request.cwd,
                        &request.mcp_servers,
                        SessionChoice::Id(request.session_id.to_string()),
                        editor,
                    )
                    .await?
                }
            };
            session.replay().await;
            Ok(json!({ "modes": updates::modes(session.project.mode()) }))
        };
        respond(responder, loaded.await);
    }

    pub(crate) async fn list(
        self: Arc<Self>,
        request: ListSessionsRequest,
        responder: Responder<ListSessionsResponse>,
        _: Editor,
    ) {
        let (folder, scope) = request
            .cwd
            .as_deref()
            .map_or((Path::new("/"), Scope::Everywhere), |cwd| (cwd, Scope::Project));
        let row = |info: SessionInfo| {
            let updated = jiff::Timestamp::from_millisecond(info.last_activity_ms.cast_signed())
                .ok()
                .map(|time| time.to_string());
            Some(
                json!({ "sessionId": info.id, "cwd": info.project?, "title": info.title, "updatedAt": updated }),
            )
        };
        let listed = Archive::open(folder, &self.launch.storage_root)
            .and_then(|archive| archive.list(scope, None));
        respond(
            responder,
            listed
                .map(
                    |all| json!({ "sessions": all.into_iter().filter_map(row).collect::<Value>() }),
                )
                .map_err(refusal),
        );
    }

    pub(crate) async fn close_one(
        self: Arc<Self>,
        request: CloseSessionRequest,
        responder: Responder<CloseSessionResponse>,
        _: Editor,
    ) {
        let closed = async {
            let session = self.find(&request.session_id)?;
            self.open().retain(|_, held| !Arc::ptr_eq(held, &session));
            session.cancel();
            session.project.close().await.map(|()| json!({})).map_err(refusal)
        };
        respond(responder, closed.await);
    }

    pub(crate) async fn set_mode(
        self: Arc<Self>,
        request: SetSessionModeRequest,
        responder: Responder<SetSessionModeResponse>,
        _: Editor,
    ) {
        let set = async {
            let project = &self.find(&request.session_id)?.project;
            project.set_mode(request.mode_id.to_string().parse().map_err(mistake)?);
            project.save().await.map(|()| json!({})).map_err(refusal)
        };
        respond(responder, set.await);
    }

    pub(crate) async fn prompt(
        self: Arc<Self>,
        request: PromptRequest,
        responder: Responder<PromptResponse>,
        _: Editor,
    ) {
        let turn = async { self.find(&request.session_id)?.prompt(&json!(request.prompt)).await };
        respond(responder, turn.await.map(|reason| json!({ "stopReason": reason })));
    }

    pub(crate) fn find(&self, id: &SessionId) -> Result<Arc<Session>, Error> {
        self.open()
            .get(&id.to_string())
            .cloned()
            .ok_or_else(|| mistake(format!("the session {id} is not open; load it first")))
    }

    pub(crate) async fn close(&self) -> Result<(), clat_app::Error> {
        let all = std::mem::take(&mut *self.open());
        futures_util::future::join_all(all.values().map(|session| session.project.close()))
            .await
            .into_iter()
            .collect()
    }

    async fn mount(
        self: &Arc<Self>,
        folder: &Path,
        servers: &[McpServer],
        choice: SessionChoice,
        editor: Editor,
    ) -> Result<Arc<Session>, Error> {
        if !folder.is_absolute() {
            return Err(mistake("`cwd` has to be an absolute path"));
        }
        let (sessions, folder, servers) = (
            Arc::clone(self),
            folder.to_owned(),
            servers.iter().map(|server| content::server(&json!(server))).collect(),
        );
        let mount = move || {
            let Launch { storage_root, setup, trusts_all } = &sessions.launch;
            let mut setup = setup()?;
            setup.servers = servers;
            Bootstrap::open(&folder, storage_root)?.mount(
                if *trusts_all { Trust::Granted } else { Trust::Later },
                setup,
                choice,
            )
        };
        let project =
            tokio::task::spawn_blocking(mount).await.map_err(refusal)?.map_err(refusal)?;
        let session = Session::start(project, editor, self.has_forms.load(Ordering::Relaxed));
        self.open().insert(session.id.clone(), Arc::clone(&session));
        Ok(session)
    }

    fn open(&self) -> MutexGuard<'_, HashMap<String, Arc<Session>>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
