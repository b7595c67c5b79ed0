//! Reads the instructions that hold now, with what they import.

use std::collections::BTreeSet;

use clat_plugin::definitions::{self, MAX_BYTES, markdown};
use clat_plugin::hooks::Layer;
use clat_plugin::survey::{Findings, count};
use clat_plugin::{Error, Result, files, repository};

use crate::places;
use crate::repeats::Sent;
use crate::rules::{Scope, Waiting};

const MAX_IMPORT_DEPTH: u32 = 5;
const MAX_TOTAL_BYTES: usize = 4 << 20;

#[derive(Default)]
pub(crate) struct Gathering {
    pub(crate) layers: Vec<Layer>,
    pub(crate) findings: Findings,
    pub(crate) waiting: Vec<Waiting>,
    /// The names of the rules for some files that apply by now.
    met: BTreeSet<String>,
    /// A line for each rule that the model reads if it sees fit.
    described: Vec<String>,
    sent: Sent,
    /// Each file that has been read, by its real path and with what it was read for.
    read: BTreeSet<(String, String)>,
    bytes: usize,
    /// From the repository's root down.
    folders: Vec<String>,
}

/// Whose instructions they are, and what for.
#[derive(Clone)]
struct Holder {
    /// The absolute path of the folder that they belong to. None if they are the user's own.
    folder: Option<String>,
    /// That folder from the project if it lies below, or else empty.
    scope: String,
    /// The sentence that goes before each.
    lead: String,
}

impl Gathering {
    /// `visited` are folders below the project.
    pub(crate) fn of(visited: &BTreeSet<String>, met: BTreeSet<String>) -> Result<Self> {
        let mut all = Self { met, folders: repository::folders(), ..Self::default() };
        let lead = "Follow these in every project.".into();
        all.add_places(&Holder { folder: None, scope: String::new(), lead }, places::of_user()?);
        let project = files::project();
        let above = all.folders.clone().into_iter().map(|folder| (folder, ""));
        for (folder, scope) in
            above.chain(visited.iter().map(|it| (format!("{project}/{it}"), &**it)))
        {
            let lead = match scope {
                "" if folder == project => "The project's instructions. Follow them.".into(),
                "" => {
                    format!("The instructions of {folder}, which holds the project. Follow them.")
                }
                _ => format!(
                    "Follow these for the files in {scope}, over those of the folders above."
                ),
            };
            let places = places::in_folder(&folder)?;
            all.add_places(&Holder { folder: Some(folder), scope: scope.into(), lead }, places);
        }
        if !all.described.is_empty() {
            let list = format!(
                "Read one of these files when it fits the task.\n{}",
                all.described.join("\n")
            );
            all.layers.push(Layer::steady("further rules", list));
        }
        Ok(all)
    }

    fn add_places(&mut self, holder: &Holder, places: Vec<String>) {
        for path in &places {
            let overriding =
                path.strip_suffix("AGENTS.md").map(|it| format!("{it}{}", places::OVERRIDE));
            let added = if overriding.is_some_and(|it| places.contains(&it)) {
                self.findings.unused(path, "", format!("{} takes its place", places::OVERRIDE));
                Ok(())
            } else if places::is_rule_folder(path) {
                self.add_rules(holder, path)
            } else {
                self.add_file(holder, path, 0)
                    .map(|()| self.findings.used(path, "", "instructions"))
            };
            added.unwrap_or_else(|error| self.findings.broken(path, &error));
        }
    }

    fn add_rules(&mut self, holder: &Holder, folder: &str) -> Result<()> {
        holder.check(folder)?;
        let mut used = 0;
        for entry in definitions::entries(folder, 5)? {
            let path = format!("{folder}/{entry}");
            if entry.ends_with(".md") || entry.ends_with(".mdc") {
                let added = self.add_rule(holder, &path);
                used += usize::from(
                    added.inspect_err(|it| self.findings.broken(&path, it)).unwrap_or(false),
                );
            } else if files::stat(&path)?.kind == Some(files::Kind::File) {
                self.findings.unused(&path, "", "a rule's name ends in .md or .mdc");
            }
        }
        if used > 0 {
            self.findings.used(folder, "", count(used, "rule"));
        }
        Ok(())
    }

    /// Returns whether it is used.
    fn add_rule(&mut self, holder: &Holder, path: &str) -> Result<bool> {
        let Some(text) = self.read(holder, path)? else { return Ok(true) };
        // A first line of dashes with no second one is a ruler.
        let document = definitions::parse(&text);
        let scope = document.as_ref().map_or(Scope::Always, Scope::of);
        let (body, name) = (document.map_or(&*text, |it| it.body), self.name_of(path));
        match scope {
            Scope::Always => self.add_text(holder, path, body, 0),
            // Those of a folder below the project come with that folder.
            Scope::Files(globs) if self.met.contains(&name) || !holder.scope.is_empty() => {
                let lead = format!("Follow these for the files that match {}.", globs.join(" or "));
                let scope = format!("{}/{name}", holder.scope);
                self.add_text(&Holder { lead, scope, ..holder.clone() }, path, body, 0);
            }
            Scope::Files(globs) => {
                let project = files::project() + "/";
                let from_base =
                    holder.folder.as_ref().and_then(|it| project.strip_prefix(&format!("{it}/")));
                self.waiting.push(Waiting {
                    name,
                    globs,
                    project: from_base.unwrap_or_default().into(),
                });
            }
            Scope::Described(description) => {
                self.described.push(format!("- {}: {description}", files::stat(path)?.path));
            }
            Scope::Manual => {
                self.findings.unused(path, "", "its header has it apply only when you name it");
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn add_file(&mut self, holder: &Holder, path: &str, depth: u32) -> Result<()> {
        if let Some(text) = self.read(holder, path)? {
            self.add_text(holder, path, &text, depth);
        }
        Ok(())
    }

    fn add_text(&mut self, holder: &Holder, path: &str, text: &str, depth: u32) {
        let imports: Vec<_> = markdown::mentions(text)
            .iter()
            .filter_map(|it| self.locate(holder, path, it))
            .collect();
        let only_imports = text.split_whitespace().count() == imports.len();
        let new = self.sent.take(&holder.scope, text);
        if !only_imports && !new.trim().is_empty() {
            self.layers
                .push(Layer::steady(self.name_of(path), format!("{}\n\n{new}", holder.lead)));
        }
        for import in imports {
            let added = match depth {
                ..MAX_IMPORT_DEPTH => self.add_file(holder, &import, depth + 1),
                _ => Err(Error::TooLarge(format!(
                    "{import} is imported through more than five files."
                ))),
            };
            match added {
                Ok(()) => self.findings.used(&import, "", "imported instructions"),
                Err(error) => self.findings.broken(&import, &error),
            }
        }
    }

    /// The file that `path` means by a mention. Most words after an `@` are no file's name.
    fn locate(&mut self, holder: &Holder, path: &str, mention: &str) -> Option<String> {
        let real = absolute(&files::stat(path).ok()?.path);
        let beside = [&real, path].map(|it| it.rsplit_once('/').map_or("", |(folder, _)| folder));
        let mut candidates = match mention.starts_with('/') || mention.starts_with("~/") {
            true => vec![mention.to_owned()],
            false => beside
                .into_iter()
                .chain(holder.folder.as_deref())
                .map(|it| format!("{it}/{mention}"))
                .collect(),
        };
        let is_file = |info: &files::Info| info.kind == Some(files::Kind::File);
        let found = candidates.iter().filter_map(|it| files::stat(it).ok()).find(is_file);
        if found.is_none() && mention.ends_with(".md") {
            let missing = candidates.swap_remove(0);
            self.findings.unused(path, &format!("@{mention}"), format!("there is no {missing}"));
        }
        found.map(|info| absolute(&info.path))
    }

    /// None if it has been read for the same files already, or is not there.
    fn read(&mut self, holder: &Holder, path: &str) -> Result<Option<String>> {
        holder.check(path)?;
        let real = files::stat(path)?.path;
        if self.read.contains(&(real.clone(), String::new()))
            || !self.read.insert((real, holder.scope.clone()))
        {
            return Ok(None);
        }
        let text = files::read_text(path, MAX_BYTES)?;
        let text =
            text.ok_or_else(|| Error::NotFound(format!("{path} is a link that leads nowhere.")))?;
        self.bytes += text.len();
        if self.bytes > MAX_TOTAL_BYTES {
            return Err(Error::TooLarge(format!(
                "{path} takes the instructions over 4 MiB; shorten them."
            )));
        }
        Ok(Some(text))
    }

    fn name_of(&self, path: &str) -> String {
        let from = |(ups, folder): (usize, &String)| {
            Some("../".repeat(ups) + path.strip_prefix(folder)?.strip_prefix('/')?)
        };
        self.folders.iter().rev().enumerate().find_map(from).unwrap_or(path.into())
    }
}

impl Holder {
    /// A project's files cannot lead out of its repository.
    fn check(&self, path: &str) -> Result<()> {
        if self.folder.is_some() { repository::check_reach(path) } else { Ok(()) }
    }
}

/// Since a relative path may not follow a link out of the project.
fn absolute(path: &str) -> String {
    if path.starts_with('/') { path.into() } else { format!("{}/{path}", files::project()) }
}
