//! Act at moments in a session: `export!(hooks: [BeforeRun(offer), AfterTool(check)])`.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::bindings::hooks_export::exports::clat::plugin::hooks as export;
use crate::survey::Findings;
use crate::tool::Plugin;
use crate::{Error, Reply, Result};

#[non_exhaustive]
pub enum Hook {
    /// What the model is to be told and offered. It may only read.
    BeforeRun(fn() -> Result<Contribution>),
    /// Files in these folders were read or changed, for the first time in this run.
    InFolders(fn(Vec<String>) -> Result<Vec<Layer>>),
    /// The same for the files themselves.
    InFiles(fn(Vec<String>) -> Result<Vec<Layer>>),
    /// What the plugin finds among a project's files for agents. It may only read.
    Survey(fn() -> Result<Findings>),
    /// The user has sent a message. An error blocks it, and a text is added for the model.
    /// It takes `reviewPrompts`.
    ReviewPrompt(fn(Prompt) -> Result<Option<String>>),
    /// The call is not yet approved. It can be changed or made to ask, and an error refuses it.
    /// It takes `reviewCalls`.
    ReviewCall(fn(ToolUse) -> Result<Review>),
    /// A text takes the place of the call's `output` before anyone has that, and an error withholds
    /// it. It takes `filterResults`.
    FilterResult(fn(ToolUse) -> Result<Option<String>>),
    /// Before the first prompt since the session was opened. A text goes to the model.
    /// This and the next two take `lifecycle`.
    SessionStart(fn(Start) -> Result<Option<String>>),
    SessionEnd(fn() -> Result<()>),
    /// A text says what the summary is to keep. [`Error::Denied`] calls the compaction off.
    BeforeCompaction(fn(Compaction) -> Result<Option<String>>),
    /// The call is approved, and an error refuses it. It may read and run configured programs.
    BeforeTool(fn(ToolUse) -> Result<()>),
    AfterTool(fn(ToolUse) -> Result<Option<Note>>),
    /// These jobs have ended since they were last read. A text goes to the model.
    JobsEnded(fn(Vec<u32>) -> Result<Option<String>>),
    /// A child has a report to take. A text goes to the model.
    ChildrenEnded(fn() -> Result<Option<String>>),
    /// Older messages have been summarised. A text goes to the model.
    AfterCompaction(fn() -> Result<Option<String>>),
    /// The model has stopped. With a text for it, the turn goes on. It takes `continueTurn`.
    BeforeFinish(fn(Finish) -> Result<Option<String>>),
    /// On this component's lease, a text is the prompt of another turn, and an error fails the run.
    TurnEnd(fn(Turn) -> Result<Option<String>>),
    /// In the background, if the frontend stays open. It may only read.
    AfterTurn(fn(Turn) -> Result<()>),
    /// Finds commands, and runs one by its name and arguments. It goes with `commands: […]`.
    ListCommands(fn() -> Result<Vec<Listed>>, fn(&str, &str) -> Result<Reply>),
}

#[derive(Default, Serialize)]
#[non_exhaustive]
pub struct Contribution {
    pub layers: Vec<Layer>,
    /// The run gets neither this component's tools nor its other hooks.
    pub asleep: bool,
    /// Narrows the run to reading, and is what a refused call is told. It takes `narrow`.
    pub only_reads: Option<String>,
    /// These tools of its own are listed only in a run that has been narrowed.
    pub only_when_narrowed: Vec<String>,
    /// These hooks of its own, such as `filter_result`, are not called in this run.
    pub skips: Vec<String>,
    /// These tools of MCP servers are not listed. It takes `deferTools`, and a `forwarder`.
    pub defers: Vec<String>,
    /// A tool of its own, with the arguments `name` and `arguments`. CLAT takes a call of it for
    /// a call of the tool so named, and runs it itself only if there is none.
    pub forwarder: Option<String>,
}

/// Instructions for the model, under a name that `/context` shows.
#[derive(Serialize)]
pub struct Layer {
    name: String,
    text: String,
    kind: &'static str,
}

/// A call of any tool.
#[derive(Deserialize)]
#[non_exhaustive]
pub struct ToolUse {
    /// The same before the call and after it.
    #[serde(default)]
    pub id: String,
    pub tool: String,
    #[serde(default)]
    pub arguments: Value,
    /// The scripts that it runs, or types into a job.
    #[serde(default)]
    pub commands: Vec<String>,
    /// Before the call: the files that it changes.
    #[serde(default)]
    pub writes: Vec<String>,
    /// Before the call: the names of all the tools that there are.
    #[serde(default)]
    pub tools: Vec<String>,
    /// This and the rest are known only after the call.
    #[serde(default)]
    pub output: String,
    #[serde(default)]
    pub is_error: bool,
    /// The files that it wrote.
    #[serde(default)]
    pub changed: Vec<String>,
}

/// What is to become of a call. The default leaves it as it is. None of these allows anything:
/// the policy judges the call afterwards.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Review {
    /// They take the place of the model's.
    pub arguments: Option<Value>,
    /// Why a person has to approve it, in any mode.
    pub ask: Option<String>,
    /// Words for the model, after the result.
    pub note: Option<String>,
}

/// Words for the model, after a tool's result.
#[derive(Serialize)]
#[non_exhaustive]
pub struct Note {
    pub text: String,
    /// People are not shown it.
    pub is_quiet: bool,
    /// It takes the result's place, with `filterResults`. [`Hook::FilterResult`] is the one for secrets.
    pub output: Option<String>,
}

#[derive(Deserialize)]
#[non_exhaustive]
pub struct Prompt {
    #[serde(rename = "prompt")]
    pub text: String,
    /// It was sent while the model was at work.
    #[serde(default)]
    pub is_steering: bool,
}

#[derive(Deserialize)]
#[non_exhaustive]
pub struct Start {
    #[serde(default)]
    pub is_resumed: bool,
}

#[derive(Deserialize)]
#[non_exhaustive]
pub struct Compaction {
    /// The user has asked for it.
    #[serde(default)]
    pub is_manual: bool,
    /// What the user wants it to keep.
    #[serde(default)]
    pub focus: String,
}

#[derive(Deserialize)]
#[non_exhaustive]
pub struct Turn {
    /// From 1.
    pub turn: u32,
    pub prompt: String,
    pub answer: String,
}

#[derive(Deserialize)]
#[non_exhaustive]
pub struct Finish {
    /// How often this component has had the turn go on.
    pub continued: u32,
    /// What the model has just said.
    #[serde(default)]
    pub answer: String,
    /// Some component has the run go on by itself.
    pub is_leased: bool,
    /// The turn's calls that ran a command or changed a file, in order.
    pub actions: Vec<Action>,
}

#[derive(Deserialize)]
#[non_exhaustive]
pub struct Action {
    pub commands: Vec<String>,
    pub changed: Vec<String>,
}

#[derive(Serialize)]
#[non_exhaustive]
pub struct Listed {
    pub name: String,
    pub description: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Visit {
    folders: Vec<String>,
    files: Vec<String>,
}

#[derive(Deserialize)]
struct Ended {
    jobs: Vec<u32>,
}

impl Contribution {
    pub fn of(layers: impl IntoIterator<Item = Layer>) -> Self {
        Self { layers: layers.into_iter().collect(), ..Self::default() }
    }

    pub fn asleep_if(self, asleep: bool) -> Self {
        Self { asleep, ..self }
    }

    pub fn only_reads(self, why: impl Into<String>) -> Self {
        Self { only_reads: Some(why.into()), ..self }
    }
}

impl ToolUse {
    /// The arguments with `script` in the place of the one in `commands`, whatever the tool calls
    /// it. None if the script is not among them, as when the tool has made it up itself.
    pub fn with_command(&self, script: &str) -> Option<Value> {
        let ([old], fields) = (&self.commands[..], self.arguments.as_object()?) else {
            return None;
        };
        let by_name = ["command", "cmd"].into_iter().find(|&key| fields.contains_key(key));
        let key =
            by_name.or_else(|| fields.iter().find(|it| it.1 == old).map(|it| it.0.as_str()))?;
        let mut arguments = self.arguments.clone();
        arguments[key] = script.into();
        Some(arguments)
    }
}

impl Review {
    pub fn ask(why: impl Into<String>) -> Self {
        Self { ask: Some(why.into()), ..Self::default() }
    }

    /// None leaves the call as it is.
    pub fn rewrite(arguments: impl Into<Option<Value>>) -> Self {
        Self { arguments: arguments.into(), ..Self::default() }
    }
}

impl Note {
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), is_quiet: false, output: None }
    }

    pub fn quiet_if(self, is_quiet: bool) -> Self {
        Self { is_quiet, ..self }
    }
}

impl Listed {
    pub fn new(name: impl Into<String>, description: impl Into<String>) -> Self {
        Self { name: name.into(), description: description.into() }
    }
}

impl Layer {
    /// One that seldom changes. It joins the system text of a new session.
    pub fn steady(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self { name: name.into(), text: text.into(), kind: "steady" }
    }

    /// One that holds for now. The model is told when it no longer does.
    pub fn current(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self { kind: "current", ..Self::steady(name, text) }
    }

    /// How things stand as a session begins. In a session that has begun, it is ignored.
    pub fn opening(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self { kind: "opening", ..Self::steady(name, text) }
    }

    /// News, which is never taken back.
    pub fn once(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self { kind: "once", ..Self::steady(name, text) }
    }
}

impl Hook {
    pub(crate) const fn name(&self) -> &'static str {
        match self {
            Self::BeforeRun(_) => "before_run",
            Self::InFolders(_) => "in_folders",
            Self::InFiles(_) => "in_files",
            Self::Survey(_) => "survey",
            Self::ReviewPrompt(_) => "review_prompt",
            Self::ReviewCall(_) => "review_call",
            Self::FilterResult(_) => "filter_result",
            Self::SessionStart(_) => "session_start",
            Self::SessionEnd(_) => "session_end",
            Self::BeforeCompaction(_) => "before_compaction",
            Self::BeforeTool(_) => "before_tool",
            Self::AfterTool(_) => "after_tool",
            Self::JobsEnded(_) => "jobs_ended",
            Self::ChildrenEnded(_) => "children_ended",
            Self::AfterCompaction(_) => "after_compaction",
            Self::BeforeFinish(_) => "before_finish",
            Self::TurnEnd(_) => "turn_end",
            Self::AfterTurn(_) => "after_turn",
            Self::ListCommands(..) => "list_commands",
        }
    }
}

impl<P: Plugin> export::Guest for P {
    fn on(name: String, event: String) -> Result<String> {
        crate::diagnostics::log_panics();
        let returned = match P::HOOKS.iter().find(|hook| hook.name() == name) {
            Some(Hook::BeforeRun(hook)) => json!(hook()?),
            Some(Hook::InFolders(hook)) => json!(hook(read::<Visit>(&event)?.folders)?),
            Some(Hook::InFiles(hook)) => json!(hook(read::<Visit>(&event)?.files)?),
            Some(Hook::Survey(hook)) => json!(hook()?),
            Some(Hook::ReviewPrompt(hook)) => json!(hook(read(&event)?)?),
            Some(Hook::ReviewCall(hook)) => json!(hook(read(&event)?)?),
            Some(Hook::FilterResult(hook)) => json!(hook(read(&event)?)?),
            Some(Hook::SessionStart(hook)) => json!(hook(read(&event)?)?),
            Some(Hook::SessionEnd(hook)) => hook().map(|()| Value::Null)?,
            Some(Hook::BeforeCompaction(hook)) => json!(hook(read(&event)?)?),
            Some(Hook::BeforeTool(hook)) => hook(read(&event)?).map(|()| Value::Null)?,
            Some(Hook::AfterTool(hook)) => json!(hook(read(&event)?)?),
            Some(Hook::JobsEnded(hook)) => json!(hook(read::<Ended>(&event)?.jobs)?),
            Some(Hook::ChildrenEnded(hook) | Hook::AfterCompaction(hook)) => json!(hook()?),
            Some(Hook::BeforeFinish(hook)) => json!(hook(read(&event)?)?),
            Some(Hook::TurnEnd(hook)) => json!(hook(read(&event)?)?),
            Some(Hook::AfterTurn(hook)) => hook(read(&event)?).map(|()| Value::Null)?,
            Some(Hook::ListCommands(hook, _)) => json!(hook()?),
            None => Value::Null,
        };
        Ok(returned.to_string())
    }
}

pub(crate) fn read<T: DeserializeOwned>(event: &str) -> Result<T> {
    serde_json::from_str(event).map_err(|error| Error::Invalid(error.to_string()))
}
