//! The `process` import.

use std::sync::Arc;
use std::time::Duration;

use clat_permission::{Command, Input, Intent, Place, SandboxChoice, Stdio};
use clat_process::{Ending, Job, Output, Refusal};
use clat_protocol::{Effect, Tier};

use super::{Imports, Phase};
use crate::bindings::{Error, process};

const MAX_SCRIPT_BYTES: usize = 64 << 10;
const MAX_INPUT_BYTES: usize = 256 << 10;
const MAX_PATHS: usize = 16;

impl process::Host for Imports {
    fn propose(&mut self, command: process::Command) -> Result<(), Error> {
        let command = self.command(command)?;
        Self::propose(self, Intent::Run(command))
    }

    fn start(&mut self, command: process::Command) -> Result<u32, Error> {
        let command = self.command(command)?;
        let (fence, policy) = (self.services.fence.clone(), self.services.caller.policy());
        // It is worked out while the journal syncs, unless a folder has to be made first.
        let early = command.paths.is_empty().then(|| fence.confinement(&command, policy));
        self.spend(|grant| grant.use_command(&command))?;
        for place in command.paths.iter().filter(|place| !place.path.exists()) {
            std::fs::create_dir_all(&place.path)
                .map_err(|error| super::files::failure("create", place, &error))?;
        }
        let confinement = early.unwrap_or_else(|| fence.confinement(&command, policy));
        let job =
            (self.services.processes.start(&self.component.manifest.id, command, confinement))
                .map_err(|error| Error::Failed(error.to_string()))?;
        self.ledger.started_a_job = true;
        Ok(job.id)
    }

    fn wait(&mut self, id: u32, limit_ms: u32) -> Result<Option<process::Ending>, Error> {
        let job = self.job(id)?;
        let (caller, cancel) = (&self.services.caller, &self.services.cancel);
        let ended = job
            .wait(Duration::from_millis(limit_ms.into()), cancel, |text| caller.show_output(text));
        let ending = self.clock.pause(|| self.runtime.block_on(ended));
        self.ledger.polled = ending.is_none() && !self.ledger.started_a_job;
        Ok(ending.map(Into::into))
    }

    fn read(&mut self, id: u32, max_bytes: u32) -> Result<process::Report, Error> {
        let job = self.job(id)?;
        let report = job.read(max_bytes as usize);
        let Output { head, omitted, tail, cursor } = report.output;
        let tier = if job.is_confined() { job.command.tier } else { Tier::None };
        let show = |path: std::path::PathBuf| self.services.fence.show(&path);
        let refusal = |refusal| match refusal {
            Refusal::Network => process::Refusal::Network,
            Refusal::Write(path) => process::Refusal::Write(show(path)),
            Refusal::Create(path) => process::Refusal::Write(show(path) + "/"),
            Refusal::Pinned(path) => process::Refusal::Pinned(show(path)),
            Refusal::Hidden(path) => process::Refusal::Secret(show(path)),
            Refusal::Removed { path, to } => process::Refusal::Removed((show(path), show(to))),
        };
        Ok(process::Report {
            ending: report.ending.map(Into::into),
            alive: report.is_alive,
            output: process::Output { head, omitted, tail, cursor },
            refusals: report.refusals.into_iter().map(refusal).collect(),
            enforcement: process::Enforcement {
                tier: tier.to_string(),
                level: tier.enforcement().into(),
                policy_digest: report.policy_digest,
            },
        })
    }

    fn propose_input(&mut self, id: u32, text: String) -> Result<(), Error> {
        let (_, input) = self.input(id, text)?;
        Self::propose(self, Intent::Type(input))
    }

    fn write(&mut self, id: u32, text: String) -> Result<(), Error> {
        let (job, input) = self.input(id, text)?;
        self.spend(|grant| grant.use_input(&input))?;
        let written = self.clock.pause(|| self.runtime.block_on(job.write(input.text.as_bytes())));
        written.map_err(|error| Error::Failed(format!("Cannot type into job {id}: {error}.")))
    }

    fn close_input(&mut self, id: u32) -> Result<(), Error> {
        let job = self.job(id)?;
        self.wait_for_journal()?;
        (self.runtime.block_on(job.close_input()))
            .map_err(|error| Error::Failed(format!("Cannot close the input of job {id}: {error}.")))
    }

    fn stop(&mut self, id: u32) -> Result<(), Error> {
        let job = self.job(id)?;
        self.wait_for_journal()?;
        self.clock.pause(|| self.runtime.block_on(job.stop()));
        Ok(())
    }

    fn jobs(&mut self) -> Vec<process::ListedJob> {
        let listed = |job: Arc<Job>| process::ListedJob {
            id: job.id,
            script: job.command.script.clone(),
            seconds: job.started.elapsed().as_secs(),
            outlives_run: job.command.outlives_run,
        };
        self.own_jobs().into_iter().filter(|job| job.is_alive()).map(listed).collect()
    }
}

impl Imports {
    fn own_jobs(&self) -> Vec<Arc<Job>> {
        self.services.processes.service.jobs(&self.component.manifest.id)
    }

    /// It works after a cancel too, so that the tool can report the output so far.
    fn job(&mut self, id: u32) -> Result<Arc<Job>, Error> {
        if self.phase == Phase::Prepare {
            return Err(self.violate("it touched a job while it was only to prepare"));
        }
        self.check_effect(Effect::Execute)?;
        self.find_job(id)
    }

    fn find_job(&self, id: u32) -> Result<Arc<Job>, Error> {
        self.own_jobs().into_iter().find(|job| job.id == id).ok_or_else(|| {
            Error::NotFound(format!(
                "There is no job {id}. It has ended, or belonged to an earlier run."
            ))
        })
    }

    fn input(&mut self, id: u32, text: String) -> Result<(Arc<Job>, Input), Error> {
        self.admit(Effect::Execute)?;
        if text.len() > MAX_INPUT_BYTES {
            return Err(Error::TooLarge(
                "One write is limited to 256 KiB. Use a file for more.".into(),
            ));
        }
        let job = self.find_job(id)?;
        let input =
            Input { job: id, command: job.command.clone(), confined: job.is_confined(), text };
        Ok((job, input))
    }

    fn command(&mut self, command: process::Command) -> Result<Command, Error> {
        self.admit(Effect::Execute)?;
        let process::Command { script, folder, input, network, paths, outlives_run, sandbox } =
            command;
        if script.len() > MAX_SCRIPT_BYTES {
            let message =
                "The command is over the limit of 64 KiB. Write it to a file and run that.";
            return Err(Error::TooLarge(message.into()));
        }
        if script.trim().is_empty() || script.contains('\0') {
            return Err(Error::Invalid("The command is empty or has a NUL byte in it.".into()));
        }
        if paths.len() > MAX_PATHS {
            return Err(Error::TooLarge(format!(
                "A command can ask for at most {MAX_PATHS} paths."
            )));
        }
        let folder = self.resolve(&folder)?;
        if !folder.in_project || !folder.path.is_dir() {
            return Err(Error::Invalid(format!(
                "{} is not a folder in the project.",
                folder.shown
            )));
        }
        Ok(Command {
            script,
            folder,
            stdio: match input {
                process::Input::None => Stdio::NoInput,
                process::Input::Pipe => Stdio::Pipe,
                process::Input::Terminal => Stdio::Terminal,
            },
            network,
            paths: paths.iter().map(|path| self.extra_path(path)).collect::<Result<_, _>>()?,
            outlives_run,
            sandbox: match sandbox {
                process::Sandbox::Auto => SandboxChoice::Auto,
                process::Sandbox::Required => SandboxChoice::Required,
                process::Sandbox::Off => SandboxChoice::Off,
            },
            tier: self.services.processes.service.tier(),
        })
    }

    /// A sandbox can grant only what exists.
    fn extra_path(&self, given: &str) -> Result<Place, Error> {
        let place = (self.services.fence.resolve_for_command(given))
            .map_err(|error| Error::Invalid(error.to_string()))?;
        if place.path.exists() || given.ends_with('/') {
            return Ok(place);
        }
        Err(Error::NotFound(format!(
            "{given} does not exist. Ask for the folder that will hold it, or end the path with / \
             to have it made as a folder."
        )))
    }
}

impl From<Ending> for process::Ending {
    fn from(ending: Ending) -> Self {
        match ending {
            Ending::Exited(code) => Self::Exited(code),
            Ending::Signalled(signal) => Self::Signalled(signal),
            Ending::Stopped => Self::Stopped,
            Ending::Cancelled => Self::Cancelled,
            Ending::Expired => Self::Expired,
        }
    }
}
