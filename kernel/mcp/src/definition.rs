//! How one server is reached and what it may do, from an entry or from a package.
//!
//! A server in the sandbox never writes to the project itself. It calls host tools, so that each
//! change has its preview, the protected paths and undo.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clat_host::{Capabilities, Code, Lazy, Package};
use clat_permission::Fence;
use clat_protocol::ServerRun;
use clat_storage::private::read_edited_text;
use serde_json::Value;
use url::Url;

use crate::placeholders::{PROJECT_NAMES, Placeholders};
use crate::{Entry, OAuth};

const STARTUP_SECONDS: u32 = 10;
/// A project's or a plugin's server is often fetched as it starts, and its entry is not the user's to edit.
const OTHERS_STARTUP_SECONDS: u32 = 60;
const CALL_SECONDS: u32 = 120;
const SCRIPT_ENDINGS: [&str; 7] = [".cjs", ".js", ".mjs", ".py", ".rb", ".sh", ".ts"];

/// Whose entry it is.
#[derive(Clone, Copy)]
pub(crate) enum Origin<'a> {
    User,
    /// With the folder that its file is for.
    Project(&'a Path, ServerRun),
    Plugin(&'a Path),
}

pub(crate) struct Definition {
    pub(crate) name: String,
    pub(crate) transport: Transport,
    pub(crate) granted: Capabilities,
    pub(crate) startup: Duration,
    /// How long a call may go with no sign of life.
    pub(crate) silence: Duration,
    /// What must not show in its diagnostics.
    pub(crate) secrets: Vec<String>,
    include_tools: Vec<String>,
    exclude_tools: Vec<String>,
}

pub(crate) enum Transport {
    Stdio { words: Vec<OsString>, variables: Vec<(String, String)>, place: Place },
    Http(Remote),
}

#[derive(Clone)]
pub(crate) enum Place {
    /// It runs with the user's rights.
    Folder(PathBuf),
    /// In the sandbox, where it can read the project and its `own` folder.
    Sandbox { folder: PathBuf, own: PathBuf },
    /// In the sandbox too.
    Package(Lazy<PathBuf>),
}

pub(crate) struct Remote {
    pub(crate) url: Url,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) oauth: OAuth,
    /// What its login is kept under.
    pub(crate) login: String,
}

impl Definition {
    pub(crate) fn of_entry(
        name: &str,
        entry: Entry,
        origin: Origin<'_>,
        fence: &Fence,
    ) -> Result<Self, String> {
        let (project, plugin) = match origin {
            Origin::User => (fence.project(), None),
            Origin::Project(folder, _) => (folder, None),
            Origin::Plugin(folder) => (fence.project(), Some(folder)),
        };
        let mut placeholders =
            Placeholders { project, plugin, home: fence.home(), secrets: Vec::new() };
        let transport = match &entry.url {
            Some(url) => Transport::Http(Remote::of(name, url, &entry, origin, &mut placeholders)?),
            None => Transport::of_program(&entry, origin, fence, &mut placeholders)?,
        };
        let (Transport::Http(Remote { headers: pairs, .. })
        | Transport::Stdio { variables: pairs, .. }) = &transport;
        let values = pairs.iter().flat_map(|(_, value)| value.rsplit(' ').next());
        let secrets = placeholders.secrets.into_iter().chain(values.map(Into::into)).collect();

        // Reading asks nobody, so a stranger's server has to be given each tool by name.
        let is_unconfined = matches!(transport, Transport::Stdio { place: Place::Folder(_), .. });
        let host_tools =
            entry.host_tools.unwrap_or(Vec::from_iter(is_unconfined.then(|| "*".into())));
        let granted = Capabilities {
            tools: true,
            prompts: true,
            sampling: true,
            elicitation: true,
            host_context: entry.url.is_none() || !host_tools.is_empty(),
            host_tools,
            read_files: true,
            network: matches!(
                origin,
                Origin::Plugin(_) | Origin::Project(_, ServerRun::SandboxWithNetwork)
            ),
            ..Capabilities::default()
        };
        let startup =
            if matches!(origin, Origin::User) { STARTUP_SECONDS } else { OTHERS_STARTUP_SECONDS };
        Ok(Self {
            name: name.into(),
            transport,
            granted,
            startup: Duration::from_secs(entry.startup_seconds.unwrap_or(startup).into()),
            silence: Duration::from_secs(entry.call_seconds.unwrap_or(CALL_SECONDS).into()),
            secrets,
            include_tools: entry.include_tools,
            exclude_tools: entry.exclude_tools,
        })
    }

    pub(crate) fn offers_tool(&self, name: &str) -> bool {
        let is_in = |names: &[String]| names.iter().any(|each| each == name);
        (self.include_tools.is_empty() || is_in(&self.include_tools)) && !is_in(&self.exclude_tools)
    }

    /// None if it is a component.
    pub(crate) fn of_package(Package { manifest, code, config, .. }: &Package) -> Option<Self> {
        let Code::Program(folder) = code else { return None };
        let entry = format!("./{}", manifest.runtime.entry);
        let words = [&entry].into_iter().chain(&manifest.runtime.args).map(Into::into).collect();
        let variables = [
            ("ID", manifest.id.clone()),
            ("VERSION", manifest.version.to_string()),
            ("CONFIG", config.to_string()),
        ];
        let variables =
            variables.map(|(name, value)| (format!("CLAT_PLUGIN_{name}"), value)).into();
        let settings = config.as_object().into_iter().flat_map(|fields| fields.values());
        Some(Self {
            name: manifest.id.clone(),
            transport: Transport::Stdio { words, variables, place: Place::Package(folder.clone()) },
            granted: manifest.capabilities.clone(),
            startup: Duration::from_secs(STARTUP_SECONDS.into()),
            silence: Duration::from_secs(CALL_SECONDS.into()),
            secrets: settings.filter_map(Value::as_str).map(Into::into).collect(),
            include_tools: Vec::new(),
            exclude_tools: Vec::new(),
        })
    }

    /// Whatever its tools say of themselves, their arguments may leave this machine.
    pub(crate) fn sends_data(&self) -> bool {
        match &self.transport {
            Transport::Http(remote) => !remote.is_loopback(),
            Transport::Stdio { .. } => self.granted.network,
        }
    }

    /// How to give it more time. A package has no entry to say that in.
    pub(crate) fn advice(&self, setting: &str) -> String {
        match self.transport {
            Transport::Stdio { place: Place::Package(_), .. } => String::new(),
            _ => format!("; `{setting}` in mcp.json gives it longer"),
        }
    }
}

impl Transport {
    fn of_program(
        entry: &Entry,
        origin: Origin<'_>,
        fence: &Fence,
        placeholders: &mut Placeholders<'_>,
    ) -> Result<Self, String> {
        let words = entry.command.iter().chain(&entry.args).map(|it| placeholders.fill_word(it));
        let words = words.map(|word| word.map(Into::into)).collect::<Result<_, _>>()?;
        let base = match origin {
            Origin::Project(folder, _) | Origin::Plugin(folder) => folder,
            Origin::User if names_project(entry) => fence.project(),
            // In the project, `npx` or `python -m` would run what any repository has put there.
            Origin::User => fence
                .home()
                .filter(|it| fence.has_storage_apart() && *it != fence.project())
                .unwrap_or(Path::new("/")),
        };
        let folder = base.join(placeholders.fill_word(entry.cwd.as_deref().unwrap_or_default())?);
        let mut variables = Vec::new();
        if let Some(file) = &entry.env_file {
            let file = base.join(placeholders.fill_word(file)?);
            let is_inside = file.canonicalize().is_ok_and(|real| real.starts_with(base));
            if file.exists() && !is_inside && !matches!(origin, Origin::User) {
                return Err(format!("its `envFile` leads out of {}", base.display()));
            }
            variables = read_variables(&file)?;
        }
        for (name, value) in &entry.env {
            let text = value.as_str().map_or(value.to_string(), Into::into);
            variables.push((name.clone(), placeholders.fill_value(&text)?));
        }
        let place = match origin {
            Origin::User | Origin::Project(_, ServerRun::Unconfined) => Place::Folder(folder),
            Origin::Project(..) | Origin::Plugin(_) => Place::Sandbox { folder, own: base.into() },
        };
        Ok(Self::Stdio { words, variables, place })
    }
}

/// Whether the user has written a path that is meant from the project.
fn names_project(entry: &Entry) -> bool {
    let is_relative_path = |word: &String| {
        let is_script = SCRIPT_ENDINGS.iter().any(|ending| word.ends_with(ending));
        word == "."
            || word.starts_with("./")
            || word.starts_with("../")
            || (is_script && word.starts_with(char::is_alphanumeric))
            || PROJECT_NAMES.iter().any(|name| word.contains(name))
    };
    entry.cwd.is_some()
        || entry.command.iter().chain(&entry.args).chain(&entry.env_file).any(is_relative_path)
}

/// The `NAME=value` lines of a file.
fn read_variables(file: &Path) -> Result<Vec<(String, String)>, String> {
    let text = read_edited_text(file).map_err(|error| error.to_string())?;
    let text = text.ok_or_else(|| format!("its `envFile`, {}, does not exist", file.display()))?;
    let variable = |line: &str| {
        let (name, value) = line.trim().trim_start_matches("export ").split_once('=')?;
        let value = value.trim().trim_matches(['"', '\'']);
        (!name.starts_with('#')).then(|| (name.trim().into(), value.into()))
    };
    Ok(text.lines().filter_map(variable).collect())
}

impl Remote {
    fn of(
        name: &str,
        url: &str,
        entry: &Entry,
        origin: Origin<'_>,
        placeholders: &mut Placeholders<'_>,
    ) -> Result<Self, String> {
        let parsed = Url::parse(&placeholders.fill(url)?).ok();
        let url = parsed.filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("its `url` does not start with http:// or https://")?;
        let mut headers = Vec::new();
        for (name, value) in &entry.headers {
            headers.push((name.clone(), placeholders.fill_value(value)?));
        }
        let mut oauth = entry.oauth.clone().unwrap_or_default();
        oauth.client_secret = oauth.client_secret.map(|it| placeholders.fill(&it)).transpose()?;
        // Two projects may each have a server of one name.
        let login = match origin {
            Origin::User => name.into(),
            _ => format!("{name}\n{}", url.origin().ascii_serialization()),
        };
        Ok(Self { url, headers, oauth, login })
    }

    pub(crate) fn is_loopback(&self) -> bool {
        clat_protocol::is_loopback(self.url.host_str())
    }
}
