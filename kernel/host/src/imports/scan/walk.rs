//! Which entries of a tree a scan sees.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use clat_permission::{Fence, Restriction, Restrictions, Strictness};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use ignore::{DirEntry, WalkBuilder, WalkState};

use crate::bindings::{Error, scan};
use crate::imports::Imports;
use crate::limits::Clock;

pub(super) struct Walk<'a> {
    builder: WalkBuilder,
    filter: Arc<Filter>,
    /// Folders above this depth have their entries counted.
    counted_depth: usize,
    is_one_folder: bool,
    hazard: Hazard,
    pub(super) fence: &'a Fence,
    pub(super) clock: &'a Clock,
}

/// What a scan has passed over.
#[derive(Default)]
pub(crate) struct LeftOut {
    withheld: AtomicU64,
    /// The walk drops what is hidden or ignored without a word. So the entries of its folders are
    /// counted, and those that it then asks about.
    listed: AtomicU64,
    considered: AtomicU64,
}

impl LeftOut {
    pub(super) fn withheld(&self) -> u64 {
        self.withheld.load(Ordering::Relaxed)
    }

    pub(super) fn ignored(&self) -> u64 {
        self.listed.load(Ordering::Relaxed).saturating_sub(self.considered.load(Ordering::Relaxed))
    }
}

impl<'a> Walk<'a> {
    pub(super) fn new(imports: &'a Imports, tree: &scan::Tree) -> Result<Self, Error> {
        let fence = &imports.services.fence;
        let root = imports.resolve(&tree.root)?;
        let bases = [root.path.as_path(), fence.project()];
        let filter = Arc::new(Filter {
            fence: Arc::clone(fence),
            restrictions: fence.restrictions(),
            has_asked: fence.is_restricted(&root),
            opened: Some(root.path.clone()).filter(|root| fence.is_closed(root)),
            left_out: Arc::clone(&imports.left_out),
            include: Globs::new(&tree.include_globs, bases)?,
            exclude: Globs::new(&tree.exclude_globs, bases)?,
            suffixes: tree.extensions.iter().map(|extension| format!(".{extension}")).collect(),
        });
        let (hazard, asked) = (Hazard::default(), Arc::clone(&filter));
        let (found, reads_rules) = (hazard.clone(), tree.respect_gitignore);
        if reads_rules && !root.path.ancestors().all(|folder| hazard.is_clear_of(folder)) {
            hazard.check()?;
        }
        let mut builder = WalkBuilder::new(&root.path);
        builder
            .current_dir(fence.project())
            .standard_filters(tree.respect_gitignore)
            .require_git(fence.project().ancestors().any(|folder| folder.join(".git").exists()))
            .hidden(!tree.include_hidden)
            .max_depth(Some(tree.max_depth as usize))
            .filter_entry(move |entry| {
                let has_rules = reads_rules && entry.file_type().is_some_and(|kind| kind.is_dir());
                asked.admits(entry) && (!has_rules || found.is_clear_of(entry.path()))
            });
        let drops_any = tree.respect_gitignore || !tree.include_hidden;
        let counted_depth = if drops_any { tree.max_depth as usize } else { 0 };
        let (is_one_folder, clock) = (tree.max_depth <= 1, &imports.clock);
        Ok(Self { builder, filter, counted_depth, is_one_folder, hazard, fence, clock })
    }

    /// Whether an include glob matches the folder itself.
    pub(super) fn names_folder(&self, path: &Path) -> bool {
        let is_named = |globs: &Gitignore| {
            path.strip_prefix(globs.path()).is_ok_and(|it| globs.matched(it, true).is_ignore())
        };
        self.filter.include.0.iter().any(is_named)
    }

    /// Visits the entries on several threads, each with its own `visitor()`.
    /// None stands for an entry that could not be read.
    pub(super) fn run<V>(&self, visitor: impl Fn() -> V) -> Result<(), Error>
    where
        V: FnMut(Option<DirEntry>) + Send,
    {
        let step = |visit: &mut V, entry: Result<DirEntry, ignore::Error>| {
            entry.iter().for_each(|entry| self.count_entries(entry));
            visit(entry.ok());
            if self.clock.check().is_ok() { WalkState::Continue } else { WalkState::Quit }
        };
        // The threads of a walk sleep for a millisecond when idle, and a start would wait for that.
        if self.is_one_folder {
            let mut visit = visitor();
            self.builder.build().any(|entry| step(&mut visit, entry) == WalkState::Quit);
        } else {
            self.builder.build_parallel().run(|| {
                let mut visit = visitor();
                Box::new(move |entry| step(&mut visit, entry))
            });
        }
        self.clock.check()?;
        self.hazard.check()
    }

    fn count_entries(&self, entry: &DirEntry) {
        if entry.depth() < self.counted_depth && entry.file_type().is_some_and(|it| it.is_dir()) {
            let entries = entry.path().read_dir().into_iter().flatten().flatten();
            let count = entries.filter(|entry| entry.file_name() != ".git").count();
            self.filter.left_out.listed.fetch_add(count as u64, Ordering::Relaxed);
        }
    }
}

/// An ignore file that is a pipe or a device, which the walk would read for ever.
#[derive(Clone, Default)]
pub(super) struct Hazard(Arc<OnceLock<PathBuf>>);

impl Hazard {
    /// It keeps the first hazard that it finds, for `check`.
    pub(super) fn is_clear_of(&self, folder: &Path) -> bool {
        let is_special =
            |path: &PathBuf| path.metadata().is_ok_and(|m| !m.is_file() && !m.is_dir());
        let found =
            [".gitignore", ".ignore"].map(|name| folder.join(name)).into_iter().find(is_special);
        let Some(path) = found else { return true };
        self.0.get_or_init(|| path);
        false
    }

    fn check(&self) -> Result<(), Error> {
        self.0.get().map_or(Ok(()), |path| {
            Err(Error::Invalid(format!(
                "{} is a pipe or device, so its ignore rules cannot be read. \
                 Remove it, or do not respect gitignore.",
                path.display()
            )))
        })
    }
}

/// Applied after the ignore rules, so that a glob never brings back an ignored file.
struct Filter {
    fence: Arc<Fence>,
    restrictions: Arc<Restrictions>,
    /// A person has let the scan into a restricted root.
    has_asked: bool,
    /// The root, if it is a closed folder that the scan has been let into.
    opened: Option<PathBuf>,
    left_out: Arc<LeftOut>,
    include: Globs,
    exclude: Globs,
    suffixes: Vec<String>,
}

impl Filter {
    fn admits(&self, entry: &DirEntry) -> bool {
        let (path, name) = (entry.path(), entry.file_name().as_encoded_bytes());
        let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
        let has_suffix = |suffix: &String| {
            let start = name.len().saturating_sub(suffix.len());
            name[start..].eq_ignore_ascii_case(suffix.as_bytes())
        };
        let is_wanted = || {
            (self.suffixes.is_empty() || self.suffixes.iter().any(has_suffix))
                && self.include.matches(path, is_folder).unwrap_or(true)
        };
        let is_asked_for = name != b".git"
            && !self.exclude.matches(path, is_folder).unwrap_or(false)
            && (is_folder || is_wanted());
        let is_withheld = is_asked_for && self.withholds(path, is_folder);
        self.left_out.withheld.fetch_add(is_withheld.into(), Ordering::Relaxed);
        self.left_out.considered.fetch_add((name != b".git").into(), Ordering::Relaxed);
        is_asked_for && !is_withheld
    }

    fn withholds(&self, path: &Path, is_folder: bool) -> bool {
        let fence = &self.fence;
        let is_closed = match &self.opened {
            Some(root) => fence.is_claimed_by_clat(path) && !fence.is_claimed_by_clat(root),
            None => fence.is_closed(path),
        };
        let is_kept_out = |it: &Restriction| !self.has_asked || it.strictness == Strictness::Deny;
        is_closed
            || fence.secrets().covers(path, is_folder)
            || self.restrictions.on_path(path, false).is_some_and(is_kept_out)
    }
}

/// Globs that may be meant from the scan's root or from the project's.
struct Globs(Vec<Gitignore>);

impl Globs {
    fn new(globs: &[String], bases: [&Path; 2]) -> Result<Self, Error> {
        let build = |base: &Path| {
            let mut builder = GitignoreBuilder::new(base);
            // A list of nothing but exceptions starts from everything.
            if globs.iter().all(|glob| glob.starts_with('!')) {
                builder.add_line(None, "*")?;
            }
            for glob in globs {
                let anchored = glob.strip_prefix("./").map(|rest| format!("/{rest}"));
                builder.add_line(None, anchored.as_deref().unwrap_or(glob))?;
            }
            builder.build()
        };
        let distinct = if globs.is_empty() { 0 } else { 1 + usize::from(bases[0] != bases[1]) };
        (bases[..distinct].iter().map(|base| build(base)).collect::<Result<_, _>>().map(Self))
            .map_err(|error| Error::Invalid(format!("A glob is not valid: {error}.")))
    }

    /// None if there are no globs.
    fn matches(&self, path: &Path, is_folder: bool) -> Option<bool> {
        let hit = |globs: &Gitignore| {
            (path.strip_prefix(globs.path())).is_ok_and(|relative| {
                globs.matched_path_or_any_parents(relative, is_folder).is_ignore()
            })
        };
        (!self.0.is_empty()).then(|| self.0.iter().any(hit))
    }
}
