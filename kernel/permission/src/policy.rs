//! Decides which intents go ahead, which need an approval, and which no
//! approval could allow.

use std::path::Path;

use clat_protocol::{Effect, Mode, Rule, Tier};

use crate::restrictions::Objection;
use crate::{
    Change, Command, Connection, Fence, Input, Intent, Mounting, Outside, Place, Request, Restore,
    Risk, Rules, SandboxChoice, discard,
};

const PARTIAL_SANDBOX: &str = "run commands in this project from now on in a partial sandbox, which \
    keeps writes inside the project and the network closed, but cannot hide the project's secret \
    files, and guards its git hooks only by putting them back";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Policy {
    Mode(Mode),
    /// No mode was chosen, as in a headless run: every side effect asks.
    AlwaysAsk,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Allow,
    AllowByRule,
    Ask(Question),
    /// With a message for the model.
    Refuse(String),
}

#[derive(Debug, PartialEq)]
pub struct Question {
    /// Completes "the tool wants to …".
    pub reason: String,
    /// Only a person who sees this very request may allow it.
    pub needs_person: bool,
    /// Rules that would spare the same question next time, if all of it can have one.
    pub proposed: Vec<Rule>,
    /// Rules that any yes makes, because the question says so.
    pub implied: Vec<Rule>,
    /// The same, but only until the session closes.
    pub passing: Vec<Rule>,
}

pub fn judge(intents: &[Intent], policy: Policy, fence: &Fence, rules: &Rules<'_>) -> Verdict {
    let mut judge = Judge {
        policy,
        fence,
        rules,
        reasons: Vec::new(),
        needs_person: false,
        proposed: Some(Vec::new()),
        implied: Vec::new(),
        passing: Vec::new(),
        used_rule: false,
    };
    if let Err(refusal) = intents.iter().try_for_each(|intent| judge.weigh(intent)) {
        return Verdict::Refuse(refusal);
    }
    match judge {
        Judge { reasons, needs_person, proposed, implied, passing, .. } if !reasons.is_empty() => {
            let (reason, proposed) = (reasons.join(", and "), proposed.unwrap_or_default());
            Verdict::Ask(Question { reason, needs_person, proposed, implied, passing })
        }
        Judge { used_rule: true, .. } => Verdict::AllowByRule,
        Judge { .. } => Verdict::Allow,
    }
}

/// Gathers everything about a call that needs an approval into one question.
struct Judge<'a> {
    policy: Policy,
    fence: &'a Fence,
    rules: &'a Rules<'a>,
    reasons: Vec<String>,
    needs_person: bool,
    proposed: Option<Vec<Rule>>,
    implied: Vec<Rule>,
    passing: Vec<Rule>,
    used_rule: bool,
}

impl Judge<'_> {
    fn weigh(&mut self, intent: &Intent) -> Result<(), String> {
        for objection in self.fence.objections(intent) {
            match objection {
                Objection::Refusal(why) => return Err(why),
                Objection::Question(reason) => self.ask_person(reason),
            }
        }
        match intent {
            Intent::Commit(all) => {
                self.fence.check_not_in_main(all.iter().flat_map(Change::places))?
            }
            Intent::Run(command) => self.fence.check_not_in_main(command.paths.iter())?,
            _ => {}
        }
        match intent {
            Intent::Run(Command { sandbox: SandboxChoice::Required, tier: Tier::None, .. }) => {
                return Err(
                    "Nothing on this machine enforces a sandbox, so a command that requires \
                            one cannot run. `clat doctor` tells the user why."
                        .into(),
                );
            }
            Intent::Read(place) if self.fence.secrets().is_own_key(&place.path) => {
                return Err(never_readable(place));
            }
            // No mode is the user's word for what a project would run.
            Intent::Program(text) => self.program(text),
            Intent::Mount(mounting) => self.mount(mounting),
            Intent::Reach(Request { host, is_private: true, .. }) => {
                self.ask_person(format!(
                    "reach {host}, which is on this machine or a private network"
                ));
            }
            Intent::Connect { connection, .. } if connection.is_private => self.connect(connection),
            Intent::Risk(Risk { reason, needs_person: true, .. }) => {
                self.ask_person(reason.clone())
            }
            Intent::Risk(Risk { reason, is_fault: true, .. }) => {
                self.ask_unless(false, reason.clone(), None)
            }
            _ if self.policy == Policy::Mode(Mode::FullAccess) => {}
            Intent::Risk(Risk { reason, .. }) => self.ask_unless(false, reason.clone(), None),
            Intent::Read(place) if place.secret => {
                self.ask_person(format!("read the secret file {}", place.shown));
            }
            Intent::Read(place) => self.read(place, "read"),
            Intent::Commit(changes) => {
                self.change(&Vec::from_iter(changes.iter().flat_map(Change::places)))?
            }
            Intent::Restore(restore) => self.restore(restore)?,
            Intent::Run(command) => self.run(command)?,
            Intent::Type(input) => self.input(input),
            Intent::Reach(request) => self.reach(request),
            Intent::Connect { connection, .. } => self.connect(connection),
            Intent::Use { tool, .. } => self.outside(tool),
            Intent::Sample { package, .. } => {
                let rule = self.rules.for_sampling(package);
                self.ask_unless(
                    self.rules.has(&rule),
                    format!("let {package} ask your model this"),
                    Some(vec![rule]),
                );
            }
        }
        Ok(())
    }

    fn read(&mut self, place: &Place, verb: &str) {
        if self.fence.is_closed(&place.path) {
            let reason = format!("{verb} {}, which is outside the project", place.shown);
            let rule = self.rules.for_reading(place).map(|rule| vec![rule]);
            self.ask_unless(self.rules.cover_reading(place), reason, rule);
        }
    }

    fn restore(&mut self, Restore { places, mends_history, .. }: &Restore) -> Result<(), String> {
        if *mends_history && !self.in_project_write() {
            self.ask_unless(false, "put back the repository's history".into(), None);
        }
        if places.is_empty() { Ok(()) } else { self.change(&Vec::from_iter(places)) }
    }

    fn change(&mut self, places: &[&Place]) -> Result<(), String> {
        let is_outside =
            |place: &&&Place| !place.in_project && !self.rules.is_in_further_folder(&place.path);
        if let Some(outside) = places.iter().find(is_outside) {
            return Err(format!(
                "{} is outside the project, {}. Only the user can allow writing there, by adding \
                 its folder with /add-dir or by turning on Full Access.",
                outside.shown,
                self.fence.project().display()
            ));
        }
        if let Some(protected) = self.fence.protected_among(places).first() {
            let path = &protected.shown;
            self.ask_person(format!("change the protected path {path}, which can run code later"));
        } else if !self.in_project_write() {
            let reason = match places[..] {
                [place] => format!("change {}", place.shown),
                _ => format!("change {} files", places.len()),
            };
            let holds_all =
                |folder: &&Path| places.iter().all(|place| place.path.starts_with(folder));
            let folder =
                places.first().and_then(|first| first.path.ancestors().skip(1).find(holds_all));
            let rule = folder.and_then(|folder| self.rules.for_folder(folder));
            let covered = places.iter().all(|place| self.rules.cover_place(place));
            self.ask_to_change(covered, reason, rule.map(|rule| vec![rule]));
        }
        Ok(())
    }

    fn run(&mut self, command: &Command) -> Result<(), String> {
        if command.sandbox == SandboxChoice::Off {
            return Err("Turning the sandbox off takes Full Access, which only the user can turn \
                        on. Ask for just what the command needs: the network, or some paths."
                .into());
        }
        let discards = discard::find(&command.script, &command.folder.path, self.fence);
        let is_confined = command.tier != Tier::None;
        let mut features = Vec::new();
        features.extend((!is_confined).then(|| "with no sandbox".into()));
        features.extend((command.network && is_confined).then(|| "with the network".into()));
        features.extend(discards.as_ref().map(|name| format!("that discards work ({name})")));
        if command.outlives_run {
            let publishes = command.tier == Tier::Namespaces && !command.network;
            let ports = if publishes { ", with its ports open on your localhost" } else { "" };
            features.push(format!("that keeps running after this turn{ports}"));
        }

        // In Read Only the sandbox lets it change nothing.
        if !features.is_empty() || self.policy == Policy::AlwaysAsk {
            let (covered, proposed) = self.rules.weigh_script(command, discards.is_some());
            let folder = match command.folder.shown.as_str() {
                "." => String::new(),
                folder => format!(" in {folder}"),
            };
            let reason = format!("run a command{folder} {}", features.join(" and "));
            match command.network || !is_confined {
                true => self.ask_to_change(covered, reason.trim_end().into(), proposed),
                false => self.ask_unless(covered, reason.trim_end().into(), proposed),
            }
        } else if command.tier == Tier::Landlock
            && self.in_project_write()
            && !self.rules.accept_partial_sandbox()
        {
            self.implied.push(self.rules.for_partial_sandbox());
            self.ask_unless(false, PARTIAL_SANDBOX.into(), None);
        }
        if is_confined {
            command.paths.iter().for_each(|place| self.extra_path(place));
            for place in command.reads.iter().filter(|place| !place.secret) {
                self.read(place, "let a command read");
            }
        }
        self.secrets(command)
    }

    fn extra_path(&mut self, place: &Place) {
        let path = &place.shown;
        if self.fence.is_too_wide_or_protected(place) {
            self.ask_person(format!(
                "let a command change the protected path {path}, which can run code later"
            ));
        } else if !place.secret && (!place.in_project || self.in_read_only()) {
            let rule = self.rules.for_folder(&place.path).map(|rule| vec![rule]);
            let shown = if path == "." { "the project" } else { path };
            let reason = format!("let a command write to {shown}");
            let covered =
                self.rules.cover_place(place) || self.rules.is_in_further_folder(&place.path);
            self.ask_to_change(covered, reason, rule);
        }
    }

    /// Only a person hands a secret over, once or by a rule.
    fn secrets(&mut self, command: &Command) -> Result<(), String> {
        let is_own = |place: &&Place| self.fence.secrets().is_own_key(&place.path);
        if let Some(key) = command.secret_places().find(is_own) {
            return Err(never_readable(key));
        } else if command.secret_places().next().is_none() && command.variables.is_empty() {
            return Ok(());
        }
        let handed = self.rules.secrets_for(&command.script);
        let files = command.secret_places().filter(|place| !handed.has(place));
        let variables = command.variables.iter().filter(|name| !handed.variables.contains(name));
        let wanted: Vec<_> = (files.map(|place| format!("the secret {}", place.shown)))
            .chain(variables.map(|name| format!("the withheld variable {name}")))
            .collect();
        self.needs_person |= !wanted.is_empty();
        let reason = format!("let a command read {}", wanted.join(" and "));
        self.ask_unless(wanted.is_empty(), reason, self.rules.for_secrets(command));
        Ok(())
    }

    /// What is typed into a shell is a command, with the rights of the job.
    fn input(&mut self, Input { job, command, confined, text }: &Input) {
        let discards = discard::find(text, &command.folder.path, self.fence);
        let has_guarded = command.secret_places().next().is_some()
            || command.paths.iter().any(|place| self.fence.is_protected(place));
        let reason = match discards {
            _ if (*confined && has_guarded) || !command.variables.is_empty() => {
                return self.ask_person(format!(
                    "type into job {job}, which has a secret or protected path"
                ));
            }
            Some(name) => format!("type a command that discards work ({name}) into job {job}"),
            None if !confined => format!("type into job {job}, which has no sandbox"),
            None if command.network || !command.paths.is_empty() => {
                format!("type into job {job}, which reaches beyond the sandbox")
            }
            None if self.in_project_write() => return,
            None => format!("type into job {job}"),
        };
        self.ask_unless(false, reason, None);
    }

    fn reach(&mut self, Request { host, .. }: &Request) {
        let (covered, rule) = (self.rules.cover_host(host), self.rules.for_host(host));
        let is_for_session = self.in_project_write() && !covered;
        self.passing.extend(rule.clone().filter(|_| is_for_session));
        let span = if is_for_session { " for the rest of this session" } else { "" };
        self.ask_unless(covered, format!("reach {host}{span}"), rule.map(|rule| vec![rule]));
    }

    /// A yes in advance does not answer it, so a script's commands reach only what rules name.
    fn connect(&mut self, connection: &Connection) {
        let (covered, rules) =
            (self.rules.cover_connection(connection), self.rules.for_connection(connection));
        self.needs_person = true;
        self.ask_to_change(covered, connection.reason(), Some(rules));
    }

    fn program(&mut self, text: &str) {
        let rule = self.rules.for_program(text);
        if !self.rules.has(&rule) {
            self.implied.push(rule);
            self.ask_person("run this program from now on in this project, in the sandbox".into());
        }
    }

    fn outside(&mut self, Outside { server, name, effect, sends_data, only_reads }: &Outside) {
        let is_mild = self.in_project_write() && *effect != Effect::Destructive;
        if is_mild && !sends_data {
            return;
        }
        let rule = self.rules.for_tool(name);
        let covered = self.rules.has(&rule);
        self.passing.extend((is_mild && !covered).then(|| rule.clone()));
        let rest = match effect {
            Effect::Destructive => ", which may do what cannot be undone",
            _ if is_mild => " for the rest of this session",
            _ => "",
        };
        let reason = format!("use the MCP server {server}{rest}");
        match only_reads {
            true => self.ask_unless(covered, reason, Some(vec![rule])),
            false => self.ask_to_change(covered, reason, Some(vec![rule])),
        }
    }

    fn mount(&mut self, mounting: &Mounting) {
        let mut rules = self.rules.for_mounting(mounting);
        rules.retain(|rule| !self.rules.has(rule));
        let (package, folders) =
            (&mounting.package, Intent::Mount(mounting.clone()).subjects().join(" and "));
        if !rules.is_empty() {
            self.implied.extend(rules);
            self.ask_person(format!(
                "let this build of {package} change {folders} directly from now on, \
                 protected paths included"
            ));
        } else if self.policy == Policy::AlwaysAsk {
            self.ask_unless(false, format!("change files in {folders}"), None);
        }
    }

    fn in_project_write(&self) -> bool {
        self.policy == Policy::Mode(Mode::ProjectWrite)
    }

    fn in_read_only(&self) -> bool {
        self.policy == Policy::Mode(Mode::ReadOnly)
    }

    /// In Read Only every change asks, so no rule answers for one and none is offered.
    fn ask_to_change(&mut self, covered: bool, reason: String, rules: Option<Vec<Rule>>) {
        let has_rules = !self.in_read_only();
        self.ask_unless(covered && has_rules, reason, rules.filter(|_| has_rules));
    }

    fn ask_person(&mut self, reason: String) {
        self.needs_person = true;
        self.ask_unless(false, reason, None);
    }

    fn ask_unless(&mut self, covered: bool, reason: String, rules: Option<Vec<Rule>>) {
        self.used_rule |= covered;
        if !covered {
            self.reasons.push(reason);
            self.proposed = self.proposed.take().zip(rules).map(|(held, new)| [held, new].concat());
        }
    }
}

fn never_readable(place: &Place) -> String {
    format!("{} holds CLAT's own keys, so no tool or command can be given it.", place.shown)
}
