//! `clat acp`: CLAT in an editor, over the Agent Client Protocol on standard input and output.
//!
//! Each of the editor's sessions gets a workspace of its own, as it brings its own MCP servers.

mod content;
mod options;
mod questions;
mod session;
mod sessions;
mod updates;

use std::io;
use std::path::Path;
use std::sync::Arc;

use agent_client_protocol::v1::schema::{
    CancelNotification, CloseSessionRequest, InitializeRequest, ListSessionsRequest,
    LoadSessionRequest, NewSessionRequest, PromptRequest, SetSessionConfigOptionRequest,
    SetSessionModeRequest,
};
use agent_client_protocol::v1::{ConnectionTo, Responder};
use agent_client_protocol::{
    Agent, Client, Error, JsonRpcResponse, Lines, on_receive_notification, on_receive_request,
};
use clat_protocol::{SessionChoice, SessionInfo};
use futures_util::{SinkExt, TryStreamExt};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio_util::codec::{FramedRead, FramedWrite, LinesCodec, LinesCodecError};
use tokio_util::sync::CancellationToken;

use self::sessions::Sessions;

/// A prompt's images, in base64.
const MAX_MESSAGE_BYTES: usize = 64 << 20;

type Editor = ConnectionTo<Client>;

/// What the composition root does for the editor. Its calls block.
pub trait Backend: Send + Sync {
    /// Opens a workspace, trusted or not. `servers` are entries as in `mcp.json`, by name.
    fn open(
        &self,
        folder: &Path,
        servers: Vec<(String, Value)>,
        choice: SessionChoice,
    ) -> Result<clat_commands::Client, clat_protocol::Error>;

    /// The stored sessions of one project, or of all.
    fn sessions(&self, folder: Option<&Path>) -> Result<Vec<SessionInfo>, clat_protocol::Error>;
}

/// Serves until the editor closes its end or `stop` comes, then closes every session.
pub async fn serve(backend: Box<dyn Backend>, stop: impl Future) -> io::Result<()> {
    let sessions = Arc::new(Sessions::new(backend));
    let input =
        FramedRead::new(tokio::io::stdin(), LinesCodec::new_with_max_length(MAX_MESSAGE_BYTES))
            .map_err(unreadable);
    // An editor that has stopped reading has left, which is no failure.
    let gone = CancellationToken::new();
    let output = SinkExt::<String>::sink_map_err(
        FramedWrite::new(tokio::io::stdout(), LinesCodec::new()),
        {
            let gone = gone.clone();
            move |error| {
                gone.cancel();
                io::Error::other(error)
            }
        },
    );

    // Each request is answered from a task of its own, so that a cancel gets through meanwhile.
    macro_rules! agent_with {
        ($($request:ty => $method:ident,)*) => {
            Agent.v1().name("clat")$(.on_receive_request(
                {
                    let sessions = Arc::clone(&sessions);
                    async move |request: $request, responder, editor: Editor| {
                        tokio::spawn(Arc::clone(&sessions).$method(request, responder, editor));
                        Ok(())
                    }
                },
                on_receive_request!(),
            ))*
        };
    }
    let agent = agent_with! {
        InitializeRequest => initialize,
        NewSessionRequest => new_session,
        LoadSessionRequest => load,
        ListSessionsRequest => list,
        CloseSessionRequest => close_one,
        SetSessionModeRequest => set_mode,
        SetSessionConfigOptionRequest => set_option,
        PromptRequest => prompt,
    };
    let cancelling = Arc::clone(&sessions);
    let cancel = async move |notification: CancelNotification, _: Editor| {
        if let Ok(session) = cancelling.find(&notification.session_id) {
            session.cancel().await;
        }
        Ok(())
    };
    let served = tokio::select! {
        served = agent.on_receive_notification(cancel, on_receive_notification!()).connect_to(Lines::new(output, input)) => served.map_err(io::Error::other),
        _ = stop => Ok(()),
    };
    let served = if gone.is_cancelled() { Ok(()) } else { served };
    served.and(sessions.close().await.map_err(io::Error::other))
}

fn unreadable(error: LinesCodecError) -> io::Error {
    match error {
        LinesCodecError::Io(error) => error,
        LinesCodecError::MaxLineLengthExceeded => io::Error::other(
            "a message from the editor is over the limit of 64 MiB; attach fewer or smaller images",
        ),
    }
}

/// Messages are written as the protocol's documentation shows them, and checked by its types.
fn typed<T: DeserializeOwned>(message: Value) -> Result<T, Error> {
    serde_json::from_value(message).map_err(refusal)
}

fn respond<T: JsonRpcResponse + DeserializeOwned>(
    responder: Responder<T>,
    outcome: Result<Value, Error>,
) {
    if responder.respond_with_result(outcome.and_then(typed)).is_err() {
        tracing::debug!("the editor has gone before its response");
    }
}

/// Editors show an error's message, and seldom its data.
fn refusal(why: impl ToString) -> Error {
    Error::new(i32::from(Error::internal_error().code), why.to_string())
}

fn mistake(why: impl ToString) -> Error {
    Error::new(i32::from(Error::invalid_params().code), why.to_string())
}
