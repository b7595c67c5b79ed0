//! Secret files: hidden from scans, and read only with a person's approval.

use std::path::{Path, PathBuf};

use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::fence::{expand_home, real_path};

const IN_HOME: &[&str] = &[
    ".aws",
    ".azure",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".config/gcloud",
    ".config/gh",
    ".docker/config.json",
    ".git-credentials",
    ".gnupg",
    ".kube",
    ".netrc",
    ".npmrc",
    ".pgpass",
    ".pypirc",
    ".ssh",
];
/// `.env.example` and its like hold names, not values.
const TEMPLATE_ENDINGS: &[&str] = &[".example", ".sample", ".template", ".dist", ".defaults"];

pub struct Secrets {
    /// Files and folders, by real path.
    pub(crate) locations: Vec<PathBuf>,
    /// The user's patterns, over paths in the project.
    patterns: Gitignore,
}

#[derive(Debug, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct SecretListError {
    line: usize,
    problem: String,
}

impl Secrets {
    /// The defaults, CLAT's own `key_files`, and the user's `list`. A line of
    /// the list is a gitignore pattern, where `!` exempts. One that starts with `/`
    /// or `~/` is also a file or folder anywhere.
    pub fn new(
        project: &Path,
        home: Option<&Path>,
        key_files: &[PathBuf],
        list: &str,
    ) -> Result<Self, SecretListError> {
        let mut locations = key_files.to_vec();
        locations.extend(home.iter().flat_map(|home| IN_HOME.iter().map(|name| home.join(name))));
        let mut patterns = GitignoreBuilder::new(project);
        for (line, text) in (1..).zip(list.trim_start_matches('\u{feff}').lines().map(str::trim)) {
            let invalid = |problem: &str| SecretListError { line, problem: problem.into() };
            mistake_in(text).map(invalid).map_or(Ok(()), Err)?;
            let path = expand_home(text, home);
            if path.is_absolute() && !text.contains(['*', '?']) {
                locations.push(path);
            } else if path.is_absolute()
                && !project.join(path.iter().nth(1).unwrap_or_default()).exists()
                && path.ancestors().any(|above| above.parent().is_some() && above.exists())
            {
                return Err(invalid(
                    "an absolute path cannot have wildcards; name the folder instead",
                ));
            }
            let pattern = if text.starts_with("./") || text.starts_with("!./") {
                text.replacen("./", "/", 1)
            } else {
                text.into()
            };
            patterns.add_line(None, &pattern).map_err(|error| invalid(&error.to_string()))?;
        }
        Ok(Self {
            locations: locations.iter().filter_map(|path| real_path(path)).collect(),
            patterns: (patterns.build())
                .map_err(|error| SecretListError { line: 1, problem: error.to_string() })?,
        })
    }

    /// Whether the absolute `path` is secret or lies in a secret folder.
    pub fn covers(&self, path: &Path, is_folder: bool) -> bool {
        let bytes = path.as_os_str().as_encoded_bytes();
        // Comparing bytes first keeps this cheap enough for every file of a scan.
        let inside = |folder: &Path| {
            bytes.starts_with(folder.as_os_str().as_encoded_bytes()) && path.starts_with(folder)
        };
        if self.locations.iter().any(|location| inside(location)) {
            return true;
        }
        if !self.patterns.is_empty() {
            let relative = path.strip_prefix(self.patterns.path()).or(path.strip_prefix("/"));
            match self.patterns.matched_path_or_any_parents(relative.unwrap_or(path), is_folder) {
                Match::Ignore(_) => return true,
                Match::Whitelist(_) => return false,
                Match::None => {}
            }
        }
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        // A process's environment and memory hold its keys, CLAT's own among them.
        let is_process_memory = inside(Path::new("/proc")) && matches!(&*name, "environ" | "mem");
        // A folder named `.env` is a Python environment.
        is_process_memory || (!is_folder && is_dotenv(&name))
    }
}

/// A line that is valid as a pattern, but would not match what its author meant.
fn mistake_in(line: &str) -> Option<&'static str> {
    let is_separator =
        |after: &str| after.starts_with(|next: char| next.is_alphanumeric() || next == '.');
    Some(match line {
        _ if line.contains(['\0', '\r']) => {
            "this is not plain text; save the file as UTF-8, one entry a line"
        }
        _ if line.starts_with('#') => return None,
        _ if line.contains(" #") || line.contains("\t#") => "a comment needs a line of its own",
        _ if line.starts_with('$') => "variables are not expanded; write ~/ for your home",
        _ if line.starts_with(['"', '\'']) => "leave out the quotes",
        _ if line.starts_with("../") => "give a path outside the project in full",
        _ if line.split('\\').skip(1).any(is_separator) => "separate folders with /",
        _ => return None,
    })
}

pub(crate) fn is_dotenv_path(path: &Path) -> bool {
    is_dotenv(&path.file_name().unwrap_or_default().to_string_lossy())
}

fn is_dotenv(name: &str) -> bool {
    let Some((start, rest)) = name.split_at_checked(".env".len()) else { return false };
    start.eq_ignore_ascii_case(".env")
        && (rest.is_empty() || rest.starts_with('.'))
        && !TEMPLATE_ENDINGS.iter().any(|ending| rest.ends_with(ending))
}
