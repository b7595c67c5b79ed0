//! From a journal on disk to a session that can go on.
//!
//! Opening changes nothing until the first commit, so a failure leaves the session as it was.

use clat_storage::StorageError;

use crate::checkpoint::Checkpoint;
use crate::event::{EndSeed, TurnEndReason};
use crate::format::Layout;
use crate::owner::Ownership;
use crate::reader::Reader;
use crate::{
    Draft, Entry, Event, Journal, JournalError, Place, SessionHeader, Sessions, State,
    closing_entries,
};

/// A session that is ready to be written to. The disk changes only with the
/// journal's first commit, so dropping this leaves the session as it was.
pub struct Opened {
    pub journal: Journal,
    pub state: State,
    /// What has to be mended, in words for the user.
    pub repairs: Vec<String>,
}

impl Sessions {
    pub fn create(&self, project: &str, frontend: &str) -> Result<Opened, JournalError> {
        self.create_with(SessionHeader::new(Some(project.into())), project, frontend)
    }

    /// The same under a given header, for a session whose first write has failed.
    pub fn create_with(
        &self,
        header: SessionHeader,
        project: &str,
        frontend: &str,
    ) -> Result<Opened, JournalError> {
        let place = self.place(project, &header.id);
        if let Some(link) = place.link_on_the_way() {
            return Err(JournalError::from(StorageError::Inconsistent {
                path: link.into(),
                problem: "is a symbolic link".into(),
                remedy: "move it away, or make all of `sessions` the link",
            }));
        }
        let journal = Journal::create(place, header, frontend)?;
        Ok(Opened { journal, state: State::default(), repairs: Vec::new() })
    }
}

impl Place {
    /// None if its header names none, or cannot be read.
    pub fn project(&self) -> Option<String> {
        Reader::open(self).ok()?.1?.cwd
    }

    /// The session as it stands, even while another process writes to it.
    pub fn read(&self) -> Result<(SessionHeader, State), JournalError> {
        let (header, state, damage) = self.read_to_damage()?;
        damage.map_or(Ok((header, state)), Err)
    }

    /// As much as can be read, and what stopped the reading.
    pub fn read_to_damage(
        &self,
    ) -> Result<(SessionHeader, State, Option<JournalError>), JournalError> {
        let ((reader, header), mut state) = (Reader::open_whole(self)?, State::default());
        let damage = replay(reader, &mut Layout::new(header.version), &mut state).err();
        Ok((header, state, damage))
    }

    /// Becomes the session's one writer, and replays it in one pass. What a crash left
    /// is mended: a torn tail is set aside and an open turn is closed. Other damage is refused.
    pub fn open(&self, project: &str, frontend: &str) -> Result<Opened, JournalError> {
        let ownership = Ownership::take(self, frontend)?;
        let (reader, header) = Reader::open(self)?;
        let place = reader.place.clone();
        // A later file appears whole or not at all, and an empty one must not bury the one before.
        if header.is_none() && place.version > 0 {
            return Err(reader.lacks_header());
        }
        let (saved, mut state) = (Checkpoint::saved(self), State::default());
        let known = header.as_ref().or(saved.as_ref().map(|saved| &saved.header));
        if let Some(cwd) = known.and_then(|header| header.cwd.clone()).filter(|cwd| cwd != project)
        {
            return Err(JournalError::OtherProject { id: self.id.clone(), project: cwd });
        }
        let mut layout = Layout::new(place.version);
        let length = if header.is_some() { replay(reader, &mut layout, &mut state)? } else { 0 };
        let saved = saved.filter(|saved| saved.header.version == place.version);
        // No crash loses what was synced, so this is a bad copy or a failing disk.
        let loss = match saved.filter(|saved| saved.summary.next_seq > state.summary.next_seq) {
            Some(saved) => Some(format!(
                "It had reached turn {}, and now ends in turn {}.",
                saved.summary.position.turn, state.summary.position.turn
            )),
            None => header.is_none().then(|| "Nothing is left of it.".into()),
        };
        let header = header.unwrap_or_else(|| SessionHeader {
            id: self.id.clone(),
            ..SessionHeader::new(Some(project.into()))
        });
        let journal =
            Journal::reopen(place, header, state.summary.clone(), layout, length, ownership)?;
        let mut opened =
            Opened { repairs: Vec::from_iter(journal.torn_tail_notice()), journal, state };
        opened.repairs.extend(loss.map(|loss| {
            format!("The session's journal has lost saved work. {loss} A backup may have the rest.")
        }));
        if opened.state.open.turn {
            opened
                .repairs
                .push("The session's last turn was interrupted, and has been closed.".into());
        }
        opened.end_seed(false)?;
        Ok(opened)
    }
}

impl Opened {
    /// Closes what was left open, and marks the end of the history that was loaded.
    pub(crate) fn end_seed(&mut self, inherited: bool) -> Result<(), JournalError> {
        let mut drafts = closing_entries(&self.state, TurnEndReason::Interrupted);
        if inherited || !drafts.is_empty() || !self.state.is_at_seed_end {
            drafts.push(Event::EndSeed(EndSeed { inherited }).into());
        }
        drafts.into_iter().try_for_each(|draft| self.append(draft))
    }

    pub(crate) fn append(&mut self, draft: Draft) -> Result<(), JournalError> {
        let Self { journal, state, .. } = self;
        let entry = Entry::new(draft, state.summary.next_seq, state.summary.last_time);
        journal.append(&entry)?;
        state.apply(&entry).map_err(JournalError::Inadmissible)
    }
}

fn replay(reader: Reader, layout: &mut Layout, state: &mut State) -> Result<u64, JournalError> {
    reader.entries(layout, |entry| state.apply(entry))
}
