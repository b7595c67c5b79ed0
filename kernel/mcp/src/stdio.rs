//! A server that is a program, with one message on each line of its standard streams.

use std::ffi::OsString;
use std::future::ready;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use clat_permission::Allowance;
use clat_process::{Ending, Launch, Peer, Pipes};
use clat_storage::private;
use futures_util::{Sink, Stream, StreamExt};
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::async_rw::JsonRpcMessageCodec;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::unix::pipe;
use tokio_util::codec::{AnyDelimiterCodec, FramedRead, FramedWrite};
use tokio_util::sync::CancellationToken;

use crate::definition::Place;
use crate::link::{Link, MAX_MESSAGE_BYTES};
use crate::tail::Tail;

const MAX_LOG_LINE_BYTES: u64 = 64 << 10;

pub(crate) trait Input:
    Sink<ClientJsonRpcMessage, Error: std::error::Error + Send + Sync> + Send + Unpin + 'static
{
}

impl Input for FramedWrite<pipe::Sender, JsonRpcMessageCodec<ClientJsonRpcMessage>> {}

impl Link {
    /// `stop` ends the program. `ended` is cancelled once it is gone, and its last words are in the tail.
    pub(crate) async fn spawn(
        self: &Arc<Self>,
        (words, variables, place): (Vec<OsString>, Vec<(String, String)>, Place),
        [stop, ended]: [CancellationToken; 2],
    ) -> Result<(impl Input, impl Stream<Item = ServerJsonRpcMessage> + Send + Unpin + use<>), String>
    {
        let link = Arc::clone(self);
        let start = move || {
            let launch = link.placed(
                Launch { words, folder: "/".into(), variables, confinement: None, caches: None },
                place,
            )?;
            Peer::start(launch, &link.shared.processes.scrubbed_now())
                .map_err(|error| format!("it could not be started: {error}"))
        };
        let started =
            self.shared.tasks.spawn_blocking(start).await.map_err(|error| error.to_string())?;
        let (peer, Pipes { input, output, errors }) = started?;

        let tail = Arc::clone(&self.tail);
        self.shared.tasks.spawn(async move {
            let (_ended, drain) =
                (ended.drop_guard(), tokio::spawn(drain(errors, Arc::clone(&tail))));
            let ending = peer.supervise(stop.clone()).await;
            // Something that has left its process group may hold the pipe open.
            let _ = tokio::time::timeout(std::time::Duration::from_millis(200), drain).await;
            match ending {
                _ if stop.is_cancelled() => {}
                Ending::Exited(code) => tail.add(&format!("(exit code {code})")),
                Ending::Signalled(signal) => tail.add(&format!("(killed by signal {signal})")),
                _ => {}
            }
        });
        Ok((
            FramedWrite::new(input, JsonRpcMessageCodec::default()),
            messages(output, Arc::clone(&self.tail)),
        ))
    }

    fn placed(&self, launch: Launch, place: Place) -> Result<Launch, String> {
        let real = |folder: PathBuf| folder.canonicalize().map_err(|error| error.to_string());
        let (folder, own, caches) = match place {
            Place::Folder(folder) | Place::Sandbox { folder, .. } if !folder.is_dir() => {
                return Err(format!("its `cwd`, {}, is not a folder", folder.display()));
            }
            Place::Folder(folder) => return Ok(Launch { folder, ..launch }),
            Place::Sandbox { folder, own } => {
                (real(folder)?, real(own)?, Some(self.shared.processes.clone()))
            }
            Place::Package(check) => real(check()?).map(|own| (own.clone(), own, None))?,
        };
        let (granted, fence) = (&self.definition.granted, &self.shared.fence);
        let allowance = Allowance {
            folder: &own,
            reads_project: granted.read_files,
            paths: &granted.paths,
            network: granted.network,
        };
        // The folders are made only once they are known to be allowed, and must then be looked at.
        fence.confine_program(&allowance)?;
        for path in &granted.paths {
            let place = fence.resolve(path).map_err(|error| error.to_string())?;
            private::create_folder(&place.path).map_err(|error| error.to_string())?;
        }
        Ok(Launch {
            confinement: Some(fence.confine_program(&allowance)?),
            folder,
            caches,
            ..launch
        })
    }
}

/// Whatever is not a message, such as a banner, goes to the tail.
fn messages(
    output: pipe::Receiver,
    tail: Arc<Tail>,
) -> impl Stream<Item = ServerJsonRpcMessage> + Send + Unpin {
    let lines = AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), MAX_MESSAGE_BYTES);
    FramedRead::new(output, lines).filter_map(move |line| {
        ready(match line {
            Ok(line) => {
                serde_json::from_slice(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line))
                    .inspect_err(|_| tail.add(&String::from_utf8_lossy(&line)))
                    .ok()
            }
            // The stream ends after an error.
            Err(_) => {
                tail.add("(it sent a message over the limit of 4 MiB)");
                None
            }
        })
    })
}

async fn drain(errors: pipe::Receiver, tail: Arc<Tail>) -> io::Result<()> {
    let (mut errors, mut line) = (BufReader::new(errors), Vec::new());
    while (&mut errors).take(MAX_LOG_LINE_BYTES).read_until(b'\n', &mut line).await? > 0 {
        tail.add(&String::from_utf8_lossy(&line));
        line.clear();
    }
    Ok(())
}
