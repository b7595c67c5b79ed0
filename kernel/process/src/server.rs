//! A program that speaks a protocol on its standard streams, for as long as a session is open.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::sync::{Mutex, watch};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::tree::{Tree, Trigger};

/// One that writes more than this with nobody reading is ended.
const MAX_UNREAD_BYTES: usize = 32 << 20;
const KEPT_ERROR_BYTES: usize = 1000;
const BLOCKED_INPUT: Duration = Duration::from_secs(5);
const LAST_WORDS: Duration = Duration::from_millis(100);

pub struct Server {
    pub id: u32,
    /// The component that started it. No other can see it.
    pub(crate) owner: String,
    input: Mutex<Option<pipe::Sender>>,
    received: watch::Sender<Received>,
    stop: CancellationToken,
}

#[derive(Default)]
struct Received {
    unread: Vec<u8>,
    errors: Vec<u8>,
    has_ended: bool,
}

impl Server {
    pub(crate) fn new(
        id: u32,
        owner: &str,
        input: Option<pipe::Sender>,
        stop: CancellationToken,
    ) -> Arc<Self> {
        let (owner, input, received) = (owner.into(), input.into(), watch::Sender::default());
        Arc::new(Self { id, owner, input, received, stop })
    }

    /// After half a message nothing more could be understood, so a failure ends it.
    pub async fn send(&self, bytes: &[u8]) -> io::Result<()> {
        let mut input = self.input.lock().await;
        let input = input.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        let unless_sent = self.stop.clone().drop_guard();
        match timeout(BLOCKED_INPUT, input.write_all(bytes)).await {
            Ok(Ok(())) => _ = unless_sent.disarm(),
            // It has ended, and the next `peek` says why.
            Ok(Err(_)) => {}
            Err(_) => return Err(io::Error::other("it read none of its input for 5 s")),
        }
        Ok(())
    }

    /// What is unread, once that is more than `known` bytes or the time is up.
    pub async fn peek(&self, known: usize, limit: Duration) -> io::Result<Vec<u8>> {
        let mut changes = self.received.subscribe();
        let has_news = |received: &Received| received.unread.len() > known || received.has_ended;
        let _ = timeout(limit, changes.wait_for(has_news)).await;
        let received = self.received.borrow();
        if received.has_ended && received.unread.len() <= known {
            let said = String::from_utf8_lossy(&received.errors);
            return Err(io::Error::other(format!("it has ended. {said}").trim_end()));
        }
        Ok(received.unread.clone())
    }

    pub fn consume(&self, bytes: usize) {
        self.received
            .send_modify(|Received { unread, .. }| drop(unread.drain(..bytes.min(unread.len()))));
    }

    pub fn stop(&self) {
        self.stop.cancel();
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.stop.is_cancelled()
    }

    pub(crate) async fn supervise(
        self: Arc<Self>,
        (mut tree, trigger): (Tree, Trigger),
        output: pipe::Receiver,
        errors: pipe::Receiver,
    ) {
        let life = async {
            let keep = |received: &mut Received, chunk: &[u8]| {
                received.unread.extend(chunk);
                received.unread.len() <= MAX_UNREAD_BYTES
            };
            self.stop.run_until_cancelled(self.pump(output, keep)).await;
            trigger.signal(true);
            tree.shell_exit().await;
            // A killed process never goes where process 1 does not reap, as in many containers.
            timeout(crate::peer::GRACE, tree.gone()).await.ok();
        };
        let mut complaints = std::pin::pin!(self.pump(errors, |Received { errors, .. }, chunk| {
            errors.extend(chunk);
            errors.drain(..errors.len().saturating_sub(KEPT_ERROR_BYTES));
            true
        }));
        let mut life = std::pin::pin!(life);
        tokio::select! {
            () = &mut life => drop(timeout(LAST_WORDS, complaints).await),
            () = &mut complaints => life.await,
        }
        self.received.send_modify(|received| received.has_ended = true);
    }

    /// Until the pipe closes, or `keep` has had enough.
    async fn pump(&self, mut pipe: pipe::Receiver, keep: impl Fn(&mut Received, &[u8]) -> bool) {
        let (mut chunk, mut wants_more) = (Vec::with_capacity(64 << 10), true);
        while wants_more && let Ok(1..) = pipe.read_buf(&mut chunk).await {
            self.received.send_modify(|received| wants_more = keep(received, &chunk));
            chunk.clear();
        }
    }
}
