//! Asks every process on a storage root which sessions it has open.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clat_protocol::{Error, ErrorKind, LiveSession, SessionInfo};
use clat_storage::StorageRoot;
use futures_util::future::join_all;
use serde::de::DeserializeOwned;

use crate::wire::{self, Greeting, Purpose, Reader, Writer};
use crate::{RemoteSession, folder};

/// A process that takes longer has been suspended.
const PATIENCE: Duration = Duration::from_secs(3);

pub struct Survey(Vec<Process>);

struct Process {
    socket: PathBuf,
    greeting: Greeting,
    /// Empty for a process of another version.
    sessions: Vec<SessionInfo>,
}

impl Survey {
    /// It leaves out the processes that do not answer.
    pub async fn take(root: &StorageRoot) -> Self {
        let ask = |socket| tokio::time::timeout(PATIENCE, Process::ask(socket));
        let mut processes = Vec::new();
        for answer in join_all(folder::sockets(root).into_iter().map(ask)).await {
            match answer.map_err(io::Error::from).flatten() {
                Ok(process) => processes.push(process),
                Err(error) => tracing::debug!(%error, "a process did not list its sessions"),
            }
        }
        Self(processes)
    }

    pub fn update(&self, listed: &mut [SessionInfo]) {
        for process in &self.0 {
            update(listed, &process.sessions);
        }
    }

    /// `holder` is the process that has the session's lock.
    pub async fn attach(&self, id: &str, holder: u32) -> Result<RemoteSession, Error> {
        let ((), reader, writer) = self.request(id, holder, Purpose::Hold(id.into())).await?;
        Ok(RemoteSession::new(id, reader, writer))
    }

    /// Returns once the session has closed.
    pub async fn stop(&self, id: &str, holder: u32) -> Result<(), Error> {
        self.request(id, holder, Purpose::Stop(id.into())).await.map(|((), ..)| ())
    }

    async fn request<T: DeserializeOwned>(
        &self,
        id: &str,
        holder: u32,
        purpose: Purpose,
    ) -> Result<(T, Reader, Writer), Error> {
        let has_it = |process: &&Process| process.sessions.iter().any(|info| info.id == id);
        let Some(process) = self.0.iter().find(has_it) else {
            return Err(self.out_of_reach(id, holder));
        };
        let exchange = async {
            let (_, mut reader, mut writer) = connect(&process.socket).await?;
            writer.send(&purpose).await?;
            io::Result::Ok((reader.next::<Result<T, Error>>().await?, reader, writer))
        };
        let (result, reader, writer) = exchange.await.map_err(|_| Error::closed())?;
        Ok((result?, reader, writer))
    }

    fn out_of_reach(&self, id: &str, holder: u32) -> Error {
        let mut greetings = self.0.iter().map(|process| &process.greeting);
        let why = match greetings.find(|it| it.pid == holder && it.version != wire::VERSION) {
            Some(Greeting { version, .. }) => format!(
                "CLAT {version} (pid {holder}), and this is CLAT {}. Use that version, or end it",
                wire::VERSION
            ),
            None => format!(
                "another process (pid {holder}), which does not answer. It may be suspended, or an \
                 older CLAT. Bring it back or end it, or go on in a copy with `clat session fork`"
            ),
        };
        ErrorKind::Busy.because(format!("session {id} is open in {why}"))
    }
}

impl Process {
    async fn ask(socket: PathBuf) -> io::Result<Self> {
        let (greeting, mut reader, mut writer) = connect(&socket).await?;
        let mut sessions = Vec::new();
        if greeting.version == wire::VERSION {
            writer.send(&Purpose::List).await?;
            sessions = reader.next::<Result<_, Error>>().await?.map_err(io::Error::other)?;
        }
        Ok(Self { socket, greeting, sessions })
    }
}

/// The live sessions of the other processes that answer soon, since a screen waits for them.
pub async fn overview(root: &StorageRoot) -> Vec<LiveSession> {
    let ask = async |socket: PathBuf| {
        let (greeting, mut reader, mut writer) = connect(&socket).await?;
        if greeting.version != wire::VERSION || greeting.pid == std::process::id() {
            return Ok(Vec::new());
        }
        writer.send(&Purpose::Overview).await?;
        reader.next::<Result<Vec<LiveSession>, Error>>().await?.map_err(io::Error::other)
    };
    let ask_briefly = |socket| tokio::time::timeout(PATIENCE / 2, ask(socket));
    let mut all = Vec::new();
    for answer in join_all(folder::sockets(root).into_iter().map(ask_briefly)).await {
        match answer.map_err(io::Error::from).flatten() {
            Ok(sessions) => all.extend(sessions),
            Err(error) => tracing::debug!(%error, "a process is left out of the overview"),
        }
    }
    all
}

/// Puts what the process that has a session open says of it in place of what the disk says.
pub fn update(listed: &mut [SessionInfo], open: &[SessionInfo]) {
    for info in listed.iter_mut().filter(|info| info.is_open()) {
        if let Some(live) = open.iter().find(|live| live.id == info.id) {
            *info = SessionInfo {
                excerpt: info.excerpt.take(),
                match_seq: info.match_seq,
                ..live.clone()
            };
        }
    }
}

async fn connect(socket: &Path) -> io::Result<(Greeting, Reader, Writer)> {
    let (mut reader, writer) = wire::split(folder::connect(socket).await?);
    Ok((reader.next().await?, reader, writer))
}
