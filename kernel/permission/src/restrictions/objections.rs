//! What the restrictions have against an intent.

use std::path::Path;

use clat_protocol::Tier;

use super::{GitWork, Operand, Restriction, Strictness};
use crate::{Change, Fence, Input, Intent, Place};

pub(crate) enum Objection {
    /// In words for the model.
    Refusal(String),
    /// For a person. It completes "the tool wants to …".
    Question(String),
}

impl Fence {
    pub(crate) fn objections(&self, intent: &Intent) -> Vec<Objection> {
        let restrictions = self.restrictions();
        if restrictions.all.is_empty() {
            return Vec::new();
        }
        let on_file = |place: &Place, writes| {
            let verb = if writes { "change" } else { "read" };
            Some(
                restrictions.on_place(place, writes)?.objection(&format!("{verb} {}", place.shown)),
            )
        };
        let on_script = |script: &str, folder: &Path| {
            let operands = self.operands(script, folder);
            let on_files = operands.iter().filter_map(|it| on_file(&it.place, it.writes));
            let on_command =
                restrictions.on_script(script).map(|it| it.objection("run this command"));
            on_command.into_iter().chain(on_files).collect::<Vec<_>>()
        };
        let on_host = |host: &str| {
            restrictions.on_host(host).map(|it| it.objection(&format!("reach {host}")))
        };
        match intent {
            Intent::Read(place) => Vec::from_iter(on_file(place, false)),
            Intent::Commit(changes) => {
                changes.iter().flat_map(Change::places).filter_map(|it| on_file(it, true)).collect()
            }
            Intent::Type(Input { command, text, .. }) => on_script(text, &command.folder.path),
            Intent::Reach(request) => Vec::from_iter(on_host(&request.host)),
            Intent::Connect { connection, .. } => Vec::from_iter(on_host(&connection.to_string())),
            Intent::Run(command) => {
                let mut all = on_script(&command.script, &command.folder.path);
                let is_guarded = command.tier != Tier::None && restrictions.has_paths();
                let git = is_guarded.then(|| GitWork::of(&command.script, &command.folder.path));
                if let Some(path) = git.and_then(|git| self.in_gits_way(git)) {
                    all.push(Objection::Refusal(format!(
                        "Nothing was run. A rule keeps {} from programs, and git would go wrong \
                         without it. Run git in a call of its own, and the rest in another.",
                        self.show(&path)
                    )));
                }
                // A program may have a need of its own for the file, as a package manager has
                // for its lock file. That is for a person to say.
                for Operand { place, writes } in Operand::asked_by(command) {
                    let what = format!(
                        "let a command {} {}",
                        if writes { "change" } else { "read" },
                        place.shown
                    );
                    let restriction = restrictions.on_place(&place, writes);
                    all.extend(restriction.map(|it| Objection::Question(it.reason(&what))));
                }
                let on_network = restrictions.on_any_host().filter(|_| command.network);
                all.extend(
                    on_network
                        .map(|it| Objection::Question(it.reason("let a command reach any host"))),
                );
                all
            }
            _ => Vec::new(),
        }
    }
}

impl Restriction {
    fn objection(&self, what: &str) -> Objection {
        match self.strictness {
            Strictness::Deny => Objection::Refusal(self.refusal(what)),
            Strictness::Ask => Objection::Question(self.reason(what)),
        }
    }
}
