//! Approvals and forms, as a chat is asked them. A call's arguments never leave the machine.

use clat_protocol::{ApprovalRequest, Choice, Field, FieldKind, Form, one_line};

const CODE_BYTES: usize = 6;

#[derive(Clone)]
pub(super) enum Question {
    Approval(ApprovalRequest),
    Form(Form),
}

impl Question {
    pub(super) fn id(&self) -> &str {
        match self {
            Self::Approval(ApprovalRequest { id, .. }) | Self::Form(Form { id, .. }) => id,
        }
    }

    /// Short enough to type on a phone.
    pub(super) fn code(&self) -> &str {
        self.id().get(..CODE_BYTES).unwrap_or(self.id())
    }

    /// None for a form that a chat cannot fill in.
    pub(super) fn text(&self) -> Option<String> {
        let code = self.code();
        Some(match self {
            Self::Approval(ApprovalRequest { tool, effect, reason, rules, .. }) => {
                let always = match rules[..] {
                    [] => String::new(),
                    _ => format!("\n/always {code} (makes a standing rule for such calls)"),
                };
                let reason = one_line(reason, 300);
                format!(
                    "Allow {tool} to {reason}? ({effect})\n\n/allow {code}{always}\n/deny {code}"
                )
            }
            Self::Form(Form { title, text, fields, .. }) => {
                let [field] = &fields[..] else { return None };
                let choice = |(index, choice): (usize, &Choice)| {
                    format!("{}. {} {}", index + 1, choice.label, choice.description)
                };
                let choices: Vec<_> = choices(field)?.iter().enumerate().map(choice).collect();
                let how = if choices.is_empty() { "TEXT" } else { "NUMBER" };
                let parts = [
                    title,
                    text,
                    &field.label,
                    &choices.join("\n"),
                    &format!("/answer {code} {how}"),
                ];
                let parts = parts.iter().map(|part| part.trim()).filter(|part| !part.is_empty());
                parts.collect::<Vec<_>>().join("\n\n")
            }
        })
    }
}

/// A number stands for that choice.
pub(super) fn value(form: &Form, answer: &str) -> String {
    let chosen =
        || choices(form.fields.first()?)?.get(answer.parse::<usize>().ok()?.checked_sub(1)?);
    chosen().map_or(answer, |choice| &choice.value).into()
}

fn choices(field: &Field) -> Option<&[Choice]> {
    match &field.kind {
        FieldKind::Text { .. } => Some(&[]),
        FieldKind::Choice { choices, .. } => Some(choices),
        _ => None,
    }
}
