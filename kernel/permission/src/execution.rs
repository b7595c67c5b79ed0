//! From an approved command to what it runs with: its sandbox, and its variables.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clat_protocol::{Mode, Tier};

use crate::disk::{Look, entries, folders, is_within, real_path, trace};
use crate::git::{Repository, removes_a_worktree};
use crate::home::Open;
use crate::restrictions::{GitWork, Lifted, Operand, Restriction};
use crate::secrets::SSH_AGENT;
use crate::survey::Findings;
use crate::{Access, Command, Confinement, Fence, Place, Policy, Rules, SandboxChoice};

const GNUPG_SOCKETS: [&str; 2] = ["S.gpg-agent", "S.keyboxd"];

pub struct Execution {
    /// With what standing rules have added.
    pub command: Command,
    /// None if it runs unconfined.
    pub confinement: Option<Confinement>,
    /// The variables that it does not get.
    pub withheld: Vec<String>,
    /// Those that standing rules set.
    pub variables: Vec<(String, String)>,
}

/// All that a confinement is worked out from, beside the disk.
#[derive(PartialEq)]
pub(crate) struct Needs {
    policy: Policy,
    network: bool,
    paths: Vec<Place>,
    reads: Vec<Place>,
    variables: Vec<String>,
    restrictions: Vec<Restriction>,
    lifted: Vec<Lifted>,
    runs_git: bool,
    git_work: GitWork,
    removes_a_worktree: bool,
    /// The folders that were surveyed, and what was found in them.
    roots: Vec<PathBuf>,
    found: Findings,
    open: Arc<Open>,
}

impl Fence {
    pub fn execution(&self, command: Command, policy: Policy, rules: &Rules<'_>) -> Execution {
        let is_free =
            policy == Policy::Mode(Mode::FullAccess) && command.sandbox != SandboxChoice::Required;
        let variables = rules.variables();
        if is_free {
            return Execution { command, confinement: None, withheld: Vec::new(), variables };
        }
        let command = rules.widen(command);
        let withheld = self.secrets().withheld_variables().map(String::from);
        let withheld = withheld.filter(|name| !command.variables.contains(name)).collect();
        // What is typed into the job is judged by `command`, which must not ask for these again.
        let mut with_folders = command.clone();
        match policy {
            Policy::Mode(Mode::ReadOnly) => with_folders.reads.extend(rules.further_folders()),
            _ => with_folders.paths.extend(rules.further_folders()),
        }
        let confinement =
            (command.tier != Tier::None).then(|| self.confinement(&with_folders, policy));
        Execution { command, confinement, withheld, variables }
    }

    /// What a command has made that would run later, given the `confinement` that it started with.
    pub fn newly_protected(&self, confinement: &Confinement) -> Vec<PathBuf> {
        let guards = &confinement.guards;
        let found = self.survey(&guards.roots);
        self.learn_secrets_in(&found);
        let mut made: BTreeSet<_> = guards.absent.iter().chain(&found.protected).cloned().collect();
        for worktree in found.worktrees.iter().filter(|it| !guards.worktrees.contains(*it)) {
            let armed = Repository::at(worktree).map(|it| it.armed_files(self.home()));
            made.extend(armed.into_iter().flatten());
        }
        let was_guarded = |path: &Path| path.ancestors().any(|it| guards.present.contains(it));
        made.retain(|path| {
            confinement.access(path).is_writable()
                && !was_guarded(path)
                && !self.project().starts_with(path)
                && !guards.lifted.iter().chain(&guards.layers).any(|it| path.starts_with(it))
                && path.has_entry()
        });
        made.into_iter().collect()
    }

    pub(crate) fn confinement(&self, command: &Command, policy: Policy) -> Confinement {
        let asked = command.paths.iter().chain(&command.reads);
        let roots = self.survey_roots(asked.filter(|place| !place.secret));
        let mut words = command.script.split(|c: char| !c.is_alphanumeric());
        let operands = self.operands(&command.script, &command.folder.path);
        // Only restrictions heed it, and it would make one script's confinement useless to the next.
        let has_paths = self.restrictions().has_paths();
        let git_work = has_paths.then(|| GitWork::of(&command.script, &command.folder.path));
        let needs = Needs {
            restrictions: self.restrictions().all().into(),
            lifted: self.lifted_among(Operand::asked_by(command).chain(operands)),
            policy,
            network: command.network,
            paths: command.paths.clone(),
            reads: command.reads.clone(),
            variables: command.variables.clone(),
            runs_git: words.any(|word| word == "git"),
            git_work: git_work.unwrap_or_default(),
            removes_a_worktree: removes_a_worktree(&command.script, &command.folder.path),
            found: self.survey(&roots),
            roots,
            open: self.open(),
        };
        self.confinements.get(needs, |needs| self.confine(needs))
    }

    fn confine(&self, needs: &Needs) -> Confinement {
        let mut confinement = Confinement { network: needs.network, ..Confinement::default() };
        self.close_homes(&mut confinement, &needs.open);
        self.open_project(&mut confinement, needs.policy);

        // Only a person can have approved the others, and they lift the guards below them.
        let is_plain = |place: &&Place| !place.secret && !self.is_protected(place);
        let (plain, lifted): (Vec<&Place>, Vec<&Place>) = needs.paths.iter().partition(is_plain);
        for place in needs.reads.iter().filter(|place| !place.secret) {
            confinement.reveal(&place.path);
        }
        confinement.paths.extend(plain.iter().map(|place| (place.path.clone(), Access::Write)));
        let unguarded = lifted.iter().filter(|place| self.is_protected(place));
        confinement.guards.lifted = unguarded.map(|place| place.path.clone()).collect();
        for path in &confinement.guards.lifted.clone() {
            // An entry of its own would keep a file from being replaced, as git does its config.
            let needs_entry = path.is_folder() || !confinement.access(path).is_writable();
            if needs_entry && path.is_present() {
                confinement.paths.insert(path.clone(), Access::Write);
            }
        }
        let asked = || needs.paths.iter().chain(&needs.reads);
        for named in asked().map(|place| &place.named).chain(&self.named_home) {
            for link in trace(named).map(|(_, links)| links).unwrap_or_default() {
                confinement.links.extend(link.link_text().map(|text| (link, text)));
            }
        }

        self.guard_main_checkout(&mut confinement);
        confinement.guards.roots = needs.roots.clone();
        self.guard_protected(&mut confinement, &needs.found, needs.removes_a_worktree);
        self.hide_storage(&mut confinement, asked());
        let neighbours = self.neighbours(&confinement, &needs.open);
        let mut found = needs.found.clone();
        found.add(&self.survey_tops(neighbours.iter().map(|it| &**it)));
        let restricted =
            self.uphold_restrictions(&mut confinement, &found, (&needs.lifted, needs.git_work));
        let mut handed = self.handed_over(needs, &mut confinement);
        // A part of a restricted folder may have been asked for.
        let is_part =
            |path: &&PathBuf| path.is_present() && restricted.iter().any(|it| path.starts_with(it));
        handed.extend(needs.lifted.iter().map(|(path, _)| path).filter(is_part).cloned());
        self.hide_secrets(&mut confinement, (&found, restricted), &handed, needs.runs_git);
        for path in handed {
            let may_change = needs.paths.iter().any(|place| place.path == path);
            match confinement.access(&path) {
                access if access.is_writable() && may_change => {}
                _ => drop(confinement.paths.insert(path, Access::ReadOnly)),
            }
        }
        confinement
    }

    fn close_homes(&self, confinement: &mut Confinement, open: &Open) {
        confinement
            .paths
            .extend(self.temporary.iter().map(|it| (it.clone(), Access::WriteIfGuarded)));
        let mut closed: Vec<_> = self.closed.iter().filter(|folder| folder.is_folder()).collect();
        closed.sort();
        for folder in closed {
            let is_enterable = folder.allows(rustix::fs::Access::EXEC_OK);
            if is_enterable && confinement.access(folder).is_readable() {
                confinement.pin_above(folder);
                confinement.paths.insert(folder.clone(), Access::Closed);
            }
        }
        open.paths.iter().for_each(|path| confinement.reveal(path));
        confinement.links = open.links.clone();
    }

    fn open_project(&self, confinement: &mut Confinement, policy: Policy) {
        let project = self.project();
        confinement.pin_above(project);
        if policy == Policy::Mode(Mode::ReadOnly) {
            confinement.paths.insert(project.into(), Access::ReadOnly);
            return;
        }
        confinement.paths.insert(project.into(), Access::Write);
        let repository = self.repository();
        if let Some(folder) = repository.as_ref().and_then(Repository::writable_folder)
            && !folder.starts_with(project)
        {
            confinement.paths.insert(folder.into(), Access::WriteIfGuarded);
        }
    }

    /// The project with its repository, and the folders that the command has asked for.
    fn survey_roots<'a>(&self, asked: impl Iterator<Item = &'a Place>) -> Vec<PathBuf> {
        let mut roots = vec![self.repository().map_or(self.project().into(), |it| it.worktree)];
        roots.extend(asked.map(|place| place.path.clone()).filter(|path| path.is_folder()));
        roots.sort();
        roots.dedup_by(|inner, outer| is_within(inner, outer));
        roots
    }

    /// Readable folders that are not surveyed, and could have a secret file at their top:
    /// those above the project, the other projects beside it, and toolchains.
    fn neighbours(&self, confinement: &Confinement, open: &Open) -> Vec<PathBuf> {
        let top = self.repository().map_or(self.project().into(), |it| it.worktree);
        let mut neighbours: Vec<PathBuf> = top.ancestors().skip(1).map(Into::into).collect();
        let is_for_projects = |folder: &&Path| {
            folder.parent().is_some()
                && confinement.access(folder).is_readable()
                && !self.temporary.iter().any(|temporary| temporary == folder)
        };
        neighbours.extend(top.parent().filter(is_for_projects).into_iter().flat_map(folders));
        neighbours.extend(open.paths.iter().cloned());
        neighbours.extend(self.users_storage());
        neighbours.retain(|folder| *folder != top && confinement.access(folder).is_readable());
        // One that is not the user's to list is no place of theirs for secrets.
        neighbours.retain(|folder| folder.allows(rustix::fs::Access::READ_OK));
        neighbours
    }

    /// As a whole, since the cover of one key file comes off when CLAT saves that file anew.
    /// What the user keeps there, such as a skill's scripts, stays readable.
    fn hide_storage<'a>(
        &self,
        confinement: &mut Confinement,
        asked: impl Iterator<Item = &'a Place>,
    ) {
        let (root, asked): (_, Vec<_>) = (&self.storage_root, asked.map(|it| &it.path).collect());
        let may_change = |path: &Path| {
            path.starts_with(self.project()) && self.project().starts_with(root)
                || confinement.guards.lifted.iter().any(|lifted| path.starts_with(lifted))
        };
        let mut shown = Vec::new();
        for path in self.users_storage() {
            let is_writable = may_change(&path) && confinement.access(&path).is_writable();
            shown.push((path, if is_writable { Access::Write } else { Access::ReadOnly }));
        }
        let elsewhere = Some(&self.sessions).filter(|sessions| !sessions.starts_with(root));
        for folder in [root].into_iter().chain(elsewhere).filter(|folder| folder.is_folder()) {
            confinement.pin_above(folder);
            confinement.paths.insert(folder.clone(), Access::Hidden);
            confinement.sealed.insert(folder.clone());
        }
        for (path, access) in shown {
            match path.link_text() {
                Some(text) => drop(confinement.links.insert(path, text)),
                None => drop(confinement.paths.entry(path).or_insert(access)),
            }
        }
        for path in asked.into_iter().filter(|path| self.is_claimed_by_clat(path)) {
            confinement.reveal(path);
        }
    }

    /// The secret paths that the command has been given, with those that they need to be of use.
    fn handed_over(&self, needs: &Needs, confinement: &mut Confinement) -> Vec<PathBuf> {
        let asked = needs.paths.iter().chain(&needs.reads).filter(|place| place.secret);
        let mut handed: Vec<_> = asked.map(|place| place.path.clone()).collect();
        let variables = self.secrets().variables.iter();
        for variable in variables.filter(|variable| needs.variables.contains(&variable.name)) {
            handed.extend(variable.key_file().and_then(|file| real_path(&file)));
            if variable.name == SSH_AGENT
                && let Some((socket, links)) = trace(Path::new(&variable.value))
                && socket.is_present()
            {
                let link = |link: PathBuf| Some((link.clone(), link.link_text()?));
                confinement.links.extend(links.into_iter().filter_map(link));
                confinement.reveal(&socket);
                confinement.sockets.push(socket);
            }
        }
        // With a key or an agent, ssh still has to know the hosts, and git which key signs.
        let ssh = self.home.as_ref().and_then(|home| real_path(&home.join(".ssh")));
        let is_used = |ssh: &PathBuf| {
            !confinement.sockets.is_empty() || handed.iter().any(|path| path.starts_with(ssh))
        };
        for entry in ssh.filter(is_used).iter().flat_map(|ssh| entries(ssh)) {
            let name = entry.file_name().to_string_lossy().into_owned();
            let is_public = ["allowed_signers", "config", "known_hosts"].contains(&name.as_str());
            if (is_public || name.ends_with(".pub")) && !entry.path().is_link() {
                handed.push(entry.path());
            }
        }
        // GnuPG signs through its agent, and cannot start one in a folder that it only reads.
        let gnupg = self.home.as_ref().and_then(|home| real_path(&home.join(".gnupg")));
        if let Some(gnupg) = gnupg.filter(|it| handed.contains(it)) {
            let runtime = format!("/run/user/{}/gnupg", rustix::process::getuid().as_raw());
            let sockets = [gnupg, runtime.into()].map(|it| GNUPG_SOCKETS.map(|name| it.join(name)));
            for socket in sockets.into_iter().flatten().filter(|socket| socket.is_present()) {
                confinement.reveal(&socket);
                confinement.sockets.push(socket);
            }
        }
        handed.retain(|path| path.is_present() && !self.secrets().is_own_key(path));
        handed
    }
}

impl Confinement {
    fn reveal(&mut self, path: &Path) {
        if !self.access(path).is_readable() {
            self.paths.insert(path.into(), Access::ReadOnly);
        }
    }
}
