//! The `programs` import.
//!
//! The host itself looks for the program in the user's file, and does not take a component's word
//! that the user has configured it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clat_permission::{
    Command, Execution, Intent, Policy, Rules, SandboxChoice, Stdio, Verdict, judge,
};
use clat_process::{Ending, Job, Output, Refusal, Report, Server};
use clat_protocol::{Effect, Mode};
use clat_storage::ClaudePlugins;
use clat_storage::private::read_edited_json;
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;

use super::{ACTING, Imports};
use crate::CallServices;
use crate::bindings::{Error, programs};

const MAX_OUTPUT_BYTES: usize = 8 << 10;
const MAX_DATA_BYTES: usize = 256 << 10;
const MAX_SECONDS: u32 = 600;

impl programs::Host for Imports {
    fn is_available(&mut self, program: programs::Program) -> bool {
        let folders = std::env::var_os("PATH").unwrap_or_default();
        let has_it =
            |folder: PathBuf| folder.is_absolute() && folder.join(&program.command).is_file();
        if program.command.contains('/') || !std::env::split_paths(&folders).any(has_it) {
            return false;
        }
        let CallServices { fence, caller, session, .. } = &self.services;
        let is_approved = |text| {
            let rules = Rules::new(caller.rules(), fence);
            let verdict = judge(&[Intent::Program(text)], caller.policy(), fence, &rules);
            matches!(verdict, Verdict::Allow | Verdict::AllowByRule)
        };
        session.can_approve() || text_of(&program).is_ok_and(is_approved)
    }

    fn run(
        &mut self,
        program: programs::Program,
        operands: Vec<String>,
        input: String,
        seconds: u32,
    ) -> Result<programs::Outcome, Error> {
        let execution = self.execution_of(&program, &format!("set -- {}", quote(&operands)?))?;
        let started =
            self.services.processes.start_uncounted(&self.component.manifest.id, execution, None);
        let job = started.map_err(|error| Error::Failed(error.to_string()))?;
        let exit_code = self.finish(&job, &input, seconds)?;
        let Report { output: Output { head, omitted, tail, .. }, refusals, .. } =
            job.read(MAX_OUTPUT_BYTES);
        let output = head + if omitted > 0 { "\n[…]\n" } else { "" } + &tail;
        Ok(programs::Outcome { exit_code, output: self.with_refusals(output, refusals) })
    }

    fn run_apart(
        &mut self,
        program: programs::Program,
        project_variables: Vec<String>,
        input: String,
        seconds: u32,
    ) -> Result<(programs::Outcome, String), Error> {
        let mut prelude = String::new();
        for name in project_variables {
            // Any other variable could change what the approved text runs.
            let is_plain = name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_');
            if !is_plain || !name.ends_with("_PROJECT_DIR") {
                return Err(Error::Invalid(format!("{name:?} does not end in _PROJECT_DIR.")));
            }
            prelude += &format!("export {name}=\"$PWD\"; ");
        }
        let execution = self.execution_of(&program, &prelude)?;
        let started =
            self.services.processes.start_with_errors(&self.component.manifest.id, execution);
        let (job, mut errors) = started.map_err(|error| Error::Failed(error.to_string()))?;
        let said = self.runtime.spawn(async move {
            let mut said = Vec::new();
            (&mut errors).take(MAX_OUTPUT_BYTES as u64).read_to_end(&mut said).await?;
            tokio::io::copy(&mut errors, &mut tokio::io::sink()).await.map(|_| said)
        });
        let exit_code = self.finish(&job, &input, seconds)?;
        let said = self.wait(async { tokio::time::timeout(Duration::from_secs(1), said).await });
        let said = said.ok().and_then(|joined| joined.ok()?.ok()).unwrap_or_default();
        let Report { output: Output { head, omitted, tail, .. }, refusals, .. } =
            job.read(MAX_DATA_BYTES);
        if omitted > 0 {
            return Err(Error::TooLarge("it printed more than 256 KiB".into()));
        }
        let said = self.services.fence.masks().apply(&String::from_utf8_lossy(&said)).into_owned();
        Ok((
            programs::Outcome { exit_code, output: head + &tail },
            self.with_refusals(said, refusals),
        ))
    }

    fn serve(&mut self, program: programs::Program) -> Result<u32, Error> {
        let text = self.approved_text(&program)?;
        let execution = self.confined(text.clone(), &text, Policy::Mode(Mode::ReadOnly))?;
        let served = self.services.processes.service.serve(&self.component.manifest.id, execution);
        Ok(served.map_err(|error| Error::Failed(error.to_string()))?.id)
    }

    fn send(&mut self, id: u32, bytes: Vec<u8>) -> Result<(), Error> {
        let server = self.server(id)?;
        self.wait(server.send(&bytes)).map_err(|error| Error::Failed(error.to_string()))
    }

    fn peek(&mut self, id: u32, known: u32, wait_ms: u32) -> Result<Vec<u8>, Error> {
        let (server, limit) = (self.server(id)?, Duration::from_millis(wait_ms.into()));
        self.wait_unless_cancelled(server.peek(known as usize, limit))?
            .map_err(|error| Error::Failed(error.to_string()))
    }

    fn consume(&mut self, id: u32, bytes: u32) {
        self.own_server(id).inspect(|server| server.consume(bytes as usize));
    }

    fn stop(&mut self, id: u32) {
        self.own_server(id).inspect(|server| server.stop());
    }
}

impl Imports {
    /// `prelude` is a line of shell that comes before it.
    fn execution_of(
        &mut self,
        program: &programs::Program,
        prelude: &str,
    ) -> Result<Execution, Error> {
        let (text, policy) = (self.approved_text(program)?, self.services.caller.policy());
        let root = quote(&[self.services.root.path().to_string_lossy().into()])?;
        let script = format!("{}={root}; {prelude}\n{text}", ClaudePlugins::ROOT_VARIABLE);
        let execution = self.confined(script, &text, policy)?;
        if execution.command.may_write(policy) {
            // A guard has to run whatever else fails.
            self.open_span(false)?;
        }
        self.effects.started_a_job = true;
        Ok(execution)
    }

    /// Returns its exit code once all of it is gone, or None if it was killed.
    fn finish(&mut self, job: &Job, input: &str, seconds: u32) -> Result<Option<i32>, Error> {
        let (cancel, limit) =
            (self.services.cancel.clone(), Duration::from_secs(seconds.min(MAX_SECONDS).into()));
        let ending = self.wait(async {
            let feed = async {
                job.feed(input.as_bytes()).await;
                std::future::pending().await
            };
            let ending = tokio::select! {
                ending = job.wait(limit, &cancel, drop) => ending,
                never = feed => never,
            };
            job.stop().await;
            ending
        });
        self.clock.check()?;
        Ok(if let Some(Ending::Exited(code)) = ending { Some(code) } else { None })
    }

    fn with_refusals(&self, mut output: String, refusals: Vec<Refusal>) -> String {
        for refusal in refusals {
            match refusal.describe(&self.services.fence) {
                // Nobody sees the output of a program that succeeds.
                Some(words) if refusal.is_change() => self.services.session.warn(words),
                Some(words) => output = format!("{}\n[{words}]", output.trim_end()),
                None => {}
            }
        }
        output
    }

    fn approved_text(&mut self, program: &programs::Program) -> Result<String, Error> {
        self.admit(Effect::ExternalRead)?;
        self.only_in(&ACTING, "run a program")?;
        let text = text_of(program)?;
        if !self.is_users_own(program) {
            self.authorize(Intent::Program(text.clone()))?;
        }
        Ok(text)
    }

    fn is_users_own(&self, program: &programs::Program) -> bool {
        let read = |file| read_edited_json::<Value>(&self.services.root.path().join(file)).ok()?;
        let file = self.granted().programs.as_ref().and_then(read);
        // A file with this header is one that a component has stored, not one that the user wrote.
        let mut pending = Vec::from_iter(file.as_ref().filter(|file| file.get("unit").is_none()));
        // The user has accepted these with their plugins.
        let ClaudePlugins { plugins } = self.services.root.load().unwrap_or_default();
        pending.extend(plugins.values().filter(|it| !it.disabled).flat_map(|it| it.hooks.values()));
        let (wanted, none) = (json!(program.args.as_deref().unwrap_or_default()), json!([]));
        while let Some(value) = pending.pop() {
            if value["command"] == *program.command && *value.get("args").unwrap_or(&none) == wanted
            {
                return true;
            }
            pending.extend(value.as_array().into_iter().flatten());
            pending.extend(value.as_object().into_iter().flat_map(|fields| fields.values()));
        }
        false
    }

    /// `text` is the program as it was configured, and `script` runs it.
    fn confined(&mut self, script: String, text: &str, policy: Policy) -> Result<Execution, Error> {
        let (fence, tier) = (&self.services.fence, self.services.processes.service.tier());
        let plain = Command::plain(script, self.resolve(".")?, SandboxChoice::Required, tier);
        let rules = Rules::new(self.services.caller.rules(), fence);
        let command = rules.widen_program(Command { stdio: Stdio::Pipe, ..plain }, text);
        let execution = self.clock.pause(|| fence.execution(command, policy, &rules));
        if execution.confinement.is_none() {
            let why = "a configured program needs a sandbox, and this machine has none; see `clat doctor`";
            return Err(Error::Failed(why.into()));
        }
        Ok(execution)
    }

    fn server(&mut self, id: u32) -> Result<Arc<Server>, Error> {
        self.admit(Effect::ExternalRead)?;
        self.own_server(id).ok_or_else(|| Error::Failed("it has been stopped".into()))
    }

    fn own_server(&self, id: u32) -> Option<Arc<Server>> {
        self.services.processes.service.server(&self.component.manifest.id, id)
    }
}

fn text_of(program: &programs::Program) -> Result<String, Error> {
    match &program.args {
        None => Ok(program.command.clone()),
        Some(args) => quote(&[std::slice::from_ref(&program.command), args].concat()),
    }
}

fn quote(words: &[String]) -> Result<String, Error> {
    shlex::try_join(words.iter().map(String::as_str))
        .map_err(|error| Error::Invalid(error.to_string()))
}
