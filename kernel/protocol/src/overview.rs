//! The live sessions side by side, for someone who looks after several.

use serde::{Deserialize, Serialize};

use crate::{LiveState, RunEvent, SessionInfo};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LiveSession {
    #[serde(flatten)]
    pub info: SessionInfo,
    /// How many parents stand above it.
    pub depth: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    /// The latest thing that it has done, in one line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
    /// Its latest run has ended in a failure.
    pub has_failed: bool,
    pub lines_added: usize,
    pub lines_removed: usize,
    /// The event that opened each approval or form that waits.
    pub questions: Vec<RunEvent>,
}

impl LiveSession {
    /// Those that wait first, then those that have ended unseen, then those that run, each before
    /// its children. Otherwise the oldest first, so that rows keep their places.
    pub fn arrange(mut all: Vec<Self>) -> Vec<Self> {
        let urgency = |state| match state {
            LiveState::Waiting => 0,
            LiveState::Closed => 1,
            LiveState::Running => 2,
            LiveState::Idle => 3,
        };
        all.sort_by_key(|Self { info, .. }| {
            (urgency(info.state), info.created_at_ms, info.id.clone())
        });
        all.dedup_by(|a, b| a.info.id == b.info.id);
        let ids = Vec::from_iter(all.iter().map(|it| it.info.id.clone()));
        let is_top = |it: &mut Self| it.info.parent.as_ref().is_none_or(|id| !ids.contains(id));
        let mut next = Vec::from_iter(all.extract_if(.., is_top));
        next.reverse();
        let mut arranged = Vec::new();
        while let Some(parent) = next.pop() {
            let is_its = |it: &mut Self| it.info.parent.as_ref() == Some(&parent.info.id);
            let children = Vec::from_iter(all.extract_if(.., is_its)).into_iter().rev();
            next.extend(children.map(|child| Self { depth: parent.depth + 1, ..child }));
            arranged.push(parent);
        }
        arranged
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn those_that_wait_come_first_and_children_follow_their_parent() {
        let live = |id: &str, parent: Option<&str>, state| LiveSession {
            info: SessionInfo {
                id: id.into(),
                parent: parent.map(Into::into),
                state,
                ..Default::default()
            },
            ..Default::default()
        };
        let arranged = LiveSession::arrange(vec![
            live("idle", None, LiveState::Idle),
            live("grandchild", Some("child"), LiveState::Running),
            live("parent", None, LiveState::Running),
            live("child", Some("parent"), LiveState::Running),
            live("orphan", Some("gone"), LiveState::Running),
            live("waits", None, LiveState::Waiting),
        ]);
        let order = Vec::from_iter(arranged.iter().map(|it| format!("{}{}", it.depth, it.info.id)));
        assert_eq!(order, ["0waits", "0orphan", "0parent", "1child", "2grandchild", "0idle"]);
    }
}
