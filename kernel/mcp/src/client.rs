//! CLAT's end of a connection. What a server asks for is passed to the call that is waiting on it.

// Sampling and roots are on their way out of the protocol, and servers still use them.
#![allow(deprecated)]

use std::sync::Arc;

use clat_host::Capabilities;
use parking_lot::Mutex;
use rmcp::model::{
    ClientInfo, CreateMessageRequestParams, CreateMessageResult, CustomRequest, CustomResult,
    ElicitRequestParams, ElicitResult, ListRootsResult, ProgressNotificationParam, ProtocolVersion,
};
use rmcp::service::{NotificationContext, RequestContext};
use rmcp::{ClientHandler, ErrorData, RoleClient};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::{Notify, mpsc, oneshot};
use url::Url;

pub(crate) const HOST_SERVICES: &str = "clat/hostServices";
pub(crate) const SAMPLING: &str = "sampling/createMessage";
pub(crate) const ELICITATION: &str = "elicitation/create";
const MAX_QUEUED: usize = 16;

pub(crate) struct Client {
    pub(crate) granted: Capabilities,
    pub(crate) project: Option<Url>,
    pub(crate) tools_changed: Arc<Notify>,
    pub(crate) listener: Mutex<Option<mpsc::Sender<Incoming>>>,
}

pub(crate) enum Incoming {
    Request { method: String, params: Value, reply: oneshot::Sender<Result<Value, ErrorData>> },
    Progress(String),
}

impl Client {
    /// Requests are served for as long as the result is held.
    pub(crate) fn listen(&self) -> mpsc::Receiver<Incoming> {
        let (sender, incoming) = mpsc::channel(MAX_QUEUED);
        *self.listener.lock() = Some(sender);
        incoming
    }

    fn pass_on(&self, incoming: Incoming) {
        if let Some(listener) = &*self.listener.lock() {
            let _ = listener.try_send(incoming);
        }
    }

    async fn forward<T: DeserializeOwned>(
        &self,
        method: &str,
        params: Value,
        request: RequestContext<RoleClient>,
    ) -> Result<T, ErrorData> {
        let (reply, answer) = oneshot::channel();
        self.pass_on(Incoming::Request { method: method.into(), params, reply });
        let unserved = format!(
            "CLAT serves requests only during a call to this server, {MAX_QUEUED} at a time."
        );
        match request.ct.run_until_cancelled(answer).await {
            Some(Ok(answer)) => serde_json::from_value(answer?)
                .map_err(|error| ErrorData::internal_error(error.to_string(), None)),
            _ => Err(ErrorData::invalid_request(unserved, None)),
        }
    }
}

impl ClientHandler for Client {
    fn get_info(&self) -> ClientInfo {
        let Capabilities { sampling, elicitation, host_context, host_tools, .. } = &self.granted;
        let services = json!({ "version": "0.1.0", "context": host_context, "tools": host_tools });
        let offers = [
            (*sampling, "sampling", json!({})),
            (*elicitation, "elicitation", json!({ "form": {} })),
            (*host_context, "roots", json!({})),
            (
                *host_context || !host_tools.is_empty(),
                "experimental",
                json!({ HOST_SERVICES: services }),
            ),
        ];
        let offers =
            offers.into_iter().filter_map(|(is_on, name, offer)| is_on.then_some((name, offer)));
        let info = json!({
            "protocolVersion": ProtocolVersion::LATEST_WITH_INITIALIZE,
            "capabilities": Value::from_iter(offers),
            "clientInfo": { "name": "clat", "version": env!("CARGO_PKG_VERSION") },
        });
        serde_json::from_value(info).expect("every connection has this shape")
    }

    async fn create_message(
        &self,
        params: CreateMessageRequestParams,
        request: RequestContext<RoleClient>,
    ) -> Result<CreateMessageResult, ErrorData> {
        self.forward(SAMPLING, json!(params), request).await
    }

    async fn create_elicitation(
        &self,
        params: ElicitRequestParams,
        request: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        self.forward(ELICITATION, json!(params), request).await
    }

    async fn on_custom_request(
        &self,
        custom: CustomRequest,
        request: RequestContext<RoleClient>,
    ) -> Result<CustomResult, ErrorData> {
        self.forward(&custom.method, custom.params.unwrap_or_default(), request).await
    }

    async fn list_roots(
        &self,
        _: RequestContext<RoleClient>,
    ) -> Result<ListRootsResult, ErrorData> {
        let roots = self
            .project
            .iter()
            .filter(|_| self.granted.host_context)
            .map(|uri| json!({ "uri": uri, "name": "project" }));
        Ok(serde_json::from_value(json!({ "roots": Value::from_iter(roots) })).unwrap_or_default())
    }

    async fn on_progress(
        &self,
        params: ProgressNotificationParam,
        _: NotificationContext<RoleClient>,
    ) {
        let count = params
            .total
            .map_or(params.progress.to_string(), |total| format!("{} of {total}", params.progress));
        self.pass_on(Incoming::Progress(params.message.unwrap_or(count)));
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.tools_changed.notify_one();
    }
}
