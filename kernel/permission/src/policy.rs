//! Decides which intents go ahead, which need an approval, and which no
//! approval could allow.

use clat_protocol::Mode;

use crate::{Change, Command, Fence, Intent, Place, SandboxChoice};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Policy {
    Mode(Mode),
    /// No mode was chosen, as in a headless run: every side effect asks.
    AlwaysAsk,
}

/// From the mildest to the strictest. A reason completes "the tool wants to …",
/// and a refusal is a message for the model.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Allow,
    Ask(String),
    /// Only a person who sees this very request may allow it.
    AskPerson(String),
    Refuse(String),
}

/// The strictest verdict on any of a call's intents.
pub fn judge(intents: &[Intent], policy: Policy, fence: &Fence) -> Verdict {
    let verdicts = intents.iter().map(|intent| match intent {
        Intent::Run(Command { sandbox: SandboxChoice::Required, .. }) => Verdict::Refuse(
            "No sandbox is available here, so a command that requires one cannot run.".into(),
        ),
        _ if policy == Policy::Mode(Mode::FullAccess) => Verdict::Allow,
        Intent::Read(place) => read(place),
        Intent::Commit(changes) => commit(changes, policy, fence),
        Intent::Run(command) => run(command),
    });
    verdicts.max().unwrap_or(Verdict::Allow)
}

fn read(place: &Place) -> Verdict {
    if place.secret {
        Verdict::AskPerson(format!("read the secret file {}", place.shown))
    } else {
        Verdict::Allow
    }
}

fn commit(changes: &[Change], policy: Policy, fence: &Fence) -> Verdict {
    let places: Vec<&Place> = changes.iter().flat_map(Change::places).collect();
    if let Some(outside) = places.iter().find(|place| !place.in_project) {
        return Verdict::Refuse(format!(
            "{} is outside the project, {}. Writing there takes Full Access, \
             which only the user can turn on.",
            outside.shown,
            fence.project().display()
        ));
    }
    if let Some(protected) = places.iter().find(|place| fence.is_protected(place)) {
        return Verdict::AskPerson(format!(
            "change the protected path {}, which can run code later",
            protected.shown
        ));
    }
    match (policy, &places[..]) {
        (Policy::Mode(Mode::ProjectWrite), _) => Verdict::Allow,
        (_, [place]) => Verdict::Ask(format!("change {}", place.shown)),
        _ => Verdict::Ask(format!("change {} files", places.len())),
    }
}

fn run(command: &Command) -> Verdict {
    match command.sandbox {
        SandboxChoice::Off => Verdict::Refuse(
            "Turning the sandbox off takes Full Access, which only the user can turn on. \
             Leave the sandbox argument out."
                .into(),
        ),
        _ => Verdict::Ask("run a command, with no sandbox".into()),
    }
}
