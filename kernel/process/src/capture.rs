//! Runs a command of the user's own for what it prints.

use std::io;

use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio_util::sync::CancellationToken;

use crate::{Ending, Launch, Peer, Pipes};

/// Of each stream.
const MAX_BYTES: u64 = 64 << 10;

pub struct Captured {
    pub has_succeeded: bool,
    pub output: String,
    pub errors: String,
}

/// It has no sandbox, so it runs where no project can plant a file for it. Dropping the future
/// kills it.
pub async fn capture(script: &str) -> io::Result<Captured> {
    let words = ["sh", "-c", script].map(Into::into).into();
    let launch = Launch {
        words,
        folder: "/".into(),
        variables: Vec::new(),
        confinement: None,
        caches: None,
    };
    let (peer, Pipes { input, output, errors }) = Peer::start(launch, &[])?;
    drop(input);
    let (ending, output, errors) =
        tokio::join!(peer.supervise(CancellationToken::new()), text(output), text(errors));
    Ok(Captured { has_succeeded: ending == Ending::Exited(0), output: output?, errors: errors? })
}

async fn text(pipe: pipe::Receiver) -> io::Result<String> {
    let mut bytes = Vec::new();
    pipe.take(MAX_BYTES).read_to_end(&mut bytes).await?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
