//! What a call could do to files that no snapshot could take back.

use std::sync::Arc;

use clat_permission::{Intent, Policy, Risk, Rules, deletions};
use clat_protocol::grouped;
use clat_snapshot::{Assessment, SnapshotError, takes_work};

use crate::blocking::blocking;
use crate::scope::RunScope;

const MAX_NAMED: usize = 5;

/// Takes a snapshot, if any of the intents may change files by itself.
pub(super) async fn assess(
    scope: &Arc<RunScope>,
    intents: &[Intent],
    policy: Policy,
) -> Assessment {
    let (mut may_write, mut scripts) = (false, Vec::new());
    for intent in intents {
        match intent {
            Intent::Run(command) if command.may_write(policy) => {
                scripts.push((command.script.clone(), command.folder.path.clone()));
            }
            Intent::Type(input) => {
                scripts.push((input.text.clone(), input.command.folder.path.clone()))
            }
            Intent::Use { tool, .. } => may_write |= !tool.only_reads,
            Intent::Mount(_) => may_write = true,
            _ => {}
        }
    }
    if !scope.tracks_changes() || (scripts.is_empty() && !may_write) {
        return Assessment::default();
    }
    let scope = Arc::clone(scope);
    let assessed = blocking(move || {
        let fence = &scope.environment.fence;
        let found =
            scripts.iter().flat_map(|(script, folder)| deletions(script, folder, fence.home()));
        let found: Vec<_> = found.collect();
        let mut assessment = scope.session.changes.assess(&found, &scope.cancel);
        for deletion in
            found.iter().filter(|it| it.is_removal && !it.path.starts_with(fence.project()))
        {
            let is_further = Rules::new(scope.rules(), fence).is_in_further_folder(&deletion.path);
            if is_further && takes_work(&deletion.path, deletion) {
                assessment
                    .uncovered
                    .push((fence.show(&deletion.path), "it is outside the project"));
            }
        }
        Ok(assessment)
    });
    let interrupted =
        |_| Assessment { failure: Some(SnapshotError::Cancelled), ..Assessment::default() };
    assessed.await.unwrap_or_else(interrupted)
}

/// What the user has to be asked about.
pub(super) fn risks(Assessment { failure, without_room, uncovered }: &Assessment) -> Vec<Intent> {
    let mut risks = Vec::new();
    if let Some(error) = failure {
        let reason =
            format!("go ahead with no way to undo it, as no snapshot can be taken ({error})");
        risks.push(Risk { reason, is_fault: true, needs_person: false });
    } else if *without_room > 0 {
        let reason = format!(
            "go ahead for the rest of this session although {} of the project's files cannot be \
             brought back, as the setting snapshot_mib leaves no room for their copies",
            grouped(*without_room as u64)
        );
        risks.push(Risk { reason, is_fault: false, needs_person: false });
    }
    if !uncovered.is_empty() {
        let named = uncovered.iter().take(MAX_NAMED).map(|(path, why)| format!("{path} ({why})"));
        let mut list = named.collect::<Vec<_>>().join(", ");
        if uncovered.len() > MAX_NAMED {
            list += &format!(" and {} more", uncovered.len() - MAX_NAMED);
        }
        risks.push(Risk {
            reason: format!("destroy what no undo can bring back: {list}"),
            is_fault: false,
            needs_person: false,
        });
    }
    risks.into_iter().map(Intent::Risk).collect()
}
