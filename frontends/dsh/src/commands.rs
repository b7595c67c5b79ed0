//! Commands: a few that are calls to the host, and then the host's own.

use clat_protocol::{
    Action, Command, CommandOutcome, CommandSpec, Error, ErrorKind, Mode, Row, View, split_command,
};
use serde_json::{Value, json};

use crate::follower::Link;
use crate::{list, string};

type Outcome = Result<CommandOutcome, Error>;

const OWN: [(&[&str], &str); 2] = [
    (&["model"], "Pick a model: /model PROVIDER MODEL [EFFORT]"),
    (&["perm", "permission"], "Pick what may happen without asking"),
];
const CONFIRMED: &str = "--sure";

pub(crate) fn catalogue(hosts: &Value) -> Vec<CommandSpec> {
    let own = OWN.iter().map(|(names, description)| CommandSpec::new(names, description));
    let is_own = |name: &str| OWN.iter().any(|(names, _)| names.contains(&name));
    let hosts = list(hosts)
        .iter()
        .map(|it| CommandSpec::new(&[&string(&it["name"])], &string(&it["description"])));
    own.chain(hosts.filter(|command| !is_own(&command.name))).collect()
}

pub(crate) async fn run(link: &Link, command: Command) -> Outcome {
    match command {
        Command::Line(line) => run_line(link, &line.text).await,
        Command::SetMode(mode) => execute(link, &format!("permission {}", mode.tag())).await,
        Command::Rename(title) if title.trim().is_empty() => {
            Err(Error::invalid("the title is empty; use /rename TITLE"))
        }
        Command::Rename(title) => {
            let renamed = link.call("session.rename", json!({ "title": title })).await?;
            Ok(format!("The session is called {}.", string(&renamed["title"])).into())
        }
        Command::Shell { .. } | Command::Tool { .. } => Err(Error::invalid(
            "DSH's host runs no command for you; ask the model, or use another terminal",
        )),
        Command::UseProfile(_)
        | Command::ReloadProfile(_)
        | Command::SetReasoning(_)
        | Command::OverrideModel { .. } => {
            Err(Error::invalid("DSH has models of its own; pick one with /model"))
        }
    }
}

async fn run_line(link: &Link, line: &str) -> Outcome {
    match split_command(line) {
        ("model", "") => pick_model(link).await,
        ("model", route) => select_model(link, route).await,
        ("perm" | "permission", "") => Ok(pick_preset(link)),
        ("perm" | "permission", preset) if preset == Mode::FullAccess.tag() => {
            Ok(confirm_full_access())
        }
        ("perm" | "permission", preset) => {
            execute(link, &format!("permission {}", preset.trim_end_matches(CONFIRMED).trim()))
                .await
        }
        _ => execute(link, line.trim().trim_start_matches('/')).await,
    }
}

async fn execute(link: &Link, line: &str) -> Outcome {
    let arguments = json!({ "agentId": link.id, "line": format!("/{line}"), "images": [] });
    let done = link.host.call("commands/execute", json!({ "args": arguments })).await?;
    let text = string(&done["result"]["text"]);
    match done["result"]["kind"].as_str() {
        Some("success") => Ok(text.into()),
        Some(_) => Err(Error::invalid(format!("DSH says: {text}"))),
        None => Err(ErrorKind::UnknownCommand.because(format!("DSH has no command /{line}"))),
    }
}

async fn pick_model(link: &Link) -> Outcome {
    let listed = link.call("session.models", json!({})).await?;
    let current = &listed["current"];
    let rows = list(&listed["groups"]).iter().flat_map(|group| {
        list(&group["models"]).iter().map(move |model| {
            let mark = mark(current["provider"] == group["id"] && current["model"] == model["id"]);
            let command = format!("/model {} {}", string(&group["id"]), string(&model["id"]));
            row([mark, &string(&model["name"]), &string(&group["name"])], command)
        })
    });
    Ok(picker(["", "Model", "Provider"], rows))
}

async fn select_model(link: &Link, route: &str) -> Outcome {
    let words: Vec<_> = route.split_whitespace().collect();
    if !(2..=3).contains(&words.len()) {
        return Err(Error::invalid("use /model PROVIDER MODEL [EFFORT], or /model to pick one"));
    }
    let route = ["provider", "model", "reasoningEffort"].into_iter().zip(words).collect();
    let selected = link.call("session.selectModel", route).await?["selected"].take();
    let said = format!("The model is {}.", string(&selected["model"]));
    link.mirror().model = selected;
    Ok(said.into())
}

fn pick_preset(link: &Link) -> CommandOutcome {
    let mirror = link.mirror();
    let presets = mirror.projection("permissions");
    let rows = list(&presets["options"]).iter().map(|option| {
        let (mark, value) =
            (mark(option["value"] == presets["currentValue"]), string(&option["value"]));
        let name = value.parse().map_or(string(&option["name"]), |mode: Mode| mode.to_string());
        row([mark, &name, &string(&option["description"])], format!("/perm {value}"))
    });
    picker(["", "Mode", ""], rows)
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
