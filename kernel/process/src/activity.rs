//! What a command's processes are doing, which tells work from waiting for ever.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use rustix::process::Pid;

use crate::listeners::listeners;

/// `/proc` counts time in hundredths of a second.
const TICK_MS: u64 = 10;

pub struct Activity {
    /// The processor time of those that run, and of those that they have waited for.
    pub cpu_ms: u64,
    pub is_listening: bool,
    /// One of them is `sleep`, which ends by itself.
    pub is_sleeping: bool,
}

struct Process {
    name: String,
    parent: u64,
    session: u64,
    ticks: u64,
}

impl Activity {
    /// That of `root`, its session and their descendants. None where there is no `/proc`.
    pub(crate) fn of(root: Pid) -> Option<Self> {
        let entries = fs::read_dir("/proc").ok()?.flatten();
        let ids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let all: BTreeMap<u64, _> = ids.filter_map(|id| Some((id, Process::read(id)?))).collect();
        let root = u64::try_from(root.as_raw_pid()).ok()?;
        let is_own = |id: u64| {
            let line = std::iter::successors(Some(id), |id| Some(all.get(id)?.parent));
            line.take(all.len())
                .any(|id| id == root || all.get(&id).is_some_and(|it| it.session == root))
        };
        let own: Vec<_> = all.iter().filter(|(id, _)| is_own(**id)).collect();
        Some(Self {
            cpu_ms: own.iter().map(|(_, process)| process.ticks * TICK_MS).sum(),
            is_listening: own.iter().any(|(id, _)| listens(**id)),
            is_sleeping: own.iter().any(|(_, process)| process.name == "sleep"),
        })
    }
}

impl Process {
    fn read(id: u64) -> Option<Self> {
        let stat =
            String::from_utf8_lossy(&fs::read(format!("/proc/{id}/stat")).ok()?).into_owned();
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
        let fields: Vec<_> = rest.split(' ').collect();
        // By the numbers of proc_pid_stat(5), where the name is the second.
        let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
        let ticks = (14..=17).filter_map(field).sum();
        Some(Self { name: name.into(), parent: field(4)?, session: field(6)?, ticks })
    }
}

fn listens(id: u64) -> bool {
    let process = std::path::PathBuf::from(format!("/proc/{id}"));
    let descriptors = fs::read_dir(process.join("fd")).into_iter().flatten().flatten();
    let sockets: BTreeSet<u64> = descriptors
        .filter_map(|entry| {
            let target = entry.path().read_link().ok()?;
            target.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
        })
        .collect();
    !sockets.is_empty() && listeners(&process).iter().any(|it| sockets.contains(&it.inode))
}
