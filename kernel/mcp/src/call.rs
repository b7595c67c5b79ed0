//! One call to a server's tool, and the requests that the server makes meanwhile.

use std::sync::Arc;
use std::time::Duration;

use clat_host::{CallError, Capabilities, External, ExternalCall, Reply};
use clat_permission::Outside;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use rmcp::model::{CallToolRequestParams, ClientNotification, CustomNotification};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};

use crate::client::{HOST_SERVICES, Incoming};
use crate::link::{Connection, Link};
use crate::{requests, resources, results};

/// Progress keeps a call alive for this long, unless its server is given longer.
const LONGEST: Duration = Duration::from_secs(600);

pub(crate) struct RemoteTool {
    pub(crate) link: Arc<Link>,
    /// As the server has it.
    pub(crate) name: String,
    pub(crate) facts: Outside,
    /// It is one of the two that stand for the server's resources.
    pub(crate) is_for_resources: bool,
}

impl External for RemoteTool {
    fn facts(&self) -> &Outside {
        &self.facts
    }

    fn own_name(&self) -> &str {
        &self.name
    }

    fn capabilities(&self) -> &Capabilities {
        &self.link.definition.granted
    }

    fn call<'a>(
        &'a self,
        arguments: Value,
        mut external: ExternalCall<'a>,
    ) -> BoxFuture<'a, Result<Reply, CallError>> {
        let called = async move {
            let connection = external.unless_cancelled(self.link.connection()).await?;
            let connection = connection.map_err(|problem| self.failure(&problem))?;
            let result = self.exchange(&connection, arguments, &mut external).await?;
            results::reply(&result, &mut external)
        };
        called.boxed()
    }
}

impl RemoteTool {
    /// Dropping the request tells the server that it is cancelled.
    async fn exchange(
        &self,
        connection: &Connection,
        arguments: Value,
        external: &mut ExternalCall<'_>,
    ) -> Result<Value, CallError> {
        let (service, silence) = (&connection.service, self.link.definition.silence);
        let mut incoming = service.service().listen();
        let mut params = CallToolRequestParams::new(self.name.clone());
        params.arguments = arguments.as_object().cloned();
        let takes_context = service.peer_info().is_some_and(|peer| {
            json!(peer.capabilities)["experimental"][HOST_SERVICES].is_object()
        });
        let context = external.context().ok().filter(|_| takes_context);
        let mut request = std::pin::pin!(async {
            if let Some(context) = context {
                let changed = CustomNotification::new("clat/context/changed", Some(context));
                service.send_notification(ClientNotification::CustomNotification(changed)).await?;
            }
            if self.is_for_resources {
                return resources::call(service, &self.name, &arguments).await;
            }
            service.call_tool(params).await.map(|result| json!(result))
        });

        let mut end = Instant::now() + LONGEST.max(silence);
        let error = loop {
            let deadline = end.min(Instant::now() + silence);
            let next = tokio::select! {
                biased;
                outcome = external.unless_cancelled(&mut request) => match outcome? {
                    Ok(result) => return Ok(result),
                    Err(error) => break error,
                },
                () = sleep_until(deadline) => return Err(self.too_slow(deadline == end)),
                Some(next) = incoming.recv() => next,
            };
            match next {
                Incoming::Progress(text) => external.show_progress(text + "\n"),
                Incoming::Request { method, params, mut reply } => {
                    let began = Instant::now();
                    let answer = requests::serve(&method, params, external, reply.closed()).await;
                    // What was refused at once is no reason to wait any longer.
                    end += if answer.is_ok() { began.elapsed() } else { Duration::ZERO };
                    let _ = reply.send(answer);
                }
            }
        };
        Err(self.failure(&self.link.explain(connection, error).await))
    }

    fn too_slow(&self, is_at_end: bool) -> CallError {
        let silence = self.link.definition.silence;
        let (what, limit) = if is_at_end {
            ("did not finish", LONGEST.max(silence))
        } else {
            ("said nothing", silence)
        };
        let problem = format!(
            "it {what} in {} s, so the call was cancelled and may have partly run{}",
            limit.as_secs(),
            self.link.definition.advice("callSeconds")
        );
        self.failure(&self.link.tail.explain(&problem))
    }

    fn failure(&self, problem: &str) -> CallError {
        CallError::failed(format!("The MCP server {} failed: {problem}", self.facts.server))
    }
}
