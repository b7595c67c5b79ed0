//! The session's permission mode, `/perm` and `/rules`.

use clat_permission::Rules;
use clat_protocol::{Action, CommandOutcome, Form, Mode, Row, View};

use super::Project;
use crate::{Error, RunOptions};

impl Project {
    pub fn mode(&self) -> Mode {
        self.recorder().state().summary.mode.unwrap_or_default()
    }

    /// Applies from the next permission check, in a run that is under way too.
    pub fn set_mode(&self, mode: Mode) {
        self.recorder().set_mode(mode);
    }

    /// `/rules`: all that goes ahead here without asking, beyond what the mode allows.
    pub(super) fn rules_command(&self) -> Result<CommandOutcome, Error> {
        let saved =
            Rules::new(crate::rules::load(&self.kernel.root)?, &self.kernel.fence).into_held();
        let passing = self.current().session.clone().live().rules.clone();
        let lines = (saved.iter().map(|rule| format!("Always: {rule}")))
            .chain(passing.iter().map(|rule| format!("In this session: {rule}")));
        Ok(match lines.collect::<Vec<_>>().join("\n") {
            none if none.is_empty() => "No standing rule applies here.".into(),
            lines => lines + "\n`clat rules remove` takes a saved one away.",
        }
        .into())
    }

    pub(super) async fn mode_command(
        &self,
        tag: &str,
        options: RunOptions,
    ) -> Result<CommandOutcome, Error> {
        if tag.is_empty() && !options.use_mode {
            return Ok("No mode was given here, so every edit and command asks.".to_owned().into());
        } else if tag.is_empty() {
            return Ok(mode_picker(self.mode()));
        }
        let mode: Mode = tag.parse().map_err(Error::Command)?;
        if mode == Mode::FullAccess && self.mode() != mode {
            let text = "Commands will run with no sandbox and all your rights, and neither an \
                        edit nor reading a secret file will ask. It lasts for this session.";
            let form = Form::new("Turn on Full Access?", text);
            if !self.kernel.forms.confirm(form, "Yes, turn it on").await? {
                return Ok(format!("The mode stays {}.", self.mode()).into());
            }
        }
        self.set_mode(mode);
        self.save().await?;
        Ok(format!("The mode is {mode}.").into())
    }
}

fn mode_picker(present: Mode) -> CommandOutcome {
    let row = |mode: Mode| Row {
        cells: vec![
            if mode == present { "●" } else { " " }.into(),
            mode.to_string(),
            mode.meaning().into(),
        ],
        actions: vec![Action { label: "Use".into(), command: format!("/perm {}", mode.tag()) }],
    };
    let columns = ["", "Mode", ""].map(Into::into).into();
    let text =
        format!("The mode is {present}. The modes are {}.", Mode::ALL.map(Mode::tag).join(", "));
    CommandOutcome::new(text, vec![View::Table { columns, rows: Mode::ALL.map(row).into() }])
}
