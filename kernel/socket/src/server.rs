//! Lets other processes of the same user reach this one's sessions.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use clat_protocol::{Error, Events, LiveSession, SessionHandle, SessionInfo};
use clat_storage::StorageRoot;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use serde_json::{Value, json};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use crate::folder;
use crate::wire::{
    self, Bytes, Call, Greeting, Message, Purpose, Reader, Request, WholeOutcome, Writer,
};

/// After a failure to accept, such as for lack of descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// How long the last messages may take to leave, as the process ends.
const FAREWELL: Duration = Duration::from_secs(1);

/// By the number of the request that attached.
type Streams = HashMap<u64, Events>;

/// The sessions that a process has open.
#[async_trait]
pub trait OpenSessions: Send + Sync {
    fn list(&self) -> Vec<SessionInfo>;

    async fn live(&self) -> Vec<LiveSession>;

    /// It opens none. The session stays open until it is let go or stopped.
    fn hold(&self, id: &str) -> Result<Arc<dyn SessionHandle>, Error>;

    async fn let_go(&self, session: &dyn SessionHandle) -> Result<(), Error>;

    /// Ends its run and its jobs, and closes it whoever holds it.
    async fn stop(&self, id: &str) -> Result<(), Error>;
}

/// Dropping it removes the socket.
pub struct Listener {
    path: PathBuf,
    connections: TaskTracker,
    _accepting: AbortOnDropHandle<()>,
}

impl Listener {
    /// It needs to be in a Tokio runtime.
    pub fn start(root: &StorageRoot, sessions: Weak<dyn OpenSessions>) -> io::Result<Self> {
        let ((listener, path), connections) = (folder::bind(root)?, TaskTracker::new());
        let accepting = tokio::spawn(accept(listener, sessions, connections.clone()));
        Ok(Self { path, connections, _accepting: AbortOnDropHandle::new(accepting) })
    }

    /// Call it once the sessions have closed, so that their clients get the last events.
    pub async fn close(self) {
        let connections = self.connections.clone();
        drop(self);
        connections.close();
        if tokio::time::timeout(FAREWELL, connections.wait()).await.is_err() {
            tracing::debug!("a connection from another process was cut off");
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Err(error) = std::fs::remove_file(&self.path) {
            tracing::debug!(%error, "the socket stays");
        }
    }
}

async fn accept(listener: UnixListener, sessions: Weak<dyn OpenSessions>, tasks: TaskTracker) {
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let Some(sessions) = sessions.upgrade() else { return };
        tasks.spawn(async move {
            if let Err(error) = serve(stream, &*sessions).await {
                tracing::debug!(%error, "a connection from another process has ended");
            }
        });
    }
}

async fn serve(stream: UnixStream, sessions: &dyn OpenSessions) -> io::Result<()> {
    folder::check_user(&stream)?;
    let (mut reader, mut writer) = wire::split(stream);
    writer.send(&Greeting { version: wire::VERSION.into(), pid: std::process::id() }).await?;
    let id = match reader.next().await? {
        Purpose::List => return writer.send(&Ok::<_, Error>(sessions.list())).await,
        Purpose::Overview => return writer.send(&Ok::<_, Error>(sessions.live().await)).await,
        Purpose::Stop(id) => return writer.send(&sessions.stop(&id).await).await,
        Purpose::Hold(id) => id,
    };
    let session = match sessions.hold(&id) {
        Ok(session) => session,
        Err(error) => return writer.send(&Err::<(), _>(error)).await,
    };
    let served = serve_session(&session, reader, writer).await;
    sessions.let_go(&*session).await.map_err(io::Error::other)?;
    served
}

/// One task writes, and it sends the events that are ready before a reply. So a reply never
/// overtakes an event that its call has caused.
async fn serve_session(
    session: &Arc<dyn SessionHandle>,
    mut reader: Reader,
    mut writer: Writer,
) -> io::Result<()> {
    // These events are read only to learn that the session has closed.
    let (_, mut life) = session.attach(0).await.map_err(io::Error::other)?;
    writer.send(&Ok::<_, Error>(())).await?;
    let (replies, mut replied) = mpsc::unbounded_channel();
    let (mut streams, gone) = (Streams::new(), CancellationToken::new());
    let _connected = gone.clone().drop_guard();
    loop {
        tokio::select! {
            request = reader.next() => match request? {
                Request { call: Call::Detach(number), .. } => drop(streams.remove(&number)),
                Request { number, call: Call::Attach { messages } } => {
                    let result = session.attach(messages).await.map(|(snapshot, events)| {
                        streams.insert(number, events);
                        json!(snapshot)
                    });
                    writer.send(&Message::Reply { number, result }).await?;
                }
                request => {
                    tokio::spawn(answer(Arc::clone(session), request, replies.clone(), gone.clone()));
                }
            },
            Some(reply) = replied.recv() => {
                send_ready(&mut streams, &mut writer).await?;
                writer.send(&reply).await?;
            }
            message = next_event(&mut streams) => writer.send(&message).await?,
            event = life.next() => if event.is_none() {
                return send_ready(&mut streams, &mut writer).await;
            },
        }
    }
}

/// A form is withdrawn once its asker is `gone`. Other work is left to finish.
async fn answer(
    session: Arc<dyn SessionHandle>,
    Request { number, call }: Request,
    replies: mpsc::UnboundedSender<Message>,
    gone: CancellationToken,
) {
    let is_form = matches!(call, Call::Ask(_));
    tokio::select! {
        result = perform(&*session, call) => drop(replies.send(Message::Reply { number, result })),
        () = gone.cancelled(), if is_form => {}
    }
}

/// Dropping the future loses no event.
async fn next_event(streams: &mut Streams) -> Message {
    let mut next: FuturesUnordered<_> = (streams.iter_mut())
        .map(|(&number, events)| events.next().map(move |event| (number, event)))
        .collect();
    while let Some((number, event)) = next.next().await {
        if let Some(event) = event {
            return Message::event(number, event);
        }
    }
    std::future::pending().await
}

async fn send_ready(streams: &mut Streams, writer: &mut Writer) -> io::Result<()> {
    for (&number, events) in streams {
        while let Some(event) = events.next_ready() {
            writer.send(&Message::event(number, event)).await?;
        }
    }
    Ok(())
}

async fn perform(session: &dyn SessionHandle, call: Call) -> Result<Value, Error> {
    Ok(match call {
        Call::Submit { id, prompt, delivery } => {
            json!(session.submit(&id, prompt, delivery).await?)
        }
        Call::Withdraw { id } => json!(session.withdraw(&id).await?),
        Call::Answer { id, response, actor } => json!(session.answer(&id, response, &actor).await?),
        Call::Command(command) => json!(WholeOutcome::from(session.command(command).await?)),
        Call::Cancel => json!(session.cancel().await?),
        Call::Ask(form) => json!(session.ask(form).await?),
        Call::StageImage(source) => json!(session.stage_image(source.decode()?).await?),
        Call::DiscardImage { draft_id } => json!(session.discard_image(&draft_id).await),
        Call::Status => json!(session.status().await?),
        Call::History { before_seq, messages } => {
            json!(session.history(before_seq, messages).await?)
        }
        Call::Outline => json!(session.outline().await?),
        Call::ChangedFiles => json!(session.changed_files().await?),
        Call::Image { attachment_id } => {
            let found = session.image(&attachment_id).await?;
            json!(found.map(|(image, bytes)| (image, Bytes::encode(&bytes))))
        }
        Call::Paths => json!(session.paths().await?),
        Call::Attach { .. } | Call::Detach(_) => Value::Null,
    })
}
