//! The slash commands of components, and what they ask the kernel to do next.

use clat_host::{Call, SlashCommand, Wish};
use clat_permission::Change;
use clat_protocol::CommandOutcome;
use tokio_util::sync::CancellationToken;

use super::{KERNEL_COMMANDS, Project};
use crate::context::Terms;
use crate::guests::{Asker, Gate};
use crate::{Error, RunOptions};

impl Project {
    /// Those that are described, then those that were found.
    pub(super) fn component_commands(&self) -> Vec<SlashCommand> {
        self.kernel.host.commands().iter().chain(&self.current().listed).cloned().collect()
    }

    /// One whose name is taken, or could not be typed, is left out.
    pub(super) async fn find_commands(&self) {
        let mut listed =
            self.context(Terms::default(), CancellationToken::new()).list_commands().await;
        let own = KERNEL_COMMANDS.iter().flat_map(|(names, _)| names.iter().copied());
        let described = self.kernel.host.commands().iter().flat_map(|command| command.spec.names());
        let mut taken: std::collections::BTreeSet<String> =
            own.chain(described).map(Into::into).collect();
        let is_plain = |character: char| character.is_alphanumeric() || "-_:".contains(character);
        listed.retain_mut(|SlashCommand { spec, .. }| {
            spec.aliases.clear();
            !spec.name.is_empty()
                && spec.name.chars().all(is_plain)
                && taken.insert(spec.name.clone())
        });
        self.current().listed = listed;
    }

    pub(super) async fn run_component_command(
        &self,
        name: &str,
        arguments: &str,
        options: RunOptions,
    ) -> Result<CommandOutcome, Error> {
        let command = self.component_command(name).await?;
        let (context, _over) = self.command_context(options)?;
        let gate = Gate::named(&context, &format!("/{name}"), Asker::Component { depth: 0 });
        let (reply, mut ledger) = Call::command(&command, arguments, gate.services()).await;
        context.processes.close().await;
        if !(ledger.values.is_empty()
            && ledger.held.is_empty()
            && ledger.events.is_empty()
            && ledger.changes.is_empty())
        {
            context
                .session
                .recorder
                .commit_once_begun(context.keep(command.package(), &mut ledger))
                .await?;
        }

        let reply = reply.map_err(|error| Error::Command(error.message))?;
        let views = ledger.committed.iter().map(Change::diff).chain(reply.views).collect();
        let mut outcome = CommandOutcome::new(reply.text, views);
        match ledger.wish {
            Some(Wish::Start { prompt, lease }) => {
                let lease = lease.map(|lease| (command.package().into(), lease));
                self.launch(self.submit(prompt.as_str().into())?, options, lease, |_| Ok(()))
                    .await?;
                outcome.started_run = true;
            }
            Some(Wish::Rewind { turn }) => outcome.returned_prompt = Some(self.rewind(turn).await?),
            Some(Wish::End) | None => {}
        }
        Ok(outcome)
    }

    async fn component_command(&self, name: &str) -> Result<SlashCommand, Error> {
        let has_name = |command: &SlashCommand| command.spec.names().any(|each| each == name);
        if !self.kernel.host.commands().iter().any(has_name) {
            self.find_commands().await;
        }
        self.component_commands().into_iter().find(has_name).ok_or_else(|| {
            let known: Vec<_> =
                self.commands().iter().map(|command| format!("/{}", command.name)).collect();
            Error::UnknownCommand { name: name.into(), known: known.join(", ") }
        })
    }
}
