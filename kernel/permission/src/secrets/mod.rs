//! What is secret: files that only a person can hand over, and variables that are withheld.
//!
//! A file of *mixed settings*, such as `.npmrc`, is secret only while it holds a credential.

pub(crate) mod credentials;
mod known;
mod list;
mod mask;
pub(crate) mod places;
mod variables;

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use clat_storage::StorageRoot;
use ignore::Match;

pub(crate) use self::known::{Extent, KnownSecrets};
use self::list::SecretList;
pub use self::list::SecretListError;
pub use self::mask::{MASK_START, MaskedStream, Masks};
pub(crate) use self::variables::{SSH_AGENT, Variable};
use crate::disk::{Look, entries, is_within, path_variable, read_small, real_path};

/// `.env.example` and its like hold names, not values.
const TEMPLATE_ENDINGS: &[&str] = &[".example", ".sample", ".template", ".dist", ".defaults"];

pub struct Secrets {
    project: PathBuf,
    /// Files and folders that are secret as a whole, by real path.
    pub(crate) locations: Vec<PathBuf>,
    /// Those of them that a path in the project can lie in.
    near_project: Vec<PathBuf>,
    /// Those of them that hold credentials as text.
    pub(crate) stores: Vec<PathBuf>,
    /// Those of them that are CLAT's own.
    pub(crate) own_files: Vec<PathBuf>,
    /// Those of CLAT's own that nobody can hand over.
    own_keys: Vec<PathBuf>,
    pub(crate) mixed: Vec<MixedFile>,
    list: SecretList,
    /// The credentials in CLAT's environment.
    pub(crate) variables: Vec<Variable>,
}

pub(crate) struct MixedFile {
    pub(crate) path: PathBuf,
    /// It points the file's tool at a copy.
    pub(crate) variable: Option<&'static str>,
}

impl Secrets {
    /// The usual places, CLAT's own files, and the text of the user's `list`.
    pub fn new(
        project: &Path,
        home: Option<&Path>,
        root: &StorageRoot,
        list: &str,
    ) -> Result<Self, SecretListError> {
        let (list, home) = (SecretList::parse(list, project, home)?, HomeFolder::new(home));
        let mut variables = Variable::all();
        variables.retain(Variable::is_credential);

        let moved = |(variable, name): &(&str, &str)| Some(path_variable(variable)?.join(name));
        let named = places::MOVED.iter().filter_map(moved);
        let named = named.chain(variables.iter().filter_map(Variable::key_file));
        let mut stores = home.real_paths(places::CREDENTIALS.split_whitespace());
        stores.extend(named.filter_map(|path| real_path(&path)));
        stores.extend(list.locations.iter().cloned());
        // A variable may name the folder that all the work is in.
        stores.retain(|store| list.locations.contains(store) || !is_within(project, store));

        let (mut own_files, mut own_keys) = (Vec::new(), Vec::new());
        for file in root.secret_files() {
            let real = real_path(&file);
            own_keys.extend(real.clone().filter(|_| root.holds_keys(&file)));
            own_files.extend(real);
        }
        let locations = [stores.clone(), own_files.clone(), private_places(&home)].concat();
        let overlaps = |place: &&PathBuf| is_within(place, project) || is_within(project, place);
        Ok(Self {
            project: project.into(),
            near_project: locations.iter().filter(overlaps).cloned().collect(),
            mixed: mixed_files(&home),
            locations,
            stores,
            own_files,
            own_keys,
            list,
            variables,
        })
    }

    /// Whether the absolute `path` is secret now, or lies in a secret folder.
    pub fn covers(&self, path: &Path, is_folder: bool) -> bool {
        self.covers_whole(path, is_folder)
            || (!is_folder && self.is_mixed(path) && holds_credentials(path))
    }

    /// Whether it holds CLAT's keys, as a process's environment and memory do too.
    pub(crate) fn is_own_key(&self, path: &Path) -> bool {
        self.own_keys.iter().any(|key| is_within(path, key)) || is_process_memory(path)
    }

    /// The names of the variables that commands have to ask for.
    pub fn withheld_variables(&self) -> impl Iterator<Item = &str> {
        self.variables.iter().map(|variable| variable.name.as_str())
    }

    /// Whether it is secret whatever it holds.
    pub fn covers_whole(&self, path: &Path, is_folder: bool) -> bool {
        let in_project = is_within(path, &self.project);
        let locations = if in_project { &self.near_project } else { &self.locations };
        if locations.iter().any(|location| is_within(path, location)) {
            return true;
        }
        match self.list.matched(path, is_folder) {
            Match::Ignore(()) => true,
            Match::Whitelist(()) => false,
            // A folder named `.env` is a Python environment.
            Match::None => !is_folder && (has_secret_name(path) || is_process_memory(path)),
        }
    }

    pub(crate) fn is_mixed(&self, path: &Path) -> bool {
        let name = path.file_name().and_then(OsStr::to_str).unwrap_or_default();
        let has_mixed_name = places::MIXED_NAMES.contains(&name)
            || name.ends_with(".env")
            || places::MIXED_PATHS.iter().any(|it| it.ends_with(name) && path.ends_with(it));
        let is_known = || self.mixed.iter().any(|file| file.path.as_os_str() == path.as_os_str());
        (has_mixed_name || is_known()) && !self.is_exempt(path)
    }

    /// Whether the user's list names it.
    pub(crate) fn is_listed(&self, path: &Path) -> bool {
        self.list.locations.iter().any(|location| is_within(path, location))
            || self.list.matched(path, false).is_ignore()
    }

    /// Whether it would be as secret in any other folder.
    pub(crate) fn is_secret_by_name(&self, path: &Path) -> bool {
        let elsewhere = self.project.join("\n").join(path.file_name().unwrap_or_default());
        self.covers_whole(&elsewhere, false) || self.is_mixed(&elsewhere)
    }

    pub(crate) fn is_exempt(&self, path: &Path) -> bool {
        self.list.matched(path, false).is_whitelist()
    }
}

pub(crate) struct HomeFolder {
    path: Option<PathBuf>,
    names: HashSet<std::ffi::OsString>,
    /// Each usual start of a name that a variable has moved, and where to.
    moved: Vec<(&'static str, PathBuf)>,
}

impl HomeFolder {
    pub(crate) fn new(home: Option<&Path>) -> Self {
        let path = home.and_then(real_path);
        let names = path.iter().flat_map(|home| entries(home)).map(|entry| entry.file_name());
        let moved =
            |&(variable, usual): &(&str, &'static str)| Some((usual, path_variable(variable)?));
        let moved = places::XDG_FOLDERS.iter().filter_map(moved).collect();
        Self { names: names.collect(), moved, path }
    }

    /// Where `name` is if the home folder has its first part, and where a variable has moved it.
    pub(crate) fn candidates(&self, name: &str) -> Vec<PathBuf> {
        let usual =
            self.path.iter().filter(|_| self.has_start_of(name)).map(|home| home.join(name));
        usual.chain(self.moved_places(name)).collect()
    }

    /// They need not exist. Only what could be a link costs a look at the disk.
    fn real_paths<'a>(&self, names: impl Iterator<Item = &'a str>) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for name in names {
            paths.extend(self.candidates(name).iter().filter_map(|path| real_path(path)));
            let absent = self.path.iter().filter(|_| !self.has_start_of(name));
            paths.extend(absent.map(|home| home.join(name)));
        }
        paths
    }

    fn has_start_of(&self, name: &str) -> bool {
        name.split('/').next().is_some_and(|first| self.names.contains(OsStr::new(first)))
    }

    fn moved_places(&self, name: &str) -> impl Iterator<Item = PathBuf> {
        let place =
            |(usual, folder): &(&str, PathBuf)| Some(folder.join(name.strip_prefix(usual)?));
        self.moved.iter().filter_map(place)
    }
}

fn private_places(home: &HomeFolder) -> Vec<PathBuf> {
    let applications = places::PRIVATE_APPLICATIONS.split(' ');
    let applications: Vec<_> =
        applications.map(|name| format!("Library/Application Support/{name}")).collect();
    let names = places::PRIVATE.split_whitespace().chain(applications.iter().map(String::as_str));
    let mut private = home.real_paths(names);
    let is_readable = |path: &&str| Path::new(path).allows(rustix::fs::Access::READ_OK);
    let system = places::SYSTEM.split(' ').filter(is_readable);
    private.extend(system.filter_map(|path| real_path(Path::new(path))));
    private
}

fn mixed_files(home: &HomeFolder) -> Vec<MixedFile> {
    let mut files = Vec::new();
    for &(name, variable) in places::MIXED_IN_HOME {
        let file_name = name.rsplit('/').next().unwrap_or(name);
        let moved = variable.and_then(|variable| {
            let place = path_variable(variable)?;
            real_path(&if variable.ends_with("_DIR") { place.join(file_name) } else { place })
        });
        let paths = home.real_paths([name].into_iter()).into_iter().chain(moved);
        files.extend(paths.map(|path| MixedFile { path, variable }));
    }
    let cargo = path_variable("CARGO_HOME").and_then(|home| real_path(&home.join("config.toml")));
    files.extend(cargo.map(|path| MixedFile { path, variable: None }));
    files
}

fn holds_credentials(file: &Path) -> bool {
    credentials::in_text(&read_small(file)).next().is_some()
}

/// Whether anything in a file looks like a secret.
pub(crate) fn holds_secrets(file: &Path) -> bool {
    holds_credentials(file) || read_small(file).lines().any(known::is_bare_secret)
}

fn is_process_memory(path: &Path) -> bool {
    is_within(path, Path::new("/proc")) && (path.ends_with("environ") || path.ends_with("mem"))
}

fn has_secret_name(path: &Path) -> bool {
    let name = path.file_name().and_then(OsStr::to_str).unwrap_or_default();
    is_dotenv_path(path) || places::SECRET_NAMES.contains(&name)
}

fn is_dotenv_path(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let Some((start, rest)) = name.split_at_checked(".env".len()) else { return false };
    start.eq_ignore_ascii_case(".env")
        && (rest.is_empty() || rest.starts_with(['.', '~']))
        && !TEMPLATE_ENDINGS.iter().any(|ending| rest.ends_with(ending))
}
