//! A program whose standard streams the kernel itself speaks on, as it does to an MCP server.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use clat_permission::{Confinement, Stdio};
use tokio::net::unix::pipe;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::sandbox::Sandbox;
use crate::shell::Shell;
use crate::tree::{Tree, Trigger};
use crate::{Ending, Settings};

/// To leave by itself once its input has closed, and again after SIGTERM.
pub(crate) const GRACE: Duration = Duration::from_millis(400);
/// All that a confined program gets of the user's environment, which may hold their tokens.
const HARMLESS_VARIABLES: &[&str] = &[
    "HOME",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "LANG",
    "LC_ALL",
    "NO_PROXY",
    "PATH",
    "SSL_CERT_FILE",
    "TMPDIR",
    "TZ",
    "http_proxy",
    "https_proxy",
    "no_proxy",
];

pub struct Launch {
    /// The program first, which is looked for on the `PATH`.
    pub words: Vec<OsString>,
    pub folder: PathBuf,
    pub variables: Vec<(String, String)>,
    pub confinement: Option<Confinement>,
    /// With them, a confined program has the project's caches, as a command does.
    pub caches: Option<Settings>,
}

pub struct Pipes {
    pub input: pipe::Sender,
    pub output: pipe::Receiver,
    pub errors: pipe::Receiver,
}

/// Dropping it kills the program.
pub struct Peer {
    tree: Tree,
    trigger: Option<Trigger>,
    patience: Duration,
    _sandbox: Option<Sandbox>,
}

impl Peer {
    /// A confined one must be started on a thread of a runtime that may block.
    pub fn start(launch: Launch, scrubbed: &[String]) -> io::Result<(Self, Pipes)> {
        let (mut shell, streams) =
            Shell::new(r#"exec "$@""#, &launch.folder, Stdio::Pipe, scrubbed)?;
        shell.arguments.extend(["clat".into()].into_iter().chain(launch.words));
        if launch.confinement.is_some() {
            shell
                .environment
                .retain(|name, _| HARMLESS_VARIABLES.iter().any(|known| name == known));
        }
        shell
            .environment
            .extend(launch.variables.into_iter().map(|(name, value)| (name.into(), value.into())));
        let errors = shell.split_errors()?;
        let (tree, sandbox) = match launch.confinement {
            Some(confinement) => {
                let sandbox = launch
                    .caches
                    .as_ref()
                    .map_or_else(Sandbox::without_caches, Sandbox::for_session);
                (sandbox.spawn(shell, confinement)?.0, Some(sandbox))
            }
            None => (Tree::group(shell.command()?.spawn()?)?, None),
        };
        let input = streams.input.ok_or(io::ErrorKind::BrokenPipe)?;
        let peer =
            Self { trigger: Some(tree.trigger()?), tree, patience: GRACE, _sandbox: sandbox };
        Ok((peer, Pipes { input, output: streams.output, errors }))
    }

    /// The time between SIGTERM and SIGKILL.
    pub fn with_patience(mut self, patience: Duration) -> Self {
        self.patience = patience;
        self
    }

    /// Returns once the program has ended or been stopped, and all that it started is gone.
    pub async fn supervise(mut self, stop: CancellationToken) -> Ending {
        let signal = |by_force| self.trigger.iter().for_each(|trigger| trigger.signal(by_force));
        let escalation = async {
            stop.cancelled().await;
            for (pause, by_force) in [(GRACE, false), (self.patience, true)] {
                tokio::time::sleep(pause).await;
                signal(by_force);
            }
            std::future::pending().await
        };
        let ending = tokio::select! {
            (ending, _) = self.tree.shell_exit() => ending,
            never = escalation => never,
        };
        self.trigger.take().inspect(|trigger| trigger.signal(true));
        let _ = timeout(GRACE, self.tree.gone()).await;
        ending
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        self.trigger.iter().for_each(|trigger| trigger.signal(true));
    }
}
