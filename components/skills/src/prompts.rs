//! Markdown files as slash commands. `commands/git/sync.md` is `/git:sync`.

use std::collections::BTreeMap;

use clat_plugin::definitions::{self, Kind, Source, markdown};
use clat_plugin::survey::{Findings, count};
use clat_plugin::{Error, Result, call, excerpt, files, json, repository};

use crate::header;
use crate::template::Template;

const MAX_DESCRIPTION_CHARS: usize = 100;

pub(crate) struct Prompt {
    pub(crate) description: String,
    text: String,
    arguments: Vec<String>,
    source: Source,
    path: String,
}

/// By name. One that is broken costs only itself.
pub(crate) fn load(findings: &mut Findings) -> Result<BTreeMap<String, Prompt>> {
    let mut prompts = BTreeMap::new();
    for source in definitions::sources(Kind::Commands)? {
        let files =
            source.markdown_files().inspect_err(|error| findings.broken(&source.path, error));
        let mut added = 0;
        for (path, name) in files.unwrap_or_default() {
            let prompt =
                Prompt::read(&source, &path, findings).inspect_err(|it| findings.broken(&path, it));
            let Ok(prompt) = prompt else { continue };
            let name = name
                .replace('/', ":")
                .replace(|it: char| !it.is_alphanumeric() && !"_:".contains(it), "-");
            let text = prompt.text.clone();
            if let Some(other) =
                prompts.insert(source.qualify(&name), prompt).filter(|it| it.text != text)
            {
                findings.unused(&other.path, "", format!("{path} is a command of the same name"));
            }
            added += 1;
        }
        if added > 0 {
            findings.used(&source.path, "", count(added, "command"));
        }
    }
    Ok(prompts)
}

impl Prompt {
    fn read(source: &Source, path: &str, findings: &mut Findings) -> Result<Self> {
        let text = source.read(path)?.unwrap_or_default();
        let document = definitions::parse(&text).filter(|document| !document.body.is_empty());
        let document = document.ok_or_else(|| {
            Error::Invalid(format!("{path} has no prompt, or no second --- to end its header."))
        })?;
        header::note_unused(&document, path, findings);
        let hint = document.field("argument-hint").map(|it| format!(" {it}")).unwrap_or_default();
        let title = document.body.lines().next().and_then(|line| line.strip_prefix("# "));
        let description = document.field("description").or(title).unwrap_or(document.description());
        Ok(Self {
            description: excerpt(description, MAX_DESCRIPTION_CHARS) + &hint,
            text: document.body.into(),
            arguments: header::argument_names(&document),
            source: source.clone(),
            path: path.into(),
        })
    }

    /// With what its inline commands print, and the files that it names.
    pub(crate) fn expand(&self, arguments: &str) -> Result<String> {
        let template = Template::new(&self.text, &self.arguments, self.source.variables());
        let prose = template.fill(Some(arguments), |_, _| Ok(String::new()))?;
        let mut parts = vec![template.fill(Some(arguments), |_, script| run(script))?];
        for path in markdown::mentions(&prose) {
            // A relative path may not leave the project, which a repository's root is above.
            let is_relative = !path.starts_with(['/', '~']);
            let in_folder =
                |folder| if is_relative { format!("{folder}/{path}") } else { path.clone() };
            let mut places = repository::folders().into_iter().rev().map(in_folder);
            let exists = |whole: &String| files::stat(whole).is_ok_and(|info| info.kind.is_some());
            if let Some(whole) = places.find(exists).filter(|_| path.len() > 1) {
                if !arguments.contains(&path) {
                    self.source.check(&whole)?;
                }
                match markdown::attachment(&files::stat(&whole)?.path) {
                    // Its name is in the prompt, and the model's tools can read it.
                    Err(Error::TooLarge(_) | Error::Invalid(_)) => {}
                    file => parts.extend(file?),
                }
            }
        }
        Ok(parts.join("\n\n"))
    }
}

/// It takes the same way as a command of the model's. Only a failure is worth its status.
pub(crate) fn run(script: &str) -> Result<String> {
    let result = call::tool("run_command", &json!({ "command": script }).to_string())?;
    let output =
        result.strip_suffix("[Exit code 0]").or(result.strip_suffix("[Exit code 0; no output]"));
    Ok(output.unwrap_or(&result).trim_end().into())
}
