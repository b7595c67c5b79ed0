//! `${NAME}` and its like in an entry, so that neither a key nor a path need stand in the file.

use std::path::Path;

/// The names by which agents mean the project's folder.
pub(crate) const PROJECT_NAMES: [&str; 3] =
    ["workspaceFolder", "workspaceRoot", "CLAUDE_PROJECT_DIR"];

pub(crate) struct Placeholders<'a> {
    pub(crate) project: &'a Path,
    pub(crate) home: Option<&'a Path>,
    pub(crate) plugin: Option<&'a Path>,
    /// The values that came from the environment.
    pub(crate) secrets: Vec<String>,
}

impl Placeholders<'_> {
    pub(crate) fn fill(&mut self, mut text: &str) -> Result<String, String> {
        let mut filled = String::new();
        while let Some((before, rest)) = text.split_once("${")
            && let Some((inside, after)) = rest.split_once('}')
        {
            let (name, default) =
                inside.split_once(":-").map_or((inside, None), |(name, it)| (name, Some(it)));
            let value = match self.known(name) {
                Some(value) => value,
                None => self.variable(name, default)?,
            };
            filled.extend([before, &value]);
            text = after;
        }
        Ok(filled + text)
    }

    /// The same for a word that may be a path in the home folder.
    pub(crate) fn fill_word(&mut self, word: &str) -> Result<String, String> {
        match word.strip_prefix("~/") {
            Some(rest) => self.fill(&format!("${{userHome}}/{rest}")),
            None => self.fill(word),
        }
    }

    /// The same for a variable's value, which Gemini's files write as `$NAME`.
    pub(crate) fn fill_value(&mut self, value: &str) -> Result<String, String> {
        let is_name = |name: &&str| {
            name.starts_with(|it: char| it.is_ascii_uppercase())
                && name
                    .chars()
                    .all(|it| it.is_ascii_uppercase() || it.is_ascii_digit() || it == '_')
        };
        match value.strip_prefix('$').filter(is_name) {
            Some(name) => self.variable(name, Some(value)),
            None => self.fill(value),
        }
    }

    fn known(&self, name: &str) -> Option<String> {
        let path = match name {
            _ if PROJECT_NAMES.contains(&name) => self.project,
            "workspaceFolderBasename" => self.project.file_name()?.as_ref(),
            "userHome" | "HOME" => self.home?,
            "CLAUDE_PLUGIN_ROOT" => self.plugin?,
            // The sandbox lets a program write in the caches.
            "CLAUDE_PLUGIN_DATA" => {
                &self.home?.join(".cache/claude-plugins").join(self.plugin?.file_name()?)
            }
            "/" | "pathSeparator" => Path::new("/"),
            _ => return None,
        };
        Some(path.to_string_lossy().into())
    }

    /// What an editor would ask the user for, as in `${input:api-key}`, is the variable `API_KEY`.
    fn variable(&mut self, name: &str, default: Option<&str>) -> Result<String, String> {
        let name = match name.strip_prefix("input:").or(name.strip_prefix("user_config.")) {
            Some(id) => id.to_uppercase().replace(|it: char| !it.is_alphanumeric(), "_"),
            None => name.trim_start_matches("env:").into(),
        };
        let value = std::env::var(&name).ok().filter(|value| !value.is_empty());
        self.secrets.extend(value.clone());
        value.or(default.map(Into::into)).ok_or_else(|| {
            format!("it needs the variable {name}, which is not set; set it, or write its value")
        })
    }
}
