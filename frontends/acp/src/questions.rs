//! Approvals, forms and the question of trust, as the editor can put them.

use std::sync::Arc;

use agent_client_protocol::Error;
use agent_client_protocol::v1::schema::{CreateElicitationRequest, RequestPermissionRequest};
use clat_commands::trust_question;
use clat_protocol::{Answer, ApprovalRequest, Choice, Field, FieldKind, Form, Response, View};
use serde_json::{Value, json};

use crate::session::Session;
use crate::{content, refusal, typed, updates};

const ACTOR: &str = "user, in the editor";
const REJECT: (&str, &str, &str) = ("reject", "Deny", "reject_once");

impl Session {
    pub(crate) async fn ask_for_approval(self: Arc<Self>, request: ApprovalRequest) {
        let ApprovalRequest { id, call_id, tool, preview, rules, arguments, .. } = &request;
        let always = format!(
            "Always allow {}",
            rules.iter().map(ToString::to_string).collect::<Vec<_>>().join(" and ")
        );
        let mut options = vec![("allow", "Allow", "allow_once")];
        if request.offers_session {
            options.push(("session", "Allow for this session", "allow_always"));
        }
        if !rules.is_empty() {
            options.push(("always", &always, "allow_always"));
        }
        options.push(REJECT);
        let views = [&[View::Text { text: request.question() }], &preview[..]].concat();
        let title = self.translator.lock().title(call_id, tool, arguments);
        let call = json!({ "toolCallId": call_id, "title": title, "content": content::views(&views, self.client.workspace().project()), "rawInput": arguments });
        let answer = match self.choose(call, &options).await.as_deref() {
            Some("allow") => Answer::Allow,
            Some("session") => Answer::AllowForSession,
            Some("always") => Answer::AllowAlways,
            Some(_) => Answer::Deny { feedback: None },
            // Nobody said no: the editor has called the turn off.
            None => return self.cancel().await,
        };
        if let Err(error) =
            self.client.session().answer(id, Response::Approval(answer), ACTOR).await
        {
            tracing::debug!(%error, "an answer came too late");
        }
    }

    pub(crate) async fn ask_form(self: Arc<Self>, form: Form) {
        let response = match self.turn().run_until_cancelled(self.response_to(&form)).await {
            Some(Response::Form(Some(values))) if !form.accepts(&values) => Response::CannotAsk,
            Some(response) => response,
            None => Response::Form(None),
        };
        if let Err(error) = self.client.session().answer(&form.id, response, ACTOR).await {
            tracing::debug!(%error, "an answer came too late");
        }
    }

    async fn response_to(&self, form: &Form) -> Response {
        let is_secret = form.fields.iter().any(|field| field.kind == FieldKind::Secret);
        match &form.fields[..] {
            [Field { kind: FieldKind::Choice { choices, allow_custom }, .. }]
                if !(*allow_custom && self.has_forms) =>
            {
                let options = choices
                    .iter()
                    .enumerate()
                    .map(|(index, choice)| (index.to_string(), described(&choice.label, choice)))
                    .collect::<Vec<_>>();
                let options: Vec<_> = options
                    .iter()
                    .map(|(id, label)| (&**id, &**label, "allow_once"))
                    .chain([("reject", "Skip", "reject_once")])
                    .collect();
                let picked = self.put(&form.id, &form.title, &form.text, &options).await;
                let choice = picked.and_then(|index| choices.get(index.parse::<usize>().ok()?));
                Response::Form(choice.map(|choice| vec![choice.value.clone()]))
            }
            // The protocol forbids asking for a secret in a form.
            _ if self.has_forms && !is_secret => Response::Form(self.fill_in(form).await),
            _ => {
                self.update(updates::remark(&format!(
                    "This cannot be asked in the editor, so it was skipped: {}",
                    form.title
                )));
                Response::CannotAsk
            }
        }
    }

    pub(crate) async fn ask_for_trust(&self) -> Result<bool, Error> {
        let workspace = self.client.workspace();
        let account = workspace.account().await.map_err(refusal)?;
        let Form { title, text, .. } = trust_question(workspace.project(), &account);
        let options = [("allow", "Yes, and remember it", "allow_always"), REJECT];
        if self.put("trust", &title, &text, &options).await.as_deref() == Some("allow") {
            workspace.trust().await.map_err(refusal)?;
        }
        Ok(workspace.is_trusted())
    }

    /// A question that no tool's call stands for is drawn as a call of its own.
    async fn put(
        &self,
        id: &str,
        title: &str,
        text: &str,
        options: &[(&str, &str, &str)],
    ) -> Option<String> {
        let views = Vec::from_iter((!text.is_empty()).then(|| View::Text { text: text.into() }));
        let call = json!({ "toolCallId": id, "title": title, "kind": "other", "status": "pending", "content": content::views(&views, "") });
        self.update(updates::tagged("tool_call", call.clone()));
        let picked = self.choose(call, options).await;
        self.update(updates::tagged(
            "tool_call_update",
            json!({ "toolCallId": id, "status": "completed" }),
        ));
        picked
    }

    /// Each option is an id, a name and a kind.
    async fn choose(&self, call: Value, options: &[(&str, &str, &str)]) -> Option<String> {
        let options: Value = options
            .iter()
            .map(|(id, name, kind)| json!({ "optionId": id, "name": name, "kind": kind }))
            .collect();
        let request: RequestPermissionRequest =
            typed(json!({ "sessionId": self.id, "toolCall": call, "options": options })).ok()?;
        let response = json!(self.editor.send_request(request).block_task().await.ok()?);
        response["outcome"]["optionId"].as_str().map(Into::into)
    }

    async fn fill_in(&self, form: &Form) -> Option<Vec<String>> {
        let property = |Field { label, kind }: &Field| {
            let mut schema = json!({ "type": "string", "title": if label.is_empty() { "Answer" } else { label } });
            match kind {
                FieldKind::Text { initial } => schema["default"] = json!(initial),
                FieldKind::Choice { choices, allow_custom: false } => {
                    schema["oneOf"] = choices
                        .iter()
                        .map(|choice| json!({ "const": choice.value, "title": described(&choice.label, choice) }))
                        .collect();
                }
                FieldKind::Choice { choices, .. } => {
                    schema["description"] = json!(format!(
                        "Such as: {}",
                        choices
                            .iter()
                            .map(|choice| described(&choice.value, choice))
                            .collect::<Vec<_>>()
                            .join("; ")
                    ));
                }
                _ => {}
            }
            schema
        };
        // Editors sort the properties by name.
        let names: Vec<_> =
            (0..form.fields.len()).map(|index| format!("field{index:02}")).collect();
        let properties: Value =
            names.iter().zip(&form.fields).map(|(name, field)| (name, property(field))).collect();
        let message = format!("{}\n\n{}", form.title, form.text);
        let request = json!({ "sessionId": self.id, "mode": "form", "message": message.trim(), "requestedSchema": { "type": "object", "properties": properties } });
        let response = json!(
            self.editor
                .send_request(typed::<CreateElicitationRequest>(request).ok()?)
                .block_task()
                .await
                .ok()?
        );
        (response["action"] == "accept").then(|| {
            names
                .iter()
                .map(|name| response["content"][name].as_str().unwrap_or_default().into())
                .collect()
        })
    }
}

fn described(name: &str, Choice { description, .. }: &Choice) -> String {
    if description.is_empty() { name.into() } else { format!("{name} ({description})") }
}
