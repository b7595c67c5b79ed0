//! Stepping through what was typed before.

#[derive(Default)]
pub(crate) struct Recall {
    /// Oldest first.
    entries: Vec<String>,
    /// The entry on show, and what was being typed before the first step.
    position: Option<(usize, String)>,
}

impl Recall {
    pub(crate) fn add_older(&mut self, older: Vec<String>) {
        self.position.iter_mut().for_each(|(index, _)| *index += older.len());
        self.entries.splice(..0, older);
    }

    /// False if it only repeats the last.
    pub(crate) fn add(&mut self, text: &str) -> bool {
        self.position = None;
        let is_new = !text.trim().is_empty() && self.entries.last().is_none_or(|last| last != text);
        self.entries.extend(is_new.then(|| text.into()));
        is_new
    }

    /// Each once, the newest first.
    pub(crate) fn distinct(&self) -> Vec<String> {
        let mut seen = std::collections::HashSet::new();
        self.entries.iter().rev().filter(|entry| seen.insert(*entry)).cloned().collect()
    }

    pub(super) fn older(&mut self, present: String) -> Option<String> {
        let index = self
            .position
            .as_ref()
            .map_or(self.entries.len(), |(index, _)| *index)
            .checked_sub(1)?;
        self.position.get_or_insert((index, present)).0 = index;
        Some(self.entries[index].clone())
    }

    pub(super) fn newer(&mut self) -> Option<String> {
        let (index, _) = self.position.as_mut()?;
        *index += 1;
        self.entries.get(*index).cloned().or_else(|| Some(self.position.take()?.1))
    }
}
