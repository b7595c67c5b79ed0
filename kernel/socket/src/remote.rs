//! A session that runs in another process.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use clat_protocol::{
    ChangedFile, Command, CommandOutcome, Delivery, Error, ErrorKind, EventSender, Events, Form,
    HistoryPage, Image, ImageDraft, ImageSource, MessageState, OutlineRow, Pending, Prompt,
    QueuedMessage, Response, SessionHandle, Snapshot, Status,
};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tokio::task::AbortHandle;

use crate::wire::{Bytes, Call, Message, Reader, Request, Source, WholeOutcome, Writer};

pub struct RemoteSession {
    id: String,
    link: Arc<Link>,
    exchange: AbortHandle,
}

struct Link {
    requests: mpsc::UnboundedSender<Request>,
    /// None once the connection has closed.
    waiting: Mutex<Option<Waiting>>,
}

/// By the number of the request.
#[derive(Default)]
struct Waiting {
    last_number: u64,
    replies: HashMap<u64, oneshot::Sender<Result<Value, Error>>>,
    streams: HashMap<u64, EventSender>,
}

impl RemoteSession {
    pub(crate) fn new(id: &str, mut reader: Reader, mut writer: Writer) -> Self {
        let (requests, mut to_send) = mpsc::unbounded_channel();
        let link = Arc::new(Link { requests, waiting: Some(Waiting::default()).into() });
        let own = Arc::clone(&link);
        let exchange = tokio::spawn(async move {
            let sending = async {
                while let Some(request) = to_send.recv().await
                    && writer.send(&request).await.is_ok()
                {}
                // What has been sent to this end is still to be read.
                std::future::pending().await
            };
            let error = tokio::select! {
                error = own.receive(&mut reader) => error,
                never = sending => never,
            };
            tracing::debug!(%error, "a session in another process has gone");
            own.waiting.lock().take();
        });
        Self { id: id.into(), link, exchange: exchange.abort_handle() }
    }

    /// Lets go of the session, which goes on.
    pub fn disconnect(&self) {
        self.exchange.abort();
        self.link.waiting.lock().take();
    }

    async fn call<T: DeserializeOwned>(&self, call: Call) -> Result<T, Error> {
        self.call_with(call, None).await
    }

    async fn call_with<T: DeserializeOwned>(
        &self,
        call: Call,
        stream: Option<EventSender>,
    ) -> Result<T, Error> {
        let (reply, replied) = oneshot::channel();
        let number = {
            let mut waiting = self.link.waiting.lock();
            let waiting = waiting.as_mut().ok_or_else(Error::closed)?;
            waiting.last_number += 1;
            waiting.replies.insert(waiting.last_number, reply);
            waiting.streams.extend(stream.map(|stream| (waiting.last_number, stream)));
            waiting.last_number
        };
        self.link.requests.send(Request { number, call }).map_err(|_| Error::closed())?;
        let value = replied.await.map_err(|_| Error::closed())??;
        let unclear = "the session's process is another build of CLAT; use that one";
        serde_json::from_value(value).map_err(|_| ErrorKind::Internal.because(unclear))
    }
}

impl Link {
    async fn receive(&self, reader: &mut Reader) -> io::Error {
        loop {
            match reader.next().await {
                Ok(message) => self.deliver(message),
                Err(error) => return error,
            }
        }
    }

    fn deliver(&self, message: Message) {
        let Some(Waiting { replies, streams, .. }) = &mut *self.waiting.lock() else { return };
        match message {
            Message::Reply { number, result } => {
                // Whoever called may have stopped waiting.
                replies.remove(&number).map(|reply| reply.send(result));
            }
            Message::Event { number, event } => {
                if streams.get(&number).is_some_and(|stream| !stream.send(&event)) {
                    streams.remove(&number);
                    self.requests.send(Request { number, call: Call::Detach(number) }).ok();
                }
            }
        }
    }
}

impl Drop for RemoteSession {
    fn drop(&mut self) {
        self.disconnect();
    }
}

impl SessionHandle for RemoteSession {
    fn id(&self) -> &str {
        &self.id
    }

    fn is_closed(&self) -> bool {
        self.link.waiting.lock().is_none()
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn attach(&self, messages: usize) -> Pending<'_, (Snapshot, Events)> {
        Box::pin(async move {
            let (stream, events) = Events::channel();
            Ok((self.call_with(Call::Attach { messages }, Some(stream)).await?, events))
        })
    }

    fn submit<'a>(
        &'a self,
        id: &'a str,
        prompt: Prompt,
        delivery: Delivery,
    ) -> Pending<'a, MessageState> {
        Box::pin(async move { self.call(Call::Submit { id: id.into(), prompt, delivery }).await })
    }

    fn withdraw<'a>(&'a self, id: &'a str) -> Pending<'a, Option<QueuedMessage>> {
        Box::pin(async move { self.call(Call::Withdraw { id: id.into() }).await })
    }

    fn answer<'a>(&'a self, id: &'a str, response: Response, actor: &'a str) -> Pending<'a, ()> {
        Box::pin(async move {
            self.call(Call::Answer { id: id.into(), response, actor: actor.into() }).await
        })
    }

    fn command(&self, command: Command) -> Pending<'_, CommandOutcome> {
        Box::pin(
            async move { self.call::<WholeOutcome>(Call::Command(command)).await.map(Into::into) },
        )
    }

    fn cancel(&self) -> Pending<'_, ()> {
        Box::pin(async move { self.call(Call::Cancel).await })
    }

    fn ask(&self, form: Form) -> Pending<'_, Option<Vec<String>>> {
        Box::pin(async move { self.call(Call::Ask(form)).await })
    }

    fn stage_image(&self, source: ImageSource) -> Pending<'_, ImageDraft> {
        Box::pin(async move { self.call(Call::StageImage(Source::of(source)?)).await })
    }

    fn discard_image<'a>(&'a self, draft_id: &'a str) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            if let Err(error) =
                self.call::<()>(Call::DiscardImage { draft_id: draft_id.into() }).await
            {
                tracing::debug!(%error, "an image was not discarded");
            }
        })
    }

    fn status(&self) -> Pending<'_, Status> {
        Box::pin(async move { self.call(Call::Status).await })
    }

    fn history(&self, before_seq: Option<u64>, messages: usize) -> Pending<'_, HistoryPage> {
        Box::pin(async move { self.call(Call::History { before_seq, messages }).await })
    }

    fn outline(&self) -> Pending<'_, Vec<OutlineRow>> {
        Box::pin(async move { self.call(Call::Outline).await })
    }

    fn changed_files(&self) -> Pending<'_, Vec<ChangedFile>> {
        Box::pin(async move { self.call(Call::ChangedFiles).await })
    }

    fn image<'a>(&'a self, attachment_id: &'a str) -> Pending<'a, Option<(Image, Vec<u8>)>> {
        Box::pin(async move {
            let call = Call::Image { attachment_id: attachment_id.into() };
            let found: Option<(Image, Bytes)> = self.call(call).await?;
            found.map(|(image, bytes)| Ok((image, bytes.decode()?))).transpose()
        })
    }

    fn paths(&self) -> Pending<'_, Vec<String>> {
        Box::pin(async move { self.call(Call::Paths).await })
    }
}
