//! Copies the start of a journal into a new session. The lines are copied as they
//! are, so events that CLAT does not know survive, and the copy has the original's format.

use clat_protocol::Mode;

use crate::event::{Kept, SandboxMode};
use crate::format::{Layout, WITH_STREAMS};
use crate::reader::Reader;
use crate::{Event, Journal, JournalError, Opened, Place, SessionHeader, State, Summary};

pub struct Fork {
    pub id: String,
    pub turns: u32,
    /// What is wrong with the original, if only the turns before that were copied.
    pub damage: Option<String>,
}

impl Place {
    /// Copies the turns up to `last_turn`, or all, into `project` or else its own. The original may be open elsewhere.
    pub fn fork(
        &self,
        last_turn: Option<u32>,
        project: Option<&str>,
        frontend: &str,
    ) -> Result<Fork, JournalError> {
        let (reader, mut parent) = Reader::open_whole(self)?;
        parent.cwd = project.map(Into::into).or(parent.cwd);
        let (mut lines, mut summary) = (Vec::<String>::new(), Summary::default());
        // Each whole turn, and the number of lines up to its end.
        let mut turn_ends = Vec::new();
        let (place, mut layout) = (reader.place.clone(), Layout::new(parent.version));
        let read = reader.lines(|line| {
            layout.read_line(line, |entry| {
                summary.apply(entry)?;
                if let Event::TurnEnd(end) = &entry.event {
                    turn_ends.push((end.turn, lines.len() + 1));
                }
                Ok(())
            })?;
            lines.push(line.into());
            Ok(())
        });
        let mode = summary.mode;
        let mut damage = match read {
            Err(JournalError::Damaged { problem, .. }) => Some(problem),
            read => read.map(|_| None)?,
        };

        let (last, whole) = turn_ends.last().copied().unwrap_or_default();
        match (last_turn, &damage) {
            (Some(asked), _) => {
                let end = turn_ends.iter().find(|(turn, _)| *turn == asked);
                lines.truncate(end.ok_or(JournalError::NoSuchTurn { asked, last })?.1);
                damage = None;
            }
            (None, Some(problem)) if whole == 0 => {
                return Err(JournalError::NothingToSalvage {
                    path: place.journal(),
                    problem: problem.clone(),
                });
            }
            (None, Some(_)) => lines.truncate(whole),
            (None, None) => {}
        }
        let (id, turns) = place.write_child(parent, &lines, mode, Vec::new(), frontend)?;
        Ok(Fork { id, turns, damage })
    }

    /// Copies all that came before a turn began, with what was set for it, and adds what is
    /// `carried` over. None if that is nothing that a component has kept.
    pub fn fork_before(
        &self,
        turn: u32,
        carried: Vec<Kept>,
        frontend: &str,
    ) -> Result<Option<String>, JournalError> {
        let (reader, parent) = Reader::open_whole(self)?;
        let (mut lines, mut has_begun) = (Vec::<String>::new(), false);
        let mut is_worth_it = turn > 1 || !carried.is_empty();
        let mut mode = None;
        let (place, mut layout) = (reader.place.clone(), Layout::new(parent.version));
        reader.lines(|line| {
            layout.read_line(line, |entry| {
                has_begun |= matches!(&entry.event, Event::TurnStart(start) if start.turn >= turn);
                is_worth_it |= !has_begun && matches!(entry.event, Event::Kept(_));
                if let Event::SandboxMode(change) = &entry.event {
                    mode = Some(change.mode);
                }
                Ok(())
            })?;
            lines.extend((!has_begun).then(|| line.into()));
            Ok(())
        })?;
        is_worth_it
            .then(|| Ok(place.write_child(parent, &lines, mode, carried, frontend)?.0))
            .transpose()
    }

    /// `mode` is the original's now. Full Access was given for that session alone, and
    /// going back must not bring back rights that the user has taken away since.
    fn write_child(
        &self,
        parent: SessionHeader,
        lines: &[String],
        mode: Option<Mode>,
        carried: Vec<Kept>,
        frontend: &str,
    ) -> Result<(String, u32), JournalError> {
        let (mut state, mut layout) = (State::default(), Layout::new(parent.version));
        (lines.iter().try_for_each(|line| layout.read_line(line, |entry| state.apply(entry))))
            .map_err(|problem| JournalError::Damaged { path: self.journal(), problem })?;
        let header = SessionHeader {
            parent_session: Some(parent.id),
            seed_length: Some(state.summary.next_seq),
            agent_preset: parent.agent_preset,
            ..SessionHeader::new(parent.cwd)
        };
        let header = header.in_format(parent.version);
        let mut journal = Journal::create(self.beside(&header), header, frontend)?;
        lines.iter().try_for_each(|line| journal.append_line(line))?;
        journal.attachments().copy_from(&self.attachments(), state.images.values())?;
        journal.attachments().inherit_revisions(&self.attachments())?;
        let mut child = Opened { journal, state, repairs: Vec::new() };
        child.end_seed(parent.version >= WITH_STREAMS)?;
        let mode = mode.filter(|&mode| mode != Mode::FullAccess).unwrap_or_default();
        if child.state.summary.mode.unwrap_or_default() != mode {
            child.append(Event::SandboxMode(SandboxMode { mode }).into())?;
        }
        for kept in carried {
            child.append(Event::Kept(kept).into())?;
        }
        child.journal.commit().map_err(|failed| failed.into_cause())?;
        child.journal.checkpoint();
        Ok((child.journal.header().id.clone(), child.state.summary.position.turn))
    }
}
