//! Runs git for the kernel itself, outside any sandbox.
//!
//! A command may have written anywhere in a checkout or a temporary folder. So no hook and no file
//! system monitor runs, and git is not looked for in those places.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// They would lead git to another repository than that of its folder.
const REPOSITORY_VARIABLES: [&str; 6] = [
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_WORK_TREE",
];

#[derive(Clone)]
pub struct Git {
    /// The folders that commands may have written to.
    pub writable: Vec<PathBuf>,
}

impl Git {
    /// Returns what it has printed. An error has git's own words. It blocks.
    pub fn run(&self, folder: &Path, arguments: &[&dyn AsRef<OsStr>]) -> io::Result<Vec<u8>> {
        let mut command = Command::new("git");
        command.args(["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"]);
        command.args(arguments).current_dir(folder).stdin(Stdio::null());
        command.env("PATH", std::env::join_paths(self.search_path()).map_err(io::Error::other)?);
        for name in REPOSITORY_VARIABLES {
            command.env_remove(name);
        }
        let output = command.output();
        let output =
            output.map_err(|error| io::Error::other(format!("cannot run git: {error}")))?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let said = String::from_utf8_lossy(&output.stderr);
        Err(io::Error::other(format!("git says: {}", said.trim())))
    }

    /// Puts one revision of a repository, or else its default branch, into an empty folder.
    pub fn fetch_into(&self, url: &str, revision: Option<&str>, folder: &Path) -> io::Result<()> {
        self.run(folder, &[&"init", &"--quiet", &"--template="])?;
        let revision = revision.unwrap_or("HEAD");
        let shallow =
            self.run(folder, &[&"fetch", &"--quiet", &"--depth=1", &"--", &url, &revision]);
        // A server of plain files cannot cut a history short.
        shallow.or_else(|_| self.run(folder, &[&"fetch", &"--quiet", &"--", &url, &revision]))?;
        self.run(folder, &[&"checkout", &"--quiet", &"FETCH_HEAD"]).map(drop)
    }

    fn search_path(&self) -> Vec<PathBuf> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let folders = std::env::split_paths(&path).filter(|folder| folder.is_absolute());
        let is_writable = |folder: &PathBuf| self.writable.iter().any(|it| folder.starts_with(it));
        let real = folders.filter(|it| !is_writable(it)).filter_map(|it| it.canonicalize().ok());
        real.filter(|folder| !is_writable(folder)).collect()
    }
}
