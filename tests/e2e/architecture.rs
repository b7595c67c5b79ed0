//! The layering, checked against what Cargo really links.

use std::path::{Path, PathBuf};
use std::process::Command;

use clat_testkit::Script;
use serde_json::Value;

use crate::scenario;

fn workspace() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

fn folder(path: &Value) -> String {
    let relative = Path::new(path.as_str().unwrap()).strip_prefix(workspace()).unwrap();
    relative.to_str().unwrap().trim_end_matches("/Cargo.toml").into()
}

fn packages() -> Vec<Value> {
    let output = Command::new(env!("CARGO"))
        .args(["metadata", "--no-deps", "--offline", "--format-version", "1"])
        .current_dir(workspace())
        .output()
        .unwrap();
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    metadata["packages"].as_array().unwrap().clone()
}

/// Each crate's folder with the dependencies that it is built with.
fn crates() -> Vec<(String, Vec<Value>)> {
    let entry = |package: &Value| {
        let all = package["dependencies"].as_array().unwrap().iter();
        (
            folder(&package["manifest_path"]),
            all.filter(|each| each["kind"] != "dev").cloned().collect(),
        )
    };
    packages().iter().map(entry).collect()
}

fn may_depend(from: &str, to: &str) -> bool {
    let is_facade = matches!(to, "kernel/app" | "kernel/protocol");
    match from {
        "kernel/protocol" => false,
        "frontends/cli" => {
            is_facade
                || to.starts_with("frontends/")
                || matches!(to, "components/bundle" | "market")
        }
        "market" => matches!(to, "kernel/host" | "kernel/protocol" | "kernel/storage"),
        "frontends/tui" => matches!(to, "kernel/protocol" | "frontends/highlight"),
        "frontends/serve" => is_facade || to == "frontends/highlight",
        "components/bundle" => matches!(to, "kernel/host" | "components/bundle/builder"),
        "components/bundle/builder" => to == "kernel/host",
        "tests/fuzz" | "tests/kit" => true,
        _ if from.starts_with("kernel/") => to.starts_with("kernel/") && to != "kernel/app",
        _ if from.starts_with("frontends/") => is_facade,
        _ if from.starts_with("sdk/") => to.starts_with("sdk/"),
        _ => to == "sdk/clat-plugin",
    }
}

#[test]
fn crates_depend_only_in_the_allowed_direction() {
    let mut edges = Vec::new();
    for (from, dependencies) in crates() {
        let local = dependencies.iter().filter(|each| each["path"].is_string());
        edges.extend(local.map(|each| (from.clone(), folder(&each["path"]))));
    }
    assert!(edges.contains(&("frontends/exec".into(), "kernel/app".into())));
    edges.retain(|(from, to)| !may_depend(from, to));
    assert_eq!(edges, []);
}

#[test]
fn only_the_facade_the_protocol_and_the_sdk_are_documented_as_an_api() {
    let is_api = |target: &Value| target["doc"] == true && target["kind"][0] != "cdylib";
    let mut all = packages();
    all.retain(|package| package["targets"].as_array().unwrap().iter().any(is_api));
    let mut folders: Vec<_> = all.iter().map(|package| folder(&package["manifest_path"])).collect();
    folders.sort();
    let sdk = ["sdk/clat-plugin", "sdk/clat-plugin/macros"];
    assert_eq!(
        folders,
        [&["components/bundle", "kernel/app", "kernel/protocol"][..], &sdk].concat()
    );
}

#[test]
fn each_trusted_library_has_only_its_owners() {
    for (library, owners) in [
        ("wasmtime", &["kernel/host"][..]),
        (
            "reqwest",
            &[
                "frontends/dsh",
                "frontends/wechat",
                "kernel/host",
                "kernel/mcp",
                "kernel/provider",
                "market",
            ],
        ),
    ] {
        let users =
            crates().into_iter().filter(|(_, all)| all.iter().any(|each| each["name"] == library));
        let mut users: Vec<_> = users.map(|(folder, _)| folder).collect();
        users.sort();
        assert_eq!(users, owners);
    }
}

/// The kernel's and the frontends' sources, by path. The demo's script stands in for a model.
fn trusted_sources() -> Vec<(PathBuf, String)> {
    let (mut pending, mut sources) =
        (vec![PathBuf::from("kernel"), "frontends".into()], Vec::new());
    while let Some(path) = pending.pop() {
        match workspace().join(&path).read_dir() {
            _ if path.ends_with("demo") || path.ends_with("build.rs") => {}
            Ok(entries) => {
                pending.extend(entries.map(|entry| path.join(entry.unwrap().file_name())))
            }
            Err(_) => sources
                .push((path.clone(), std::fs::read_to_string(workspace().join(path)).unwrap())),
        }
    }
    sources
}

#[test]
fn the_kernel_and_the_frontends_name_no_tool_and_branch_on_no_component() {
    let infos = scenario().store().list();
    let tools = infos.iter().flat_map(|info| &info.tools).map(|name| format!("{name:?}"));
    // An id may be an ordinary word, such as a key in JSON, so only a test of one counts.
    let names = infos.iter().flat_map(|info| info.commands.iter().chain([&info.id]));
    let tests = names.flat_map(|name| {
        ["{} =>", "{} |", "== {}", "!= {}", "{} ==", "contains({})"]
            .map(|form| form.replace("{}", &format!("{name:?}")))
    });
    let forbidden: Vec<_> = tools.chain(tests).collect();
    assert!(
        forbidden.contains(&"\"todo_write\"".into()) && forbidden.contains(&"== \"plan\"".into())
    );
    // The DSH client meets no component, and the kinds of DSH's cards share words with some.
    for (path, source) in
        trusted_sources().into_iter().filter(|(path, _)| !path.starts_with("frontends/dsh"))
    {
        // That is also the name of a kind of call in the editors' protocol.
        let source = source.replace(r#"Some(Effect::Network) => "fetch""#, "");
        for text in &forbidden {
            assert!(!source.contains(text), "{} has {text}", path.display());
        }
    }
}

#[test]
fn only_the_process_service_spawns() {
    let spawners =
        trusted_sources().into_iter().filter(|(_, source)| source.contains("Command::new("));
    let spawners: Vec<_> = spawners.map(|(path, _)| path).collect();
    assert!(!spawners.is_empty());
    // The user's editor and bell belong to the terminal, whatever is behind the port.
    let may_spawn = |path: &PathBuf| {
        path.starts_with("kernel/process") || path.ends_with("tui/src/terminal/programs.rs")
    };
    assert!(spawners.iter().all(may_spawn), "{spawners:?}");
}

#[tokio::test]
async fn with_no_component_it_still_chats_and_journals() {
    let scenario = scenario();
    let mut clat =
        scenario.mount_with(Script::new().says("Hello."), |setup| setup.plugins.packages.clear());
    clat.start("Hi").await;
    clat.completion().await;

    assert_eq!(clat.server.requests()[0].body.get("tools"), None);
    assert_eq!(
        scenario.journaled("assistant/message")[0]["message"]["content"][0]["text"],
        "Hello."
    );
}
