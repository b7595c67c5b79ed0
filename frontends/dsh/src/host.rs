//! The web host: calls to it, and starting one where none listens.

use std::path::PathBuf;
use std::time::Duration;

use clat_protocol::{Error, new_id};
use futures_util::{Stream, StreamExt, future, stream};
use reqwest::{Client, StatusCode, redirect};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use url::Url;

use crate::companion::Companion;
use crate::{list, string};

const PROBE_TIME: Duration = Duration::from_secs(10);
const CALL_TIME: Duration = Duration::from_secs(60);
/// One may wait for a model, as `/compact` does.
const COMMAND_TIME: Duration = Duration::from_secs(1800);
const START_TIME: Duration = Duration::from_secs(120);
const RETRY: Duration = Duration::from_millis(200);

pub(crate) struct Host {
    pub(crate) url: Url,
    client: Client,
    folder: PathBuf,
    /// The one that CLAT has started, and so the only one that it stops.
    own: Mutex<Option<Companion>>,
}

impl Host {
    pub(crate) fn new(address: &str, folder: &str) -> Result<Self, Error> {
        let is_local =
            |url: &Url| url.scheme() == "http" && clat_protocol::is_loopback(url.host_str());
        // It is not repeated, as it may hold a token.
        let refusal = "DSH's address has to be on this machine, as http://127.0.0.1:3080 is; use an ssh tunnel for another";
        let url = Url::parse(address).ok().filter(is_local).and_then(|url| url.join("/").ok());
        let client = Client::builder().no_proxy().redirect(redirect::Policy::none()).build();
        Ok(Self {
            url: url.ok_or(Error::invalid(refusal))?,
            client: client.map_err(|error| Error::invalid(error.to_string()))?,
            folder: folder.into(),
            own: Mutex::default(),
        })
    }

    /// False if nothing listens. An error if something does that CLAT cannot speak to.
    pub(crate) async fn is_there(&self) -> Result<bool, Error> {
        let url = &self.url;
        let stranger = |why: String| {
            Error::invalid(format!(
                "what listens at {url} is not a DSH web host ({why}); choose another --port"
            ))
        };
        match self
            .post("host.describe", request(&new_id(), "host.describe", json!({})))
            .timeout(PROBE_TIME)
            .send()
            .await
        {
            Err(error) if error.is_connect() => Ok(false),
            Err(error) => Err(stranger(error.without_url().to_string())),
            Ok(response)
                if matches!(
                    response.status(),
                    StatusCode::UNAUTHORIZED | StatusCode::NOT_FOUND
                ) =>
            {
                Err(Error::invalid(format!(
                    "the host at {url} answers HTTP {}, as DSH does from version 0.1.2 on. CLAT speaks the web protocol of DSH 0.1.0 and 0.1.1; start one of those",
                    response.status().as_u16()
                )))
            }
            Ok(response) => match body(response).await {
                Ok(answer) if answer["type"] == "server-response" => Ok(true),
                Ok(_) => Err(stranger("its answer is not DSH's".into())),
                Err(why) => Err(stranger(why)),
            },
        }
    }

    pub(crate) async fn start(&self) -> Result<(), Error> {
        let port = self.url.port_or_known_default().unwrap_or_default().to_string();
        let failure = |why: String| {
            Error::invalid(format!(
                "nothing listens at {}, and `dsh web` {why}\nInstall DSH so that `dsh` is on your PATH, or start it yourself",
                self.url
            ))
        };
        let started = Companion::start(&["dsh", "web", "--no-open", "--port", &port], &self.folder);
        let mut own = self.own.lock().await;
        let host = own.insert(started.map_err(|error| failure(format!("cannot start: {error}")))?);
        // It listens a moment before its routes are there.
        let ready = async {
            while self.is_there().await != Ok(true) {
                tokio::time::sleep(RETRY).await;
            }
        };
        tokio::select! {
            ready = tokio::time::timeout(START_TIME, ready) => match ready {
                Ok(()) => Ok(()),
                Err(_) => Err(self.is_there().await.err().unwrap_or(failure("did not listen in two minutes.".into()))),
            },
            said = host.ended() => Err(failure(format!("has ended: {said}"))),
        }
    }

    /// Forgets the host that CLAT has started, if it has ended. So only one caller gets true.
    pub(crate) async fn take_ended_own(&self) -> bool {
        self.own.lock().await.take_if(|host| host.has_ended()).is_some()
    }

    pub(crate) async fn stop_own(&self) {
        if let Some(host) = self.own.lock().await.take() {
            host.stop().await;
        }
    }

    pub(crate) async fn call(&self, method: &str, payload: Value) -> Result<Value, Error> {
        self.call_as(&new_id(), method, payload).await
    }

    /// The host keeps a prompt's `rpc_id` with its message.
    pub(crate) async fn call_as(
        &self,
        rpc_id: &str,
        method: &str,
        payload: Value,
    ) -> Result<Value, Error> {
        let mut result =
            self.exchange(method, request(rpc_id, method, payload)).await?["result"].take();
        match result["ok"] == true {
            true => Ok(result["value"].take()),
            false => {
                Err(Error::invalid(format!("DSH says: {}", string(&result["error"]["message"]))))
            }
        }
    }

    /// Answers something that the host has pushed.
    pub(crate) async fn respond(&self, rpc_id: &str, result: Value) -> Result<(), Error> {
        let response = json!({ "type": "client-response", "rpcId": rpc_id, "result": result });
        let receipt = self.exchange("respond", response).await?;
        match receipt["accepted"] == true {
            true => Ok(()),
            false if receipt["reason"] == "not-pending" => Err(Error::not_pending()),
            false => Err(Error::invalid(format!(
                "DSH did not take that answer: {}",
                string(&receipt["reason"])
            ))),
        }
    }

    /// The latest first, with no subagent's.
    pub(crate) async fn sessions(&self) -> Result<Vec<Value>, Error> {
        let listed = self.call("session.list", json!({})).await?;
        Ok(list(&listed["items"])
            .iter()
            .filter(|each| each["origin"] != "subagent")
            .cloned()
            .collect())
    }

    /// A session's latest entries, back until there are `enough`, with its projections.
    pub(crate) async fn history(
        &self,
        id: &str,
        enough: impl Fn(&[Value]) -> bool,
    ) -> Result<(Vec<Value>, Value), Error> {
        let mut page = self.call("session.history", json!({ "sessionId": id })).await?;
        let (projections, mut entries) =
            (page["projections"].take(), list(&page["events"]).to_vec());
        while page["hasMore"] == true && !list(&page["events"]).is_empty() && !enough(&entries) {
            let older = json!({ "sessionId": id, "beforeSeq": entries[0]["event"]["seq"] });
            page = self.call("session.history", older).await?;
            entries.splice(..0, list(&page["events"]).iter().cloned());
        }
        Ok((entries, projections))
    }

    /// The frames of both sockets, until either closes.
    pub(crate) async fn frames(&self) -> Result<impl Stream<Item = Value> + Unpin + use<>, Error> {
        let socket = async |name: &str| {
            let address = format!("ws://{}/api/events.{name}", self.url.authority());
            let (socket, _) = tokio_tungstenite::connect_async(address)
                .await
                .map_err(|error| self.lost(error))?;
            Ok::<_, Error>(socket.map(Result::ok).chain(stream::iter([None])))
        };
        let both = stream::select(socket("mux").await?, socket("host").await?);
        let open = both.take_while(|message| future::ready(message.is_some()));
        Ok(open.filter_map(|message| {
            future::ready(
                message.and_then(|message| serde_json::from_slice(&message.into_data()).ok()),
            )
        }))
    }

    async fn exchange(&self, path: &str, message: Value) -> Result<Value, Error> {
        let patience = if path == "commands/execute" { COMMAND_TIME } else { CALL_TIME };
        let response = self
            .post(path, message)
            .timeout(patience)
            .send()
            .await
            .map_err(|error| self.lost(error.without_url()))?;
        body(response).await.map_err(|why| self.lost(why))
    }

    fn post(&self, path: &str, message: Value) -> reqwest::RequestBuilder {
        let request = self.client.post(format!("{}api/{path}", self.url));
        request.header("content-type", "application/json").body(message.to_string())
    }

    fn lost(&self, why: impl std::fmt::Display) -> Error {
        Error::invalid(format!(
            "DSH at {} cannot be reached ({why}); try again once it is back",
            self.url
        ))
    }
}

fn request(id: &str, method: &str, payload: Value) -> Value {
    json!({ "type": "client-request", "rpcId": id, "method": method, "payload": payload })
}

async fn body(response: reqwest::Response) -> Result<Value, String> {
    let status = response.status();
    let bytes = response.bytes().await.map_err(|error| error.without_url().to_string())?;
    serde_json::from_slice(&bytes).map_err(|_| format!("HTTP {status}, and no JSON"))
}
