//! Slash commands: a few that are calls to the host, and then the host's own.

use clat_protocol::{
    Action, CommandOutcome, CommandSpec, Mode, PortError, Row, RunEvent, SessionInfo, View,
};
use serde_json::{Value, json};

use crate::{DshPort, Opening, list, number, string};

type Outcome = Result<CommandOutcome, PortError>;

const OWN: &[(&[&str], &str)] = &[
    (&["new", "clear"], "Start a new session"),
    (&["resume"], "Go on with another of the host's sessions"),
    (&["model"], "Pick a model: /model PROVIDER MODEL [EFFORT]"),
    (&["perm", "permission"], "Pick what may happen without asking"),
    (&["rename"], "Name this session: /rename TITLE"),
];
const CONFIRMED: &str = "--sure";

pub(crate) fn catalogue(hosts: &Value) -> Vec<CommandSpec> {
    let own = OWN.iter().map(|(names, description)| CommandSpec {
        name: names[0].into(),
        description: (*description).into(),
        aliases: names[1..].iter().map(ToString::to_string).collect(),
    });
    let is_own = |name: &str| OWN.iter().any(|(names, _)| names.contains(&name));
    let hosts = list(hosts).iter().map(|command| CommandSpec {
        name: string(&command["name"]),
        description: string(&command["description"]),
        aliases: Vec::new(),
    });
    own.chain(hosts.filter(|command| !is_own(&command.name))).collect()
}

impl DshPort {
    pub(crate) async fn command(&self, line: &str) -> Outcome {
        let line = line.trim().trim_start_matches('/');
        let (name, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        match (name, rest.trim()) {
            ("new" | "clear", _) => self.switch(Opening::New).await,
            ("resume", "") => self.pick_session().await,
            ("resume", id) => self.switch(Opening::Id(id.into())).await,
            ("model", "") => self.pick_model().await,
            ("model", route) => self.select_model(route).await,
            ("perm" | "permission", "") => Ok(self.pick_preset()),
            ("perm" | "permission", preset) if preset == Mode::FullAccess.tag() => {
                Ok(confirm_full_access())
            }
            ("perm" | "permission", preset) => {
                self.execute(&format!("permission {}", preset.trim_end_matches(CONFIRMED).trim()))
                    .await
            }
            ("rename", "") => Err(PortError("the title is empty; use /rename TITLE".into())),
            ("rename", title) => {
                let renamed = self.link.call("session.rename", json!({ "title": title })).await?;
                Ok(format!("The session is called {}.", string(&renamed["title"])).into())
            }
            _ => self.execute(line).await,
        }
    }

    async fn execute(&self, line: &str) -> Outcome {
        let arguments =
            json!({ "agentId": self.link.session_id(), "line": format!("/{line}"), "images": [] });
        let done = self.link.host.call("commands/execute", json!({ "args": arguments })).await?;
        let text = string(&done["result"]["text"]);
        match done["result"]["kind"].as_str() {
            Some("success") => Ok(text.into()),
            Some(_) => Err(PortError(format!("DSH says: {text}"))),
            None => Err(PortError(format!("DSH has no command /{line}; see /help"))),
        }
    }

    async fn switch(&self, opening: Opening) -> Outcome {
        if self.link.mirror().translator.is_running() {
            return Err(PortError("a turn is under way; cancel it or wait for it to end".into()));
        }
        let session_id = self.open_session(&opening).await?;
        self.link.emit([RunEvent::SessionChanged { session_id }]);
        Ok(String::from(if matches!(opening, Opening::New) { "A new session." } else { "" }).into())
    }

    async fn pick_session(&self) -> Outcome {
        let now_ms = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        let mut sessions = self.link.host.sessions().await?;
        sessions.retain(|session| session["blank"] != true);
        sessions.sort_by_key(|session| session["cwd"] != *self.launch.project);
        let session_row = |session: &Value| {
            let info = SessionInfo {
                id: string(&session["sessionId"]),
                last_activity_ms: number(&session["updatedAt"]),
                ..SessionInfo::default()
            };
            let title =
                session["projections"]["values"]["title"].as_str().unwrap_or(info.short_id());
            let folder = session["cwd"]
                .as_str()
                .filter(|&folder| folder != self.launch.project)
                .unwrap_or("here");
            row([title, &info.age(now_ms), folder], format!("/resume {}", info.id))
        };
        match sessions[..] {
            [] => Ok(String::from("DSH has no session yet.").into()),
            _ => Ok(picker(["Session", "Used", "Folder"], sessions.iter().map(session_row))),
        }
    }

    async fn pick_model(&self) -> Outcome {
        let listed = self.link.call("session.models", json!({})).await?;
        let current = &listed["current"];
        let rows = list(&listed["groups"]).iter().flat_map(|group| {
            list(&group["models"]).iter().map(move |model| {
                let mark =
                    mark(current["provider"] == group["id"] && current["model"] == model["id"]);
                let command = format!("/model {} {}", string(&group["id"]), string(&model["id"]));
                row([mark, &string(&model["name"]), &string(&group["name"])], command)
            })
        });
        Ok(picker(["", "Model", "Provider"], rows))
    }

    async fn select_model(&self, route: &str) -> Outcome {
        let words: Vec<_> = route.split_whitespace().collect();
        if !(2..=3).contains(&words.len()) {
            return Err(PortError(
                "use /model PROVIDER MODEL [EFFORT], or /model to pick one".into(),
            ));
        }
        let route = ["provider", "model", "reasoningEffort"].into_iter().zip(words).collect();
        let selected = self.link.call("session.selectModel", route).await?["selected"].take();
        let said = format!("The model is {}.", string(&selected["model"]));
        self.link.mirror().model = selected;
        Ok(said.into())
    }

    fn pick_preset(&self) -> CommandOutcome {
        let mirror = self.link.mirror();
        let presets = mirror.projection("permissions");
        let rows = list(&presets["options"]).iter().map(|option| {
            let (mark, value) =
                (mark(option["value"] == presets["currentValue"]), string(&option["value"]));
            let name = value.parse().map_or(string(&option["name"]), |mode: Mode| mode.to_string());
            row([mark, &name, &string(&option["description"])], format!("/perm {value}"))
        });
        picker(["", "Mode", ""], rows)
    }
}

fn confirm_full_access() -> CommandOutcome {
    let yes = format!("/perm {} {CONFIRMED}", Mode::FullAccess.tag());
    let rows = [
        row(["No", ""], "/perm".into()),
        row(["Yes", "DSH runs everything unasked, with all your rights"], yes),
    ];
    picker(["Turn on Full Access?", ""], rows)
}

fn mark(is_chosen: bool) -> &'static str {
    if is_chosen { "●" } else { " " }
}

fn row<const CELLS: usize>(cells: [&str; CELLS], command: String) -> Row {
    Row {
        cells: cells.map(Into::into).into(),
        actions: vec![Action { label: "Use".into(), command }],
    }
}

fn picker<const CELLS: usize>(
    columns: [&str; CELLS],
    rows: impl IntoIterator<Item = Row>,
) -> CommandOutcome {
    let table =
        View::Table { columns: columns.map(Into::into).into(), rows: rows.into_iter().collect() };
    CommandOutcome::new(String::new(), vec![table])
}
