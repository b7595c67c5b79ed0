//! Landlock's rules: where a command may write, and whom it may signal or reach
//! through a Unix socket.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use clat_permission::{Access, Confinement};
use landlock::{
    ABI, Access as _, AccessFs, BitFlags, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, Scope,
};
use rustix::fs::{FileType, Mode, OFlags, ResolveFlags};

use super::sys;
use crate::shell::Shell;

/// From this version on, Landlock guards Unix sockets that have a path.
const GUARDS_UNIX_SOCKETS: i64 = 9;
/// On the host, the rest of `/dev` has the user's terminals and, for root, the disks.
const HARMLESS_DEVICES: [&str; 7] = ["full", "null", "random", "shm", "tty", "urandom", "zero"];

pub(super) fn require_version(least: i64) -> io::Result<()> {
    match sys::landlock_version() {
        Ok(version) if version >= least => Ok(()),
        Ok(version) => Err(io::Error::other(format!("Landlock version {version} is too old"))),
        Err(errno) => Err(io::Error::other(format!("Landlock is not available: {errno}"))),
    }
}

pub(super) fn guards_unix_sockets() -> bool {
    sys::landlock_version().is_ok_and(|version| version >= GUARDS_UNIX_SOCKETS)
}

/// For a command whose mounts hide what it must not read. `private` are the
/// writable folders that exist only among those mounts.
pub(super) fn for_namespace<'a>(
    confinement: &Confinement,
    shell: &Shell,
    private: impl Iterator<Item = &'a OwnedFd>,
) -> io::Result<OwnedFd> {
    let mut rules = Rules::new(writing(), confinement, shell)?;
    private.into_iter().try_for_each(|folder| rules.allow(folder, writing()))?;
    rules.finish()
}

/// For a command that sees the host's own mounts.
pub(super) fn for_host(confinement: &Confinement, shell: &Shell) -> io::Result<OwnedFd> {
    let everything = writing() | AccessFs::ReadFile;
    let mut rules = Rules::new(everything, confinement, shell)?;
    for name in HARMLESS_DEVICES {
        rules.allow_path(&Path::new("/dev").join(name), everything)?;
    }
    let hidden = confinement.paths.iter().filter(|(_, access)| **access == Access::Hidden);
    let hidden: Vec<PathBuf> =
        hidden.map(|(path, _)| path.clone()).chain(["/dev".into()]).collect();
    rules.allow_reading_around(Path::new("/"), &hidden)?;
    confinement.revealed().try_for_each(|path| rules.allow_reading_around(path, &hidden))?;
    rules.finish()
}

fn writing() -> BitFlags<AccessFs> {
    AccessFs::from_write(ABI::V3)
}

struct Rules(RulesetCreated);

impl Rules {
    /// What an older kernel lacks is left out, and the documentation says what that costs.
    fn new(
        handled: BitFlags<AccessFs>,
        confinement: &Confinement,
        shell: &Shell,
    ) -> io::Result<Self> {
        // No rule grants this, so only the sockets that the command itself made can be reached.
        let ruleset = Ruleset::default().handle_access(handled | AccessFs::ResolveUnix);
        let ruleset = ruleset.and_then(|ruleset| ruleset.scope(Scope::from_all(ABI::V6))?.create());
        let mut rules = Self(ruleset.map_err(io::Error::other)?);
        let roots = confinement
            .paths
            .iter()
            .filter(|(_, access)| matches!(access, Access::Write | Access::WriteIfGuarded));
        for (path, _) in roots {
            rules.allow_path(path, handled)?;
        }
        // `/dev/stdout` opens the job's terminal again.
        if shell.is_terminal {
            rules.allow(&shell.output, handled)?;
        }
        Ok(rules)
    }

    /// Landlock can only grant, so the way to leave out a path is to grant all that is beside it.
    fn allow_reading_around(&mut self, path: &Path, hidden: &[PathBuf]) -> io::Result<()> {
        match hidden.iter().find(|hidden| hidden.starts_with(path)) {
            None => self.allow_path(path, AccessFs::ReadFile.into()),
            Some(_) if hidden.iter().any(|hidden| hidden == path) => Ok(()),
            Some(_) => (path.read_dir().into_iter().flatten().flatten())
                .try_for_each(|entry| self.allow_reading_around(&entry.path(), hidden)),
        }
    }

    /// A path that has gone, or has become a link, gets nothing.
    fn allow_path(&mut self, path: &Path, access: BitFlags<AccessFs>) -> io::Result<()> {
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let opened = rustix::fs::openat2(
            rustix::fs::CWD,
            path,
            flags,
            Mode::empty(),
            ResolveFlags::NO_SYMLINKS,
        );
        opened.map_or(Ok(()), |file| self.allow(file, access))
    }

    fn allow(&mut self, file: impl AsFd, mut access: BitFlags<AccessFs>) -> io::Result<()> {
        if FileType::from_raw_mode(rustix::fs::fstat(&file)?.st_mode) != FileType::Directory {
            access &= AccessFs::from_file(ABI::V3);
        }
        (&mut self.0).add_rule(PathBeneath::new(file, access)).map(drop).map_err(io::Error::other)
    }

    fn finish(self) -> io::Result<OwnedFd> {
        Option::from(self.0).ok_or_else(|| io::Error::other("Landlock is not available"))
    }
}
