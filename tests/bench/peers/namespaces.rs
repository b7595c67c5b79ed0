//! Namespaces in which an agent can reach only the scripted model, and every other process is that agent's.

use std::fs;
use std::process::Command;

use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};

/// `PF_FORKNOEXEC`. Such a process would count its parent's pages a second time.
const FORKED_ONLY: u64 = 0x40;

/// Starts the benchmark of this name again as process 1 of new namespaces, where it goes on with `work`.
pub(super) fn within(name: &str, work: impl FnOnce()) {
    if std::process::id() == 1 {
        return work();
    }
    let mut again = Command::new("unshare");
    again.args(["--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child", "sh", "-c"]);
    again.args(["PATH=$PATH:/usr/sbin:/sbin ip link set lo up && exec \"$@\"", "sh"]);
    again.arg(std::env::current_exe().unwrap()).arg(name);
    assert!(again.status().unwrap().success());
}

/// The resident memory of all of the agent's processes, in KiB.
pub(super) fn memory() -> u64 {
    let resident = |id: i32| {
        let stat = fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
        let flags: u64 = stat.rsplit(')').next()?.split_whitespace().nth(6)?.parse().ok()?;
        let status = fs::read_to_string(format!("/proc/{id}/status")).ok()?;
        let size = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
        let size: u64 = size.trim_end_matches("kB").trim().parse().unwrap();
        (flags & FORKED_ONLY == 0).then_some(size)
    };
    // A process may end while it is read.
    others().into_iter().filter_map(resident).sum()
}

/// Ends whatever an agent has left behind, so that the next one runs alone.
pub(super) fn clear() {
    while let Some(&id) = others().first() {
        let process = Pid::from_raw(id).unwrap();
        // It may have ended by itself, or belong to another leftover until that is gone.
        let _ = kill_process(process, Signal::KILL);
        let _ = waitpid(Some(process), WaitOptions::empty());
    }
}

fn others() -> Vec<i32> {
    let entries = fs::read_dir("/proc").unwrap().map(|entry| entry.unwrap().file_name());
    entries.filter_map(|name| name.to_str()?.parse().ok()).filter(|id| *id != 1).collect()
}
