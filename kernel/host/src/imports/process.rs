//! The `process` import.

use std::time::Duration;

use clat_permission::{Command, Intent, SandboxChoice};
use clat_process::{Ending, Output};
use clat_protocol::Effect;

use super::Imports;
use crate::bindings::{Error, process};

const MAX_SCRIPT_BYTES: usize = 64 << 10;

impl process::Host for Imports {
    fn propose(&mut self, command: process::Command) -> Result<(), Error> {
        self.admit(Effect::Execute)?;
        Self::propose(self, Intent::Run(checked(command)?))
    }

    fn run(
        &mut self,
        command: process::Command,
        timeout_ms: u32,
        max_output: u32,
    ) -> Result<process::Outcome, Error> {
        self.admit(Effect::Execute)?;
        let command = checked(command)?;
        self.ledger.grant.use_command(&command).map_err(|error| self.refuse(error))?;

        let job = (self.services.processes.start(&command.script))
            .map_err(|error| Error::Failed(error.to_string()))?;
        let finished = job.finish(Duration::from_millis(timeout_ms.into()), &self.services.cancel);
        let ending = match self.clock.pause(|| self.runtime.block_on(finished)) {
            Ending::Exited(code) => process::Ending::Exited(code),
            Ending::Signalled(signal) => process::Ending::Signalled(signal),
            Ending::TimedOut => process::Ending::TimedOut,
            Ending::Cancelled => process::Ending::Cancelled,
        };
        let Output { head, omitted, tail, total } = job.take_output(max_output as usize);
        Ok(process::Outcome { ending, output: process::Output { head, omitted, tail, total } })
    }
}

fn checked(
    process::Command { script, network, sandbox }: process::Command,
) -> Result<Command, Error> {
    if script.len() > MAX_SCRIPT_BYTES {
        let message = "The command is over the limit of 64 KiB. Write it to a file and run that.";
        return Err(Error::TooLarge(message.into()));
    }
    if script.trim().is_empty() || script.contains('\0') {
        return Err(Error::Invalid("The command is empty or has a NUL byte in it.".into()));
    }
    let sandbox = match sandbox {
        process::Sandbox::Auto => SandboxChoice::Auto,
        process::Sandbox::Required => SandboxChoice::Required,
        process::Sandbox::Off => SandboxChoice::Off,
    };
    Ok(Command { script, network, sandbox })
}
