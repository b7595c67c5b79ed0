//! The process of a host that CLAT has started, which ends with CLAT.

use std::io;
use std::path::Path;
use std::time::Duration;

use clat_process::{Launch, Peer, Pipes};
use tokio::io::AsyncReadExt;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

/// To save its work after SIGTERM.
const PATIENCE: Duration = Duration::from_secs(5);
const KEPT_ERROR_BYTES: u64 = 2000;

/// It has the user's rights and environment. Dropping it kills it.
pub(crate) struct Companion {
    stop: CancellationToken,
    life: AbortOnDropHandle<String>,
}

impl Companion {
    /// The program is the first word, and is looked for on the `PATH`.
    pub(crate) fn start(words: &[&str], folder: &Path) -> io::Result<Self> {
        let words = words.iter().map(Into::into).collect();
        let launch = Launch {
            words,
            folder: folder.into(),
            variables: Vec::new(),
            confinement: None,
            caches: None,
        };
        let (peer, Pipes { mut output, mut errors, .. }) = Peer::start(launch, &[])?;
        let stop = CancellationToken::new();
        let ending = peer.with_patience(PATIENCE).supervise(stop.clone());
        let life = tokio::spawn(async move {
            let (mut said, mut unread) = (Vec::new(), tokio::io::sink());
            let complaints = async {
                (&mut errors).take(KEPT_ERROR_BYTES).read_to_end(&mut said).await?;
                tokio::io::copy(&mut errors, &mut tokio::io::sink()).await
            };
            let (_, complained, printed) =
                tokio::join!(ending, complaints, tokio::io::copy(&mut output, &mut unread));
            if let Err(error) = complained.and(printed) {
                tracing::debug!(%error, "the host's output was not read to its end");
            }
            String::from_utf8_lossy(&said).trim().into()
        });
        Ok(Self { stop, life: AbortOnDropHandle::new(life) })
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.life.is_finished()
    }

    /// Waits for its end, and returns the start of its standard error to the first who asks.
    pub(crate) async fn ended(&mut self) -> String {
        if self.has_ended() && self.stop.is_cancelled() {
            return String::new();
        }
        let said = (&mut self.life).await.unwrap_or_default();
        self.stop.cancel();
        said
    }

    pub(crate) async fn stop(mut self) {
        self.stop.cancel();
        self.ended().await;
    }
}
