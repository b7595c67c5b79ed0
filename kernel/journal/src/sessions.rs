//! A project's sessions on disk: where each lives, and opening one.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use clat_storage::{IoContext, now_ms, private};
use serde::{Deserialize, Serialize};

use crate::event::{EndSeed, TurnEndReason};
use crate::frame::Frames;
use crate::{Entry, Event, Journal, JournalError, State, closing_entries, new_id, writer};

const FILE: &str = "session.jsonl.zstd";

#[derive(Clone)]
pub struct Sessions {
    folder: PathBuf,
    project: String,
}

pub struct Opened {
    pub journal: Journal,
    pub state: State,
    /// What had to be mended, in words for the user.
    pub repairs: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename = "session", rename_all = "camelCase")]
struct Header {
    version: u32,
    id: String,
    created_at: u64,
    cwd: Option<String>,
    #[serde(default)]
    delegation_depth: u32,
}

impl Sessions {
    /// The sessions under `root` of the project at a canonical path.
    pub fn new(root: &Path, project: &str) -> Self {
        Self { folder: root.join(project_key(project)), project: project.into() }
    }

    /// A new session. It leaves nothing on disk until its first commit.
    pub fn create(&self) -> Result<Opened, JournalError> {
        let id = format!("session-{}", new_id());
        let cwd = Some(self.project.clone());
        let header =
            Header { version: 0, id: id.clone(), created_at: now_ms(), cwd, delegation_depth: 0 };
        let path = self.folder.join(escape(&id)).join(FILE);
        let journal = Journal::create(id, path, &header)?;
        Ok(Opened { journal, state: State::default(), repairs: Vec::new() })
    }

    /// The id of the session that was written to last.
    pub fn latest(&self) -> Result<Option<String>, JournalError> {
        if !self.folder.exists() {
            return Ok(None);
        }
        let mut journals = Vec::new();
        for entry in fs::read_dir(&self.folder).context("list", &self.folder)? {
            let path = entry.context("list", &self.folder)?.path().join(FILE);
            if let Ok(modified) = path.metadata().and_then(|metadata| metadata.modified()) {
                journals.push((modified, path));
            }
        }
        journals.sort();
        for (_, path) in journals.iter().rev() {
            let header = read_header(path)?;
            if self.owns(&header) && header.delegation_depth == 0 {
                return Ok(Some(header.id));
            }
        }
        Ok(None)
    }

    /// Locks and replays a session, and mends what a crash left: a torn tail is
    /// cut off and an open turn is closed. Any other damage changes nothing.
    pub fn open(&self, id: &str) -> Result<Opened, JournalError> {
        let folder = self.folder.join(escape(id));
        let path = folder.join(FILE);
        if !folder.is_dir() || id.is_empty() {
            return Err(JournalError::NotFound(id.into()));
        }
        let lock = writer::lock(&folder, id)?;
        refuse_other_formats(&folder)?;
        if !path.exists() || !self.owns(&read_header(&path)?) {
            return Err(JournalError::NotFound(id.into()));
        }
        let bytes = fs::read(&path).context("read", &path)?;
        let (mut state, length) = replay(&path, &bytes)?;

        let mut repairs = Vec::new();
        if length < bytes.len() {
            let remnant = folder.join(format!("torn-{}", now_ms()));
            private::replace(&remnant, &bytes[length..])?;
            repairs.push(format!(
                "The session's last write was cut short. Its {} bytes were moved to {}.",
                bytes.len() - length,
                remnant.display()
            ));
        }
        let mut journal = Journal::reopen(id.into(), path.clone(), length as u64, lock)?;
        let mut drafts = closing_entries(&state, TurnEndReason::Interrupted);
        if !drafts.is_empty() {
            repairs.push("The session's last turn was interrupted, and has been closed.".into());
        }
        drafts.push(Event::EndSeed(EndSeed {}).into());
        for draft in drafts {
            let entry = Entry::new(draft, state.next_seq, state.last_time);
            state.apply(&entry).map_err(|problem| damaged(&path, problem))?;
            journal.append(&entry)?;
        }
        Ok(Opened { journal, state, repairs })
    }

    /// Different projects can share a folder, because its name is lossy.
    fn owns(&self, header: &Header) -> bool {
        header.cwd.as_ref() == Some(&self.project)
    }
}

/// Folds a journal, and returns the length of its whole frames too.
fn replay(path: &Path, bytes: &[u8]) -> Result<(State, usize), JournalError> {
    let mut frames = Frames::new(bytes).context("decode", path)?;
    let mut state = State::default();
    let mut number = 0;
    while let Some(frame) = frames.next().map_err(|problem| damaged(path, problem))? {
        let text = std::str::from_utf8(frame).map_err(|error| damaged(path, error.to_string()))?;
        for line in text.lines() {
            number += 1;
            if number > 1 {
                Entry::decode(line, |entry| state.apply(&entry))
                    .map_err(|problem| damaged(path, format!("at line {number}, {problem}")))?;
            }
        }
    }
    if number == 0 {
        return Err(damaged(path, "its header is cut short".into()));
    }
    Ok((state, frames.offset))
}

fn read_header(path: &Path) -> Result<Header, JournalError> {
    let file = File::open(path).context("open", path)?;
    let decoder = zstd::Decoder::new(file).context("decode", path)?.single_frame();
    let mut line = String::new();
    let header: Header = (BufReader::new(decoder.take(64 << 10)).read_line(&mut line))
        .and_then(|_| Ok(serde_json::from_str(&line)?))
        .map_err(|error| damaged(path, format!("its header cannot be read ({error})")))?;
    match header.version {
        0 => Ok(header),
        later => {
            let format = format!("DSH version {later}");
            Err(JournalError::Unsupported { path: path.into(), format })
        }
    }
}

/// DSH migrates a journal into a sibling file, after which the old one is stale.
fn refuse_other_formats(folder: &Path) -> Result<(), JournalError> {
    for entry in fs::read_dir(folder).context("list", folder)? {
        let entry = entry.context("list", folder)?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let format = match name.strip_prefix("session.v").and_then(|rest| rest.split_once(".jsonl"))
        {
            Some((version, _)) => format!("DSH version {version}"),
            None if name == "session.jsonl" => "uncompressed".into(),
            None => continue,
        };
        return Err(JournalError::Unsupported { path: entry.path(), format });
    }
    Ok(())
}

fn damaged(path: &Path, problem: String) -> JournalError {
    JournalError::Damaged { path: path.into(), problem }
}

/// DSH's folder name for a project.
fn project_key(project: &str) -> String {
    let parts: Vec<_> = project.split(['/', '\\', ':']).filter(|part| !part.is_empty()).collect();
    let trailing = if project.ends_with(['/', '\\', ':']) { "-" } else { "" };
    let escaped = escape_units(&(parts.join("-") + trailing));
    let key = match escaped.trim_start_matches('-') {
        "" => "root",
        key => &key[..key.len().min(251)],
    };
    format!("--{key}--")
}

/// DSH's folder name for a session id.
fn escape(id: &str) -> String {
    if matches!(id, "." | "..") { "~002E".repeat(id.len()) } else { escape_units(id) }
}

fn escape_units(text: &str) -> String {
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii_alphanumeric() || b"._-".contains(&byte) => {
            char::from(byte).into()
        }
        _ => format!("~{unit:04X}"),
    };
    text.encode_utf16().map(escape).collect()
}
