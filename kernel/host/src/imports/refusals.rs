//! A job's refusals, in the shapes of the ABI.

use std::path::PathBuf;

use clat_permission::Fence;
use clat_process::Refusal;
use serde_json::json;

use crate::bindings::process;

/// Those that the ABI's variant has a case for, and the rest as JSON.
pub(super) fn for_guest(all: Vec<Refusal>, fence: &Fence) -> (Vec<process::Refusal>, Vec<String>) {
    let show = |path: PathBuf| fence.show(&path);
    let (mut refusals, mut notes) = (Vec::new(), Vec::new());
    for refusal in all {
        let restrictions = fence.restrictions();
        let restricted = match &refusal {
            Refusal::Hidden(path) => restrictions.on_path(path, false).zip(Some(path)),
            Refusal::Write(path) | Refusal::Create(path) => {
                restrictions.on_path(path, true).zip(Some(path))
            }
            _ => None,
        };
        if let Some((rule, path)) = restricted {
            notes.push(
                json!({ "kind": "restricted", "path": fence.show(path), "rule": rule.to_string() }),
            );
            continue;
        }
        match refusal {
            Refusal::Network => refusals.push(process::Refusal::Network),
            Refusal::Write(path) => refusals.push(process::Refusal::Write(show(path))),
            Refusal::Create(path) => refusals.push(process::Refusal::Write(show(path) + "/")),
            Refusal::Pinned(path) => refusals.push(process::Refusal::Pinned(show(path))),
            Refusal::Hidden(path) => refusals.push(process::Refusal::Secret(show(path))),
            Refusal::Removed { path, to } => {
                refusals.push(process::Refusal::Removed((show(path), show(to))));
            }
            Refusal::Closed(path) => notes.push(json!({ "kind": "closed", "path": show(path) })),
            Refusal::Filtered(path) => {
                notes.push(json!({ "kind": "filtered", "path": show(path) }))
            }
            Refusal::Variable(name) => notes.push(json!({ "kind": "variable", "name": name })),
            Refusal::Restored { path, kept } => {
                notes.push(
                    json!({ "kind": "restored", "path": show(path), "kept": kept.map(show) }),
                );
            }
            Refusal::Unrestored { path, why } => {
                notes.push(json!({ "kind": "unrestored", "path": show(path), "why": why }));
            }
            Refusal::Connection { host, why } => {
                notes.push(json!({ "kind": "connection", "host": host, "why": why }));
            }
            Refusal::Published { port, at } => {
                notes.push(json!({ "kind": "published", "port": port, "at": at }));
            }
            Refusal::Memory => notes.push(json!({ "kind": "memory" })),
        }
    }
    (refusals, notes.iter().map(ToString::to_string).collect())
}
