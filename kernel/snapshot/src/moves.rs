//! Finds what was only moved, where that matters: when one end of the move has no copy.
//!
//! What has none can still be moved back. And a file that came from where no snapshot looks is
//! not the command's work, although it is new where it is.

use std::collections::{HashMap, HashSet};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::entry::{Entry, Reason, Stat};
use crate::tracker::Span;

/// A file system's clock can be this far behind.
const TICK: Duration = Duration::from_millis(20);
const HISTORY: &str = "it is a repository's history";

pub(crate) struct Move {
    pub(crate) from: PathBuf,
    pub(crate) to: PathBuf,
    pub(crate) why_no_copy: &'static str,
}

pub(crate) struct Moves {
    pub(crate) found: Vec<Move>,
    ends: HashSet<PathBuf>,
    /// The inodes that covered files had when the span opened.
    known: HashSet<u64>,
    began: Option<SystemTime>,
}

impl Moves {
    /// `began` is when the span opened, if that is known.
    pub(crate) fn of(span: &Span, began: Option<SystemTime>) -> Self {
        let earlier = span.values().filter_map(|(before, _)| *before);
        let known = earlier.filter(|it| it.reason().is_none()).map(|it| it.stat.inode).collect();
        let mut moves = Self { found: Vec::new(), ends: HashSet::new(), known, began };
        let gone: HashMap<_, _> = span
            .iter()
            .filter_map(|(path, &(before, after))| {
                source(path, before.filter(|_| after.is_none())?)
            })
            .collect();
        let is_new = |(_, (before, after)): &(_, &(Option<Entry>, Option<Entry>))| {
            before.is_none() && after.is_some()
        };
        for (path, _) in span.iter().filter(is_new).take_while(|_| !gone.is_empty()) {
            let Ok(now) = path.symlink_metadata() else { continue };
            let Some(&Source { from, was, reason }) = gone.get(&now.ino()) else { continue };
            let (to, why_no_copy) = match reason {
                Some(reason) => (path.as_path(), reason.words()),
                None => (path.parent().unwrap_or(path), HISTORY),
            };
            // Inodes are used again.
            let is_same = match was.is_folder() {
                true => {
                    now.is_dir() && moves.is_old(&now).unwrap_or(from.file_name() == to.file_name())
                }
                false => {
                    rustix::fs::lstat(path).is_ok_and(|it| Stat::new(&it).has_same_bytes(&was))
                }
            };
            if is_same && !moves.accounts_for(to) && !moves.ends.contains(from) && !from.exists() {
                moves.ends.extend([from.to_owned(), to.to_owned()]);
                moves.found.push(Move { from: from.into(), to: to.into(), why_no_copy });
            }
        }
        moves
    }

    /// Whether the path is at or below an end of one.
    pub(crate) fn accounts_for(&self, path: &Path) -> bool {
        !self.ends.is_empty() && path.ancestors().any(|above| self.ends.contains(above))
    }

    /// Whether the file that has come to `path` was there before the span, and had no copy.
    pub(crate) fn is_brought_in(&self, path: &Path, after: Option<Entry>) -> bool {
        after.is_some_and(|it| !it.stat.is_folder() && !self.known.contains(&it.stat.inode))
            && path
                .symlink_metadata()
                .is_ok_and(|it| it.nlink() == 1 && self.is_old(&it) == Some(true))
    }

    /// None where the file system keeps no times of birth.
    fn is_old(&self, metadata: &Metadata) -> Option<bool> {
        Some(metadata.created().ok()? + TICK < self.began?)
    }
}

/// Something that has gone and may have been moved.
struct Source<'a> {
    from: &'a Path,
    was: Stat,
    /// Why it has no copy. None for a git folder, which is known by its `HEAD`.
    reason: Option<Reason>,
}

/// With its inode.
fn source(path: &Path, entry: Entry) -> Option<(u64, Source<'_>)> {
    let reason = entry.reason();
    let from = match reason {
        Some(_) => path,
        None => path.parent().filter(|_| path.ends_with(".git/HEAD"))?,
    };
    Some((entry.stat.inode, Source { from, was: entry.stat, reason }))
}
