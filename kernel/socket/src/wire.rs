//! What crosses the socket: lines of JSON.
//!
//! The listener speaks first, with a [`Greeting`], whose shape no version may change. The other end
//! sends one [`Purpose`]. After [`Purpose::Hold`] it sends [`Request`]s, and gets [`Message`]s.

use std::io;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use clat_protocol::{
    Command, CommandOutcome, Delivery, Error, Form, ImageSource, Prompt, Response, RunEvent, Switch,
};
use futures_util::StreamExt;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio_util::codec::{FramedRead, LinesCodec};

pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");
/// A page of history is the longest line.
const MAX_LINE_BYTES: usize = 1 << 30;

#[derive(Serialize, Deserialize)]
pub(crate) struct Greeting {
    pub(crate) version: String,
    pub(crate) pid: u32,
}

/// Each gets one `Result`.
#[derive(Serialize, Deserialize)]
pub(crate) enum Purpose {
    List,
    Overview,
    /// The session stays open until the connection closes.
    Hold(String),
    Stop(String),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Request {
    pub(crate) number: u64,
    pub(crate) call: Call,
}

/// One for each method of the handle.
#[derive(Serialize, Deserialize)]
pub(crate) enum Call {
    Attach {
        messages: usize,
    },
    Submit {
        id: String,
        prompt: Prompt,
        delivery: Delivery,
    },
    Withdraw {
        id: String,
    },
    Answer {
        id: String,
        response: Response,
        actor: String,
    },
    Command(Command),
    Cancel,
    Ask(Form),
    StageImage(Source),
    DiscardImage {
        draft_id: String,
    },
    Status,
    History {
        before_seq: Option<u64>,
        messages: usize,
    },
    Outline,
    ChangedFiles,
    Image {
        attachment_id: String,
    },
    Paths,
    /// Nobody reads the events of the `Attach` with this number any longer.
    Detach(u64),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Message {
    Reply {
        number: u64,
        result: Result<Value, Error>,
    },
    /// For the `Attach` with this number.
    Event {
        number: u64,
        event: Box<RunEvent>,
    },
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Source {
    File(PathBuf),
    Bytes { name: String, bytes: Bytes },
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Bytes(String);

/// With the fields that its own JSON leaves out.
#[derive(Serialize, Deserialize)]
pub(crate) struct WholeOutcome {
    outcome: CommandOutcome,
    is_transient: bool,
    switch: Option<Switch>,
    sequel: Option<String>,
}

pub(crate) struct Reader(FramedRead<OwnedReadHalf, LinesCodec>);

pub(crate) struct Writer(OwnedWriteHalf);

pub(crate) fn split(stream: UnixStream) -> (Reader, Writer) {
    let (reading, writing) = stream.into_split();
    let lines = LinesCodec::new_with_max_length(MAX_LINE_BYTES);
    (Reader(FramedRead::new(reading, lines)), Writer(writing))
}

impl Reader {
    /// Dropping the future loses nothing.
    pub(crate) async fn next<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let line = self.0.next().await.ok_or(io::ErrorKind::UnexpectedEof)?;
        // The parser's own words may quote the line, which must stay out of the log.
        serde_json::from_str(&line.map_err(io::Error::other)?)
            .map_err(|_| io::ErrorKind::InvalidData.into())
    }
}

impl Writer {
    pub(crate) async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        self.0.write_all(&line).await
    }
}

impl Message {
    pub(crate) fn event(number: u64, event: RunEvent) -> Self {
        Self::Event { number, event: event.into() }
    }
}

impl Bytes {
    pub(crate) fn encode(bytes: &[u8]) -> Self {
        Self(BASE64_STANDARD.encode(bytes))
    }

    pub(crate) fn decode(self) -> Result<Vec<u8>, Error> {
        BASE64_STANDARD.decode(self.0).map_err(|error| Error::invalid(error.to_string()))
    }
}

impl Source {
    /// The other process has another working folder.
    pub(crate) fn of(source: ImageSource) -> Result<Self, Error> {
        match source {
            ImageSource::Bytes { name, bytes } => {
                Ok(Self::Bytes { name, bytes: Bytes::encode(&bytes) })
            }
            ImageSource::File(path) => {
                let absolute = std::path::absolute(&path).ok().filter(|it| it.to_str().is_some());
                let unusable = || format!("{} has a name that cannot be used", path.display());
                absolute.map(Self::File).ok_or_else(|| Error::invalid(unusable()))
            }
        }
    }

    pub(crate) fn decode(self) -> Result<ImageSource, Error> {
        Ok(match self {
            Self::File(path) => ImageSource::File(path),
            Self::Bytes { name, bytes } => ImageSource::Bytes { name, bytes: bytes.decode()? },
        })
    }
}

impl From<CommandOutcome> for WholeOutcome {
    fn from(mut outcome: CommandOutcome) -> Self {
        let (switch, sequel) = (outcome.switch.take(), outcome.sequel.take());
        Self { is_transient: outcome.is_transient, switch, sequel, outcome }
    }
}

impl From<WholeOutcome> for CommandOutcome {
    fn from(WholeOutcome { outcome, is_transient, switch, sequel }: WholeOutcome) -> Self {
        Self { is_transient, switch, sequel, ..outcome }
    }
}
