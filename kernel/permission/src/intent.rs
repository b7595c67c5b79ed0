//! What a call wants to do, in terms that the kernel can check and enforce.

use clat_protocol::Effect;

use crate::Place;

#[derive(Clone, Debug, PartialEq)]
pub enum Intent {
    Read(Place),
    Commit(Vec<Change>),
    Run(Command),
}

/// One file's part in a commit.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub place: Place,
    /// Where `before` is now, if the file moves.
    pub moved_from: Option<Place>,
    /// As the kernel read it. None if the file is new.
    pub before: Option<Vec<u8>>,
    /// None if the file is deleted.
    pub after: Option<Vec<u8>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Command {
    pub script: String,
    pub network: bool,
    pub sandbox: SandboxChoice,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SandboxChoice {
    Auto,
    Required,
    Off,
}

impl Change {
    /// Every place that the change writes to.
    pub fn places(&self) -> impl Iterator<Item = &Place> {
        self.moved_from.iter().chain([&self.place])
    }
}

impl Intent {
    pub fn effect(&self) -> Effect {
        match self {
            Self::Read(_) => Effect::Read,
            Self::Commit(_) => Effect::Write,
            Self::Run(_) => Effect::Execute,
        }
    }

    /// The paths or the command that the intent is about.
    pub fn subjects(&self) -> Vec<String> {
        match self {
            Self::Read(place) => vec![place.shown.clone()],
            Self::Commit(changes) => {
                changes.iter().flat_map(Change::places).map(|place| place.shown.clone()).collect()
            }
            Self::Run(command) => vec![command.script.clone()],
        }
    }
}

pub fn strongest_effect(intents: &[Intent]) -> Effect {
    intents.iter().map(Intent::effect).max().unwrap_or(Effect::Pure)
}
