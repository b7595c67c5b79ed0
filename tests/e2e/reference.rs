//! `docs/reference.md` is what the binary says of itself. `CLAT_WRITE_DOCS=1` writes it anew.

use std::fs;
use std::path::Path;

use clat_testkit::{Scenario, Script};
use serde_json::Value;

use crate::scenario;

const OPENING: &str = "# Reference

This page lists every command and flag, every slash command, every setting and every built-in tool, for looking one up.
It is generated from the program, so `clat COMMAND --help`, `/help` and `clat config list` say the same.
";

fn table<const N: usize>(columns: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let line = |cells: &[String]| {
        let cells = cells.iter().map(|cell| cell.split_whitespace().collect::<Vec<_>>().join(" "));
        format!("| {} |\n", Vec::from_iter(cells.map(|it| it.replace('|', "\\|"))).join(" | "))
    };
    let rows = String::from_iter(rows.map(|row| line(&row)));
    format!("\n{}|{}\n{rows}", line(&columns.map(Into::into)), "---|".repeat(N))
}

fn text(value: &Value) -> String {
    value.as_str().map_or(value.to_string(), Into::into).replace('<', "\\<")
}

/// The entries below a heading of a page of help, each as its name and its meaning.
fn entries(page: &str, heading: &str) -> Vec<[String; 2]> {
    let lines = page.lines().skip_while(|line| *line != heading).skip(1);
    let mut entries = Vec::<[String; 2]>::new();
    let below = lines.take_while(|line| line.is_empty() || line.starts_with(' '));
    for line in below.filter(|line| !line.trim().is_empty()) {
        let is_first = line.len() - line.trim_start().len() <= 6;
        match (entries.last_mut().filter(|_| !is_first), line.trim().split_once("  ")) {
            (Some([_, meaning]), _) => *meaning += line,
            (None, parts) => {
                entries.push(<[_; 2]>::from(parts.unwrap_or((line.trim(), ""))).map(Into::into))
            }
        }
    }
    entries.retain(|[name, _]| name != "help" && name != "-h, --help");
    entries
}

fn commands(scenario: &Scenario, words: &[&str]) -> String {
    let page = scenario.command(&[words, &["--help"]].concat()).succeeded().stdout;
    let (about, name) =
        (page.lines().next().unwrap().trim_end_matches('.'), [&["clat"], words].concat().join(" "));
    let mut section = format!("\n### {name}\n\n{about}.\n");
    let flags = [entries(&page, "Arguments:"), entries(&page, "Options:")].concat();
    if !flags.is_empty() {
        let row = |[flag, meaning]: [String; 2]| [format!("`{flag}`"), text(&meaning.into())];
        section += &table(["Argument", "Meaning"], flags.into_iter().map(row));
    }
    for [below, _] in entries(&page, "Commands:") {
        section += &commands(scenario, &[words, &[&below]].concat());
    }
    section
}

fn settings(scenario: &Scenario) -> String {
    let all = scenario.command(&["config", "list", "--json"]).json();
    let row = |it: &Value| {
        [format!("`{}`", text(&it["name"])), format!("`{}`", it["value"]), text(&it["description"])]
    };
    table(["Setting", "Default", "Meaning"], all.as_array().unwrap().iter().map(row))
}

fn slash_commands(scenario: &Scenario) -> String {
    let info = scenario.clat(Script::new()).serve().api("workbench.info", &serde_json::json!({}));
    let row = |it: &Value| {
        let names = [&it["name"]].into_iter().chain(it["aliases"].as_array().into_iter().flatten());
        [
            Vec::from_iter(names.map(|name| format!("`/{}`", text(name)))).join(", "),
            text(&it["description"]),
        ]
    };
    table(["Command", "What it does"], info["commands"].as_array().unwrap().iter().map(row))
}

fn tools() -> String {
    let host = clat_host::Host::new(
        clat_bundle::packages(),
        Default::default(),
        clat_runtime::owners(&[]),
    )
    .unwrap();
    let row = |tool: &std::sync::Arc<clat_host::Tool>| {
        let schema = &tool.spec.parameters;
        let argument = |name: &String| {
            let is_required = schema["required"]
                .as_array()
                .is_some_and(|all| all.contains(&name.as_str().into()));
            format!("`{name}{}`", if is_required { "" } else { "?" })
        };
        let arguments =
            schema["properties"].as_object().into_iter().flat_map(|all| all.keys()).map(argument);
        let about = text(&tool.spec.description.split("\n\n").next().unwrap().into());
        [
            format!("`{}`", tool.spec.name),
            tool.package().into(),
            Vec::from_iter(arguments).join(", "),
            about,
        ]
    };
    table(["Tool", "Plugin", "Arguments", "What the model is told"], host.tools().iter().map(row))
}

#[test]
fn the_reference_page_is_what_the_program_says() {
    let scenario = scenario();
    let page = [
        OPENING,
        "\n## Slash commands\n\nYou type these in a session. The terminal has [a few more](usage.md#commands).\n",
        &slash_commands(&scenario),
        "\n## Settings\n\n`clat config set NAME VALUE` changes one for every project.\n",
        &settings(&scenario),
        "\n## Tools\n\nThe model calls these, and [Tools](tools.md) explains them. `?` marks an optional argument.\n",
        &tools(),
        "\n## Commands and flags\n",
        &commands(&scenario, &[]),
    ];
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/reference.md");
    if std::env::var_os("CLAT_WRITE_DOCS").is_some() {
        fs::write(&file, page.concat()).unwrap();
    }
    assert!(
        fs::read_to_string(file).unwrap() == page.concat(),
        "run this test with CLAT_WRITE_DOCS=1"
    );
}
