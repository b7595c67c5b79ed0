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
    let is_among = |allowed: &[&str]| allowed.contains(&to);
    // None of these can run a session, so a frontend has only the protocol's handles for that.
    let is_for_frontends = is_among(&["kernel/protocol", "frontends/commands"]);
    match from {
        "kernel/protocol" | "kernel/engine" => false,
        "kernel/runtime" => to.starts_with("kernel/"),
        "frontends/cli" => {
            to.starts_with("frontends/")
                || is_among(&["kernel/protocol", "kernel/profiles", "kernel/runtime"])
                || is_among(&["components/bundle", "market"])
        }
        "frontends/chat" => is_among(&["kernel/protocol", "kernel/storage"]),
        "frontends/commands" => is_among(&["kernel/profiles", "kernel/protocol", "kernel/storage"]),
        "frontends/dsh" => is_among(&["kernel/process", "kernel/protocol", "kernel/storage"]),
        "frontends/serve" => {
            is_for_frontends
                || is_among(&["frontends/chat", "frontends/highlight", "kernel/profiles"])
        }
        "frontends/tui" => is_for_frontends || to == "frontends/highlight",
        "market" => is_among(&["kernel/host", "kernel/protocol", "kernel/storage"]),
        "components/bundle" => is_among(&["kernel/host", "components/bundle/builder"]),
        "components/bundle/builder" => to == "kernel/engine",
        "tests/fuzz" | "tests/kit" => true,
        _ if from.starts_with("kernel/") => {
            to.starts_with("kernel/") && !is_among(&["kernel/agent", "kernel/runtime"])
        }
        _ if from.starts_with("frontends/") => is_for_frontends,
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
    assert!(edges.contains(&("frontends/exec".into(), "kernel/protocol".into())));
    edges.retain(|(from, to)| !may_depend(from, to));
    assert_eq!(edges, []);
}

#[test]
fn only_the_sdk_is_documented_as_an_api() {
    let is_api = |target: &Value| target["doc"] == true && target["kind"][0] != "cdylib";
    let mut all = packages();
    all.retain(|package| package["targets"].as_array().unwrap().iter().any(is_api));
    let mut folders: Vec<_> = all.iter().map(|package| folder(&package["manifest_path"])).collect();
    folders.sort();
    assert_eq!(folders, ["sdk/clat-plugin", "sdk/clat-plugin/macros"]);
}

#[test]
fn each_trusted_library_has_only_its_owners() {
    for (library, owners) in [
        ("wasmtime", &["kernel/engine", "kernel/host", "kernel/wasi"][..]),
        (
            "reqwest",
            &[
                "frontends/chat",
                "frontends/dsh",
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

#[test]
fn no_unit_test_is_switched_off_and_pure_logic_does_not_link_wasmtime() {
    for package in packages() {
        let is_off = |target: &&Value| target["test"] == false && target["kind"][0] == "lib";
        assert_eq!(package["targets"].as_array().unwrap().iter().find(is_off), None);
    }
    for name in ["clat-permission", "clat-provider", "clat-journal", "clat-protocol"] {
        let tree = Command::new(env!("CARGO"))
            .args(["tree", "--offline", "-p", name])
            .current_dir(workspace())
            .output();
        let tree = String::from_utf8(tree.unwrap().stdout).unwrap();
        assert!(tree.starts_with(name) && !tree.contains("wasmtime"), "{name}: {tree}");
    }
}

/// The modules of a crate that the source at `path` names, by their paths from its root.
fn imports(path: &Path, source: &str, modules: &[Vec<String>]) -> Vec<Vec<String>> {
    let own = module_of(path);
    let mut found = Vec::new();
    for statement in source.split("#[cfg(test)]").next().unwrap().split(';') {
        let words: Vec<_> = statement
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .filter(|it| !it.is_empty())
            .collect();
        for (index, word) in words
            .iter()
            .enumerate()
            .filter(|(index, _)| words.get(index.wrapping_sub(1)) != Some(&"pub"))
        {
            let base = match *word {
                "crate" => &[][..],
                "super" => &own[..own.len().saturating_sub(1)],
                _ => continue,
            };
            let named = |name: &&str| [base, &[name.to_string()]].concat();
            let is_use = words[..index].contains(&"use");
            let names = words[index + 1..].iter().take(if is_use { usize::MAX } else { 1 });
            found.extend(names.map(named).filter(|module| modules.contains(module)));
        }
    }
    found
}

fn module_of(path: &Path) -> Vec<String> {
    let names = path.with_extension("");
    let names = names.iter().map(|name| name.to_str().unwrap().to_owned());
    names
        .skip_while(|name| name != "src")
        .skip(1)
        .filter(|name| name != "mod" && name != "lib")
        .collect()
}

#[test]
fn no_modules_of_the_runtime_or_the_agent_import_each_other() {
    for folder in ["kernel/runtime", "kernel/agent"] {
        let mut sources = trusted_sources();
        sources.retain(|(path, _)| {
            path.starts_with(folder) && path.extension().is_some_and(|it| it == "rs")
        });
        let modules: Vec<_> = sources.iter().map(|(path, _)| module_of(path)).collect();
        // An edge joins two siblings: the target, and the module beside it that holds the source.
        let mut edges = Vec::new();
        for (path, source) in &sources {
            for to in imports(path, source, &modules) {
                let from: Vec<_> = module_of(path).into_iter().take(to.len()).collect();
                edges.extend((from != to).then_some((from, to)));
            }
        }
        assert!(edges.len() > 10, "{folder}: {edges:?}");
        // Whatever is left once no more leaves can be taken off is part of a cycle.
        while let Some(leaf) =
            edges.iter().position(|(_, to)| edges.iter().all(|(from, _)| from != to))
        {
            edges.remove(leaf);
        }
        assert_eq!(edges, [], "{folder}");
    }
}

/// The kernel's and the frontends' sources, by path. The demo's script stands in for a model.
fn trusted_sources() -> Vec<(PathBuf, String)> {
    let (mut pending, mut sources) =
        (vec![PathBuf::from("kernel"), "frontends".into()], Vec::new());
    while let Some(path) = pending.pop() {
        match workspace().join(&path).read_dir() {
            _ if ["demo", "build.rs", "tests.rs"].iter().any(|name| path.ends_with(name)) => {}
            Ok(entries) => {
                pending.extend(entries.map(|entry| path.join(entry.unwrap().file_name())))
            }
            Err(_) => {
                let text = std::fs::read_to_string(workspace().join(&path)).unwrap();
                sources
                    .push((path, text.split("#[cfg(test)]\nmod tests {").next().unwrap().into()));
            }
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
        // These are also words of the editors' protocol.
        let source = source.replace(r#"Some(Effect::Network) => "fetch""#, "");
        let is_for_editors = path.starts_with("frontends/acp");
        let source = if is_for_editors { source.replace(r#""tool_call""#, "") } else { source };
        // That is an argument of /overview.
        let source = source.replace(r#""worktree" => start("#, "");
        // That is a key of Claude Code's settings.
        let source = source.replace(r#""disableAllHooks" | "hooks""#, "");
        // And these are commands of git's.
        let source =
            if path.ends_with("git.rs") { source.replace(r#""fetch""#, "") } else { source };
        let source = source.replace(r#"pair[0].text == "worktree""#, "");
        let source = source
            .replace(r#""rm" | "worktree""#, "")
            .replace(r#"script.contains("worktree")"#, "");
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
    // The user's editor and bell belong to the terminal, whatever is behind the handle.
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
