//! The editor's requests, and the sessions that it has open.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use agent_client_protocol::Error;
use agent_client_protocol::v1::Responder;
use agent_client_protocol::v1::schema::{
    CloseSessionRequest, CloseSessionResponse, InitializeRequest, InitializeResponse,
    ListSessionsRequest, ListSessionsResponse, LoadSessionRequest, LoadSessionResponse, McpServer,
    NewSessionRequest, NewSessionResponse, PromptRequest, PromptResponse, SessionId,
    SetSessionConfigOptionRequest, SetSessionConfigOptionResponse, SetSessionModeRequest,
    SetSessionModeResponse,
};
use clat_protocol::{Command, SessionChoice, SessionInfo};
use futures_util::future::join_all;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::session::Session;
use crate::{Backend, Editor, content, mistake, options, refusal, respond};

pub(crate) struct Sessions {
    backend: Box<dyn Backend>,
    open: Mutex<HashMap<String, Arc<Session>>>,
    /// The editor can draw a form.
    has_forms: AtomicBool,
}

impl Sessions {
    pub(crate) fn new(backend: Box<dyn Backend>) -> Self {
        Self { backend, open: Mutex::default(), has_forms: false.into() }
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
        let described = async {
            let session = opened.clone()?;
            let mut settings = session.settings().await?;
            settings["sessionId"] = json!(session.id);
            Ok(settings)
        };
        respond(responder, described.await);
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
            // One whose process has ended is opened anew too.
            let id = request.session_id.to_string();
            let is_astray = |held: &String, session: &mut Arc<Session>| {
                let behind = session.client.session();
                if *held == id {
                    behind.id() != id || behind.is_closed()
                } else {
                    behind.id() == id
                }
            };
            let astray: Vec<_> = self.open.lock().extract_if(is_astray).collect();
            for (_, session) in astray {
                session.close().await.map_err(refusal)?;
            }
            let session = match self.find(&request.session_id) {
                Ok(session) => {
                    session.replay().await?;
                    session
                }
                Err(_) => {
                    let choice = SessionChoice::Id(id);
                    self.mount(&request.cwd, &request.mcp_servers, choice, editor).await?
                }
            };
            session.settings().await
        };
        respond(responder, loaded.await);
    }

    pub(crate) async fn list(
        self: Arc<Self>,
        request: ListSessionsRequest,
        responder: Responder<ListSessionsResponse>,
        _: Editor,
    ) {
        let row = |info: SessionInfo| {
            let updated = jiff::Timestamp::from_millisecond(info.last_activity_ms.cast_signed())
                .ok()
                .map(|time| time.to_string());
            Some(
                json!({ "sessionId": info.id, "cwd": info.project?, "title": info.title, "updatedAt": updated }),
            )
        };
        let listing =
            tokio::task::spawn_blocking(move || self.backend.sessions(request.cwd.as_deref()));
        let listed = listing.await.map_err(refusal).and_then(|listed| listed.map_err(refusal));
        let rows = listed.map(|all| all.into_iter().filter_map(row).collect::<Value>());
        respond(responder, rows.map(|rows| json!({ "sessions": rows })));
    }

    pub(crate) async fn close_one(
        self: Arc<Self>,
        request: CloseSessionRequest,
        responder: Responder<CloseSessionResponse>,
        _: Editor,
    ) {
        let closed = async {
            let session = self.find(&request.session_id)?;
            self.open.lock().retain(|_, held| !Arc::ptr_eq(held, &session));
            session.cancel().await;
            session.close().await.map(|()| json!({})).map_err(refusal)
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
            let session = self.find(&request.session_id)?.client.session();
            let mode = request.mode_id.to_string().parse().map_err(mistake)?;
            session.command(Command::SetMode(mode)).await.map(|_| json!({})).map_err(refusal)
        };
        respond(responder, set.await);
    }

    pub(crate) async fn set_option(
        self: Arc<Self>,
        request: SetSessionConfigOptionRequest,
        responder: Responder<SetSessionConfigOptionResponse>,
        _: Editor,
    ) {
        let set = async {
            let (session, given) = (self.find(&request.session_id)?, json!(request));
            let value = given["value"].as_str().unwrap_or_default();
            options::set(&session.client, &request.config_id.to_string(), value).await?;
            Ok(json!({ "configOptions": session.settings().await?["configOptions"] }))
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
        self.open
            .lock()
            .get(&id.to_string())
            .cloned()
            .ok_or_else(|| mistake(format!("the session {id} is not open; load it first")))
    }

    pub(crate) async fn close(&self) -> Result<(), clat_protocol::Error> {
        let all = std::mem::take(&mut *self.open.lock());
        join_all(all.values().map(|session| session.close())).await.into_iter().collect()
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
        let servers = servers.iter().map(|server| content::server(&json!(server))).collect();
        let is_loaded = choice != SessionChoice::New;
        let (sessions, folder) = (Arc::clone(self), folder.to_owned());
        let opened =
            tokio::task::spawn_blocking(move || sessions.backend.open(&folder, servers, choice));
        let client = opened.await.map_err(refusal)?.map_err(refusal)?;
        let has_forms = self.has_forms.load(Ordering::Relaxed);
        let session = Session::start(client, editor, has_forms, is_loaded).await?;
        self.open.lock().insert(session.id.clone(), Arc::clone(&session));
        Ok(session)
    }
}
