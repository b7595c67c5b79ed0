//! What a client asks of a session beside messages.

use serde::{Deserialize, Serialize};

use serde_json::Value;

use crate::{ImageDraft, Mode, Prompt, Reasoning, View};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Command {
    /// One of the slash commands that the session lists, such as `/jobs stop 1`. If it starts a
    /// run, the images go with that.
    Line(Prompt),
    /// The user's own shell command, which events report as they do a tool's call.
    Shell {
        script: String,
        tell_model: bool,
    },
    /// One call to a tool of a plugin or an MCP server, with no model in between.
    Tool {
        owner: String,
        name: String,
        arguments: Value,
    },
    /// It applies from the next permission check, in a run that is under way too.
    SetMode(Mode),
    Rename(String),
    /// Makes a saved profile the model, from the next run on and for later starts.
    UseProfile(String),
    /// Makes the model anew from its profile, which has been edited and now has this name.
    ReloadProfile(String),
    SetReasoning(Reasoning),
    /// Changes one field of the model's profile for this process. None takes the change back.
    OverrideModel {
        field: String,
        #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
        value: Option<Value>,
    },
}

/// A null is a value too.
fn given<'de, D: serde::Deserializer<'de>>(json: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(json).map(Some)
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum SessionChoice {
    /// Leaves nothing on disk before its first prompt.
    New,
    /// The same in a given checkout. With no `project`, it is one of the workspace's own.
    NewIn { project: Option<String>, checkout: Checkout },
    /// The one that was used last. An interactive client passes over those of scripts.
    Latest,
    /// An id, or the start of one.
    Id(String),
}

/// One of the folders that hold a project's files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Checkout {
    #[default]
    Main,
    /// The worktree of this name, which is made if there is none. With no name, a new one.
    Worktree(Option<String>),
}

/// The session that a client is to go on in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Switch {
    pub to: SessionChoice,
    /// The mode to put it in, in place of its own.
    pub mode: Option<Mode>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CommandSpec {
    /// Without the slash.
    pub name: String,
    pub description: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub aliases: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CommandOutcome {
    /// The whole outcome as plain text, for where the views cannot be drawn.
    pub text: String,
    /// A table whose rows have actions is a picker.
    pub views: Vec<View>,
    /// A run has begun, and is followed through its events.
    #[serde(default)]
    pub started_run: bool,
    /// A prompt that was taken out of the conversation, for the user to edit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub returned_prompt: Option<String>,
    /// The ids of that prompt's images, in the session that the command was run in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub returned_attachments: Vec<String>,
    /// The same images, once a client has made them drafts of the session that it has gone to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub returned_images: Vec<ImageDraft>,
    /// The command's own data, for programs.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub facts: Value,
    /// A `command_finished` event carries it too, to every client.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_announced: bool,
    /// It has run, and has not achieved what it is for.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_failed: bool,
    /// What it has changed lasts only as long as this process.
    #[serde(skip)]
    pub is_transient: bool,
    #[serde(skip)]
    pub switch: Option<Switch>,
    /// A slash command for the session that the switch leads to.
    #[serde(skip)]
    pub sequel: Option<String>,
}

impl CommandOutcome {
    pub fn new(text: String, views: Vec<View>) -> Self {
        Self { text, views, ..Self::default() }
    }

    pub fn switch_to(to: SessionChoice, text: &str) -> Self {
        Self { text: text.into(), switch: Some(Switch { to, mode: None }), ..Self::default() }
    }
}

impl From<String> for CommandOutcome {
    fn from(text: String) -> Self {
        Self::new(text, Vec::new())
    }
}

impl CommandSpec {
    /// `names` are its name and then its aliases.
    pub fn new(names: &[&str], description: &str) -> Self {
        let mut names = names.iter().map(ToString::to_string);
        let name = names.next().unwrap_or_default();
        Self { name, description: description.into(), aliases: names.collect() }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        [&self.name].into_iter().chain(&self.aliases).map(String::as_str)
    }
}

/// A slash command's name and the rest of its line.
pub fn split_command(line: &str) -> (&str, &str) {
    let line = line.trim().trim_start_matches('/');
    let (name, arguments) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    (name, arguments.trim())
}

/// The name and the arguments, if `text` is a slash command. A message may well begin with a path.
pub fn command_line(text: &str) -> Option<(&str, &str)> {
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    let name = word.strip_prefix('/').filter(|name| !name.contains(['/', '.']))?;
    Some((name, rest.trim()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_or_a_leading_space_makes_a_message() {
        assert_eq!(command_line("/rename  A b "), Some(("rename", "A b")));
        for text in ["/etc/hosts is wrong", "/a.txt", " /new", "new"] {
            assert_eq!(command_line(text), None, "{text}");
        }
    }
}
