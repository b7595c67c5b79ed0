//! The programs that the user has named for this terminal: an editor, and a sound.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use tokio::process::Command;

/// How long a stopped editor has to put the terminal in order.
const GRACE: Duration = Duration::from_secs(2);

pub(super) async fn edit(text: &str, stop: impl Future<Output = ()>) -> io::Result<String> {
    let editor = setting("VISUAL").or(setting("EDITOR")).unwrap_or("vi".into());
    let file = tempfile::Builder::new().prefix("clat-").suffix(".md").tempfile()?;
    std::fs::write(&file, text)?;
    // Through a shell, as git has it, since the variable may hold flags.
    let mut shell = Command::new("sh");
    shell
        .args(["-c", &format!("exec env {editor} \"$1\""), "sh"])
        .arg(file.path())
        .kill_on_drop(true);
    let mut child = shell.spawn()?;
    tokio::select! {
        status = child.wait() => if let Some(status) = Some(status?).filter(|status| !status.success()) {
            return Err(io::Error::other(format!("`{editor}` ended with {status}; check $EDITOR")));
        },
        () = stop => {
            let id = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
            if let Some(id) = id && let Err(error) = kill_process(id, Signal::TERM) {
                tracing::debug!(%error, "the editor was not stopped");
            }
            let _ = tokio::time::timeout(GRACE, child.wait()).await;
        }
    }
    let edited = String::from_utf8_lossy(&std::fs::read(&file)?).replace("\r\n", "\n");
    Ok(edited.trim_start_matches('\u{feff}').trim_end_matches('\n').into())
}

/// Whether the user has muted the terminal's bell, or replaced it.
pub(super) fn ring_instead() -> bool {
    let play = |script: String| {
        let mut shell = Command::new("sh");
        shell
            .args(["-c", &script])
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        shell.spawn().is_ok()
    };
    setting("CLAT_NO_BELL").is_some_and(|value| value != "0")
        || setting("CLAT_BELL_COMMAND").is_some_and(play)
}

fn setting(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}
