//! Starts a shell that cannot reach the user's terminal or CLAT's keys.

// Leaving the session has to happen between fork and exec.
#![allow(unsafe_code)]

use std::io;
use std::path::Path;
use std::process::Stdio;

use tokio::net::unix::pipe;
use tokio::process::{Child, Command};

/// No pager or editor may wait for a person who is not there.
const ENVIRONMENT: &[(&str, &str)] = &[
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("EDITOR", "false"),
    ("VISUAL", "false"),
    ("GIT_EDITOR", "false"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
];

/// Standard output and error share one pipe, which keeps their order.
pub(crate) fn shell(
    script: &str,
    folder: &Path,
    scrubbed: &[String],
) -> io::Result<(Child, pipe::Receiver)> {
    let (reader, writer) = io::pipe()?;
    let bash = ["/bin/bash", "/usr/bin/bash"].into_iter().find(|path| Path::new(path).exists());
    let mut command = Command::new(bash.unwrap_or("/bin/sh"));
    command.args(["-c", "--", script]).current_dir(folder).envs(ENVIRONMENT.iter().copied());
    for name in scrubbed {
        command.env_remove(name);
    }
    command.stdin(Stdio::null()).stderr(writer.try_clone()?).stdout(writer);
    // SAFETY: setsid is async-signal-safe, and the closure allocates nothing.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
    Ok((command.spawn()?, pipe::Receiver::from_owned_fd(reader.into())?))
}
