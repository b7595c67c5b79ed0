//! What a session does for a command. None of it is part of a turn.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use clat_agent::{AutoRun, CommandResult, Record, RunScope, Work, blocking, titled};
use clat_host::{RunRequest, SlashCommand};
use clat_journal::NEWEST_FORMAT;
use clat_journal::event::{Kept, TitleSource};
use clat_profiles::{ProfileError, probe_vision};
use clat_protocol::{
    Checkout, Command, CommandOutcome, CommandSpec, Error, ErrorKind, Mode, Profile, Prompt,
    RunEvent, SessionChoice, Switch, grouped, split_command,
};
use parking_lot::Mutex;
use tokio_util::sync::DropGuard;

use super::core::Core;
use super::runner::Runner;
use super::{extensions, reports, shell};

/// The session's own slash commands, which no component may take.
const OWN: [(&str, &str); 7] = [
    ("compact", "Summarise older messages: /compact [what to keep]"),
    ("usage", "Show this session's tokens and cost, and the vendor's quota"),
    ("mcp", "Show the MCP servers and plugins: /mcp [restart NAME]"),
    ("rules", "Show the standing rules that apply here"),
    ("add-dir", "Let this session work in a further folder: /add-dir FOLDER"),
    ("vision-probe", "Find out whether the model can see images"),
    ("update", "Move this session to the newest format of DeepSeek Harness"),
];

/// Goes before the name of a command of the user's that a built-in has too.
const DISPLACED: &str = "my:";

pub(crate) fn command_names() -> impl Iterator<Item = &'static str> {
    OWN.into_iter().map(|(name, _)| name)
}

pub(super) struct Commands {
    core: Arc<Core>,
    runner: Arc<Runner>,
    /// The commands that components last said they had found.
    found: Mutex<Vec<SlashCommand>>,
    /// Held by a command that may restore files, since the next goes by what it has done.
    restoring: tokio::sync::Mutex<()>,
}

impl Commands {
    pub(super) fn new(core: Arc<Core>, runner: Arc<Runner>) -> Self {
        Self { core, runner, found: Mutex::default(), restoring: Default::default() }
    }

    pub(super) async fn run(&self, command: Command) -> Result<CommandOutcome, Error> {
        self.runner.check_open()?;
        let _under_way = self.runner.tasks.token();
        let state = &self.core.state;
        let entries = || state.recorder.state().summary.next_seq;
        let before = entries();
        let mut outcome = self.dispatch(command).await?;
        let is_unsaved = !state.recorder.is_on_disk() && entries() > before;
        outcome.is_transient |= is_unsaved;
        Ok(outcome)
    }

    pub(super) fn list(&self) -> Vec<CommandSpec> {
        let own = OWN.iter().filter(|(name, _)| *name != "compact" || self.can_compact());
        let own = own.map(|(name, description)| CommandSpec::new(&[name], description));
        let of_components = self.of_components().into_iter().map(|command| command.spec);
        own.chain(of_components).chain(self.core.environment().servers.commands()).collect()
    }

    /// Has the components look for commands. One whose name is a built-in's gets a prefix, and one
    /// that could not be typed is left out. An alias gives way, so that a user's own `/review` stays theirs.
    pub(super) async fn find(&self) {
        let mut found = clat_agent::list_commands(&self.core.reading_scope()).await;
        let is_plain = |character: char| character.is_alphanumeric() || "-_:".contains(character);
        let built_in = self.built_in_names();
        let mut taken = built_in.clone();
        found.retain_mut(|SlashCommand { spec, .. }| {
            spec.aliases.clear();
            if built_in.contains(&spec.name) {
                spec.name.insert_str(0, DISPLACED);
            }
            !spec.name.is_empty()
                && spec.name.chars().all(is_plain)
                && taken.insert(spec.name.clone())
        });
        *self.found.lock() = found;
    }

    fn built_in_names(&self) -> BTreeSet<String> {
        let described = self.core.environment().host.commands().iter().map(|it| &*it.spec.name);
        let mut names: BTreeSet<String> = described.map(Into::into).collect();
        let of_clients = self.core.shared.client_commands.iter().copied();
        names.extend(command_names().chain(of_clients).map(Into::into));
        names
    }

    async fn dispatch(&self, command: Command) -> Result<CommandOutcome, Error> {
        let (recorder, model) = (&self.core.state.recorder, &self.core.shared.model);
        let mut text = String::new();
        match command {
            Command::Line(line) => return self.run_line(line).await,
            Command::Tool { owner, name, arguments } => {
                let (scope, _over) = self.scope()?;
                let tool = extensions::find_tool(self.core.environment(), &owner, &name).await?;
                return clat_agent::call_tool(&scope, &tool, arguments).await;
            }
            Command::Shell { script, tell_model } => {
                shell::run(&self.core, &self.runner, script.trim(), tell_model).await?;
            }
            Command::SetMode(mode) => {
                recorder.set_mode(mode);
                recorder.commit_once_begun(Record::default()).await?;
            }
            Command::Rename(title) if title.trim().is_empty() => {
                return Err(Error::invalid("the title is empty; use /rename TITLE"));
            }
            Command::Rename(title) => {
                recorder.commit_once_begun(titled(&title, TitleSource::User, Vec::new())).await?;
            }
            Command::UseProfile(name) => {
                text = format!("Now using {}.", model.use_profile(&name)?);
                self.core.announce_model();
            }
            Command::ReloadProfile(name) => {
                model.reload(&name)?;
                self.core.announce_model();
            }
            Command::SetReasoning(level) => {
                model.set_reasoning(level)?;
                self.core.announce_model();
            }
            Command::OverrideModel { field, value } => {
                model.set_override(&field, value)?;
                self.core.announce_model();
            }
        }
        Ok(text.into())
    }

    async fn run_line(
        &self,
        Prompt { text: line, drafts }: Prompt,
    ) -> Result<CommandOutcome, Error> {
        let text = match split_command(&line) {
            ("compact", focus) if self.can_compact() => {
                self.core.shared.model.renew()?;
                let compact = |scope| async move { clat_agent::compact(&scope, focus).await };
                let (before, after) = self.runner.between_runs(compact).await?;
                format!("Compacted from about {} tokens to {}.", grouped(before), grouped(after))
            }
            ("usage", _) => {
                let reported =
                    self.runner.token().run_until_cancelled_owned(reports::usage(&self.core));
                reported.await.ok_or_else(Error::cancelled)??
            }
            ("mcp", arguments) => return extensions::mcp_command(&self.core, arguments).await,
            ("rules", _) => reports::rules(&self.core)?,
            ("add-dir", folder) => return self.add_folder(folder),
            ("vision-probe", _) => self.probe_vision().await?,
            ("update", "") => self.runner.between_runs(|_| self.update_format()).await?,
            ("update", _) => return Err(Error::invalid("/update takes no arguments")),
            (name, arguments) => match self.named(name).await {
                Ok(command) => return self.run_components(&command, name, arguments, drafts).await,
                Err(unknown) => {
                    return self.run_prompt(name, arguments, drafts).await?.ok_or(unknown);
                }
            },
        };
        Ok(text.into())
    }

    /// None if no MCP server has a prompt of that name.
    async fn run_prompt(
        &self,
        name: &str,
        arguments: &str,
        drafts: Vec<String>,
    ) -> Result<Option<CommandOutcome>, Error> {
        let servers = &self.core.environment().servers;
        if !name.contains(':') || !self.core.shared.is_trusted.load(Ordering::Relaxed) {
            return Ok(None);
        }
        let fetching = async {
            servers.settled().await;
            servers.prompt(name, arguments).await
        };
        let fetched = self.runner.token().run_until_cancelled_owned(fetching).await;
        let Some(prompt) = fetched.ok_or_else(Error::cancelled)?? else { return Ok(None) };
        self.runner.start_for_command(Prompt { text: prompt, drafts }, None).await?;
        Ok(Some(CommandOutcome { started_run: true, ..String::new().into() }))
    }

    fn add_folder(&self, folder: &str) -> Result<CommandOutcome, Error> {
        // A terminal puts quotes around a path that is dropped on it.
        let folder = folder.trim_matches(['"', '\'']);
        if folder.is_empty() {
            return Err(Error::invalid("name a folder, as in /add-dir ../shared"));
        }
        let rule = self.core.environment().fence.adding(folder.as_ref())?;
        let text = format!("Allowed {rule}, until this session closes.");
        self.core.state.add_rules(vec![rule]);
        Ok(CommandOutcome { is_transient: true, ..text.into() })
    }

    async fn run_components(
        &self,
        command: &SlashCommand,
        name: &str,
        arguments: &str,
        drafts: Vec<String>,
    ) -> Result<CommandOutcome, Error> {
        let (scope, _over) = self.scope()?;
        let mut manifests = self.core.environment().host.manifests();
        let may_restore =
            manifests.any(|it| it.id == command.package() && it.capabilities.snapshots);
        let _alone = if may_restore { Some(self.restoring.lock().await) } else { None };
        // What a command sets for the run that it starts must not meet the user's next prompt instead.
        let (state, package) = (&self.core.state, command.package());
        let earlier = state.unsaved_values(package);
        let take_back = |_: &Error| state.set_unsaved_values(package, earlier.clone());
        let result = clat_agent::run_command(&scope, command, name, arguments).await;
        let CommandResult { mut outcome, has_changed_something, changes, run_request } =
            result.inspect_err(take_back)?;
        outcome.is_transient = state.unsaved_values(package) != earlier;
        tracing::info!(command = command.spec.name, "command");
        match run_request {
            Some(RunRequest::Start { prompt, lease }) => {
                let auto_run =
                    lease.map(|budget| AutoRun { owner: command.package().into(), budget });
                let started =
                    self.runner.start_for_command(Prompt { text: prompt, drafts }, auto_run);
                started.await.inspect_err(take_back)?;
                outcome.started_run = true;
            }
            Some(RunRequest::Rewind { turn, values }) => {
                if !changes.is_empty() {
                    self.core.state.recorder.record(finished(name, arguments, &outcome, false));
                }
                let carried = values.map(|values| Kept::split(command.package(), values, changes));
                let rewind = |_| self.rewind(turn, carried.unwrap_or_default());
                let prompt = self.core.state.recorder.state().transcript.prompt_of(turn);
                let (text, images) =
                    prompt.ok_or_else(|| Error::invalid(format!("there is no turn {turn}")))?;
                outcome.switch = Some(self.runner.between_runs(rewind).await?);
                (outcome.returned_prompt, outcome.returned_attachments) = (Some(text), images);
            }
            Some(RunRequest::ContinueInMain { arguments }) => {
                let project = Some(self.core.shared.storage.project.clone());
                let to = SessionChoice::NewIn { project, checkout: Checkout::Main };
                // Full Access was given for this session alone.
                let mode = self.core.state.recorder.mode().min(Mode::ProjectWrite);
                outcome.switch = Some(Switch { to, mode: Some(mode) });
                outcome.sequel = Some(format!("/{name} {arguments}"));
            }
            _ if has_changed_something => {
                let shown = finished(name, arguments, &outcome, true);
                self.core.state.recorder.commit_once_begun(shown).await?;
                outcome.is_announced = true;
            }
            _ => {}
        }
        Ok(outcome)
    }

    /// The journal only grows, so going back means a copy that ends before `turn`.
    async fn rewind(&self, turn: u32, carried: Vec<Kept>) -> Result<Switch, Error> {
        let recorder = &self.core.state.recorder;
        recorder.commit(Record::default()).await?;
        let core = Arc::clone(&self.core);
        let copy = blocking(move || {
            let original = core.shared.storage.find(core.state.id())?;
            Ok(original.fork_before(turn, carried, core.environment().client.name)?)
        });
        // A session in a worktree has an entry that says so, and is therefore always copied.
        let project = Some(self.core.shared.storage.project.clone());
        let new = SessionChoice::NewIn { project, checkout: Checkout::Main };
        let to = copy.await?.map_or(new, SessionChoice::Id);
        // Going back must not bring back rights that the user has since taken away.
        Ok(Switch { to, mode: Some(recorder.mode()) })
    }

    async fn update_format(&self) -> Result<String, Error> {
        let recorder = &self.core.state.recorder;
        if !recorder.is_on_disk() {
            return Ok("This session has nothing stored yet, so there is nothing to update.".into());
        }
        Ok(match recorder.update_format().await? {
            Some(file) => format!(
                "This session goes on in DSH format {NEWEST_FORMAT}, in {}. \
                 The old file stays beside it, and is no longer written to.",
                file.display()
            ),
            None => format!("This session is already in the newest format, DSH {NEWEST_FORMAT}."),
        })
    }

    async fn probe_vision(&self) -> Result<String, Error> {
        let selection = &self.core.shared.model;
        selection.renew()?;
        let probe = |scope: Arc<RunScope>| async move {
            let model = selection.selected().model;
            match scope.cancel.run_until_cancelled(probe_vision(&*model)).await {
                None => Err(Error::cancelled()),
                Some(Err(ProfileError::Model(failure))) => {
                    Err(Error::invalid(format!("the probe is inconclusive. {failure}")))
                }
                Some(sees) => Ok(sees?),
            }
        };
        if !self.runner.between_runs(probe).await? {
            return Ok("The model did not read the picture, so nothing was changed.".into());
        }
        let Some(name) = selection.profile_name() else {
            return Ok("The model read the picture. Set CLAT_IMAGES=true, or --images on a profile, to let it look at image files.".into());
        };
        let profile = Profile { images: Some(true), ..selection.book.get(&name)? };
        selection.book.save(&name, &profile, None)?;
        selection.reload(&name)?;
        self.core.announce_model();
        Ok(format!("The model read the picture. Image input is now on for the profile {name}."))
    }

    /// For a command's work, which is cancelled when the guard is dropped.
    fn scope(&self) -> Result<(Arc<RunScope>, DropGuard), Error> {
        // Only a side effect needs the project, and that reports its absence.
        if !self.core.state.is_running() && self.core.environment().fence.find_project().is_err() {
            tracing::debug!("a command runs while the project's folder is gone");
        }
        let cancel = self.runner.token();
        Ok((self.core.scope(Work::Command, cancel.clone())?, cancel.drop_guard()))
    }

    async fn named(&self, name: &str) -> Result<SlashCommand, Error> {
        let has_name = |command: &SlashCommand| command.spec.names().any(|each| each == name);
        if !self.core.environment().host.commands().iter().any(|it| it.spec.name == name) {
            self.find().await;
        }
        let unknown = || ErrorKind::UnknownCommand.because(format!("there is no command /{name}"));
        let mut command = self.of_components().into_iter().find(has_name).ok_or_else(unknown)?;
        // Its component knows it by its own name.
        if let Some(own) = command.spec.name.strip_prefix(DISPLACED)
            && self.built_in_names().contains(own)
        {
            command.spec.name = own.into();
        }
        Ok(command)
    }

    /// Those that are described, then those that were found.
    fn of_components(&self) -> Vec<SlashCommand> {
        let found = self.found.lock();
        let mut all = [self.core.environment().host.commands(), &found].concat();
        for SlashCommand { spec, .. } in &mut all {
            spec.aliases.retain(|alias| found.iter().all(|it| it.spec.name != *alias));
        }
        all
    }

    fn can_compact(&self) -> bool {
        self.core.environment().host.compactor().is_some()
    }
}

/// A command's outcome as a part of the transcript. A client that is about to leave the session
/// shows it by itself, so then it is not `announced`.
fn finished(name: &str, arguments: &str, outcome: &CommandOutcome, is_announced: bool) -> Record {
    let line = format!("/{name} {arguments}").trim_end().into();
    let (text, views) = (outcome.text.clone(), outcome.views.clone());
    let event = RunEvent::CommandFinished { line, text, views, has_failed: outcome.has_failed };
    if is_announced { Record::default().shown(event) } else { Record::default().replayed(&event) }
}
