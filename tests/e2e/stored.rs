//! What users have stored must open in every later release. Each folder in
//! `tests/fixtures/storage` is a root that a release wrote, and is frozen from then on.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use clat_commands::InputHistory;
use clat_storage::StorageRoot;
use clat_testkit::{Scenario, Script, Site, Step, assert_contains, assert_lacks};
use rmcp::transport::auth::StoredCredentials;
use serde_json::json;

use crate::scenario;

/// Names the folder to write a root into, in place of a throwaway one.
const WRITE_TO: &str = "CLAT_WRITE_FIXTURE";
/// Journals name their project, so every root uses this one.
const PROJECT: &str = "/var/tmp/clat-fixture-project";
const FILE: &str = "/var/tmp/clat-fixture-project/f";
const MOVED: &str = "/var/tmp/clat-fixture-project/moved";
/// The same holds for worktrees, which lie outside the root.
const WORKTREES: &str = "/var/tmp/clat-fixture-worktrees";
const FIRST_RELEASE: &str = "0.1";
const TRACKER: &str = "http://127.0.0.1:1/mcp";

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/storage")
}

fn exec(scenario: &Scenario, script: Script, arguments: &[&str]) -> clat_testkit::Outcome {
    scenario.clat(script).args(["exec", "-C", PROJECT]).args(arguments).run().succeeded()
}

fn slash(scenario: &Scenario, id: &str, line: &str) -> String {
    exec(scenario, Script::new(), &["--session", id, "--yes", "--command", line]).stdout
}

fn write_settings(scenario: &Scenario) {
    scenario.command(&["config", "set", "keep_command_output", "true"]).succeeded();
    scenario.write(
        "../storage/rules.toml",
        "# Mine\n[[rule]]\nproject = \"*\"\ncommand = \"make check\"\n",
    );
    let add = ["model", "add", "deepseek", "--reasoning", "max", "--key"];
    scenario.clat(Script::new()).args(add).run_with_input("not-a-real-key").succeeded();
}

fn assert_has_settings(scenario: &Scenario) {
    assert_contains(scenario.command(&["config", "list"]).stdout, "keep_command_output = true");
    assert_contains(scenario.command(&["rules", "list"]).stdout, "make check");
    let profile = scenario.command(&["model", "list", "--json"]).json()[0].take();
    assert_eq!([&profile["reasoning"], &profile["key"]], ["max", "saved"]);
}

fn write_sessions(scenario: &Scenario) {
    let todos = json!({ "todos": [{ "content": "Stay open", "status": "pending" }] });
    let script = Script::new()
        .then(Step::status(500, "busy").header("retry-after", "0"))
        .calls("todo_write", todos)
        .runs("echo $((6 * 7))000")
        .calls("edit_file", json!({ "path": "f", "old_str": "before", "new_str": "after" }))
        .says("好, it printed.");
    scenario.write("a.png", crate::images::png(0));
    scenario.write(FILE, "before");
    let image = scenario.path("a.png");
    let flags = ["--trust", "--yes", "--mode", "read-only", "-i", image.to_str().unwrap()];
    exec(scenario, script, &[&flags[..], &["Run it"]].concat());
    let list = scenario.command(&["session", "list", "--all", "--json"]).json();
    let id = list[0]["id"].as_str().unwrap();
    for line in ["/rename Stored", "/goal create Win", "/memory add user Likes tea"] {
        slash(scenario, id, line);
    }
    scenario.command(&["session", "fork", id]).succeeded();

    let long = Script::new().says(&"A long answer. ".repeat(500));
    exec(scenario, long, &["Say much"]);
    exec(scenario, Script::new().done(), &["--continue", "And more"]);
    exec(scenario, Script::new().says("It was long."), &["--continue", "--command", "/compact"]);
    exec(scenario, Script::new(), &["--continue", "--command", "/plan on"]);
    scenario.command(&["session", "list", "--all"]).succeeded();
}

fn assert_has_sessions(scenario: &Scenario) {
    let list = scenario.command(&["session", "list", "--all", "--json"]).json();
    let titled = |title: &'static str| {
        let all = list.as_array().unwrap().iter().filter(move |session| session["title"] == title);
        all.map(|session| session["id"].as_str().unwrap()).collect::<Vec<_>>()
    };
    let go_on = |id| exec(scenario, Script::new().done(), &["--quiet", "--session", id, "Go on"]);
    assert_eq!([titled("Stored").len(), titled("Say much").len()], [2, 1]);
    for id in titled("Stored") {
        let next = go_on(id);
        assert_eq!((&*next.stderr, next.last_request().images().len()), ("", 1));
        assert_contains(&next.results()[1], "42000");
        assert_eq!(next.last_request().texts("assistant"), ["好, it printed."]);
        assert_contains(slash(scenario, id, "/goal"), "Win");
        assert_contains(slash(scenario, id, "/memory"), "Likes tea");
        scenario.write(FILE, "after");
        slash(scenario, id, "/undo");
        assert_eq!(scenario.read(FILE), "before");
    }
    let compacted = go_on(titled("Say much")[0]).last_request().body.to_string();
    assert_contains(&compacted, "It was long.");
    assert_contains(&compacted, "exit_plan_mode");
    assert_lacks(&compacted, "A long answer.");
}

fn write_extensions(scenario: &Scenario) {
    scenario.plugin("keygen --output ../author.key").succeeded();
    scenario.plugin("market init ../site --id town --key ../author.key").succeeded();
    let site = Site::serve(scenario.path("../site"));
    scenario.plugin(&format!("market add {} --key ../author.pub", site.url)).succeeded();
    for version in ["1.0.0", "1.1.0"] {
        let folder = scenario.program("kept", version, json!({}));
        scenario.write("../kept/bin/server", "#!/bin/sh\n");
        scenario.plugin(&format!("sign {folder} --publisher acme --key ../author.key")).succeeded();
        scenario
            .plugin(&format!("market publish ../site {folder} --key ../author.key"))
            .succeeded();
        scenario
            .plugin(if version == "1.0.0" { "install kept -y" } else { "update kept" })
            .succeeded();
    }
    scenario.plugin("disable kept fetch").succeeded();
    scenario.command(&["mcp", "add", "tracker", TRACKER]).succeeded();
    scenario
        .edit_json("../storage/mcp.json", |servers| servers["tracker"]["disabled"] = true.into());
    let token = json!({ "access_token": "not-a-real-token", "token_type": "bearer" });
    let credentials = json!({ "client_id": "clat", "token_response": token });
    let credentials: StoredCredentials = serde_json::from_value(credentials).unwrap();
    let logins = json!({
        "unit": { "name": "mcp-logins", "version": 1 },
        "servers": { "tracker": { "url": TRACKER, "credentials": credentials } },
    });
    scenario.write("../storage/mcp-logins.json", format!("{logins:#}\n"));
}

fn assert_has_extensions(scenario: &Scenario) {
    let (kept, built_in) = (scenario.listed("kept"), scenario.listed("fetch"));
    assert_eq!(
        json!([kept["version"], kept["enabled"], built_in["enabled"]]),
        json!(["1.1.0", false, false])
    );
    scenario.plugin("rollback kept").succeeded();
    assert_eq!(scenario.listed("kept")["version"], "1.0.0");
    scenario.plugin("market remove town").succeeded();
    let saved =
        scenario.json("../storage/mcp-logins.json")["servers"]["tracker"]["credentials"].take();
    assert!(serde_json::from_value::<StoredCredentials>(saved).unwrap().token_response.is_some());
    scenario.command(&["mcp", "remove", "tracker"]).succeeded();
    assert_lacks(scenario.read("../storage/mcp-logins.json"), "not-a-real-token");
}

/// What only a terminal, a browser or a phone brings about.
fn write_the_rest(scenario: &Scenario) {
    let root = StorageRoot::inspect(&scenario.path("../storage")).unwrap();
    root.web_token("not-a-real-web-token", false).unwrap();
    block_on(InputHistory::new(root, PROJECT.into()).add("Typed once".into())).unwrap();
    // A binding takes the service, so the first release's is written anew.
    scenario.write("../storage/im.json", fs::read(fixtures().join("0.1/im.json")).unwrap());
    scenario.command(&["wechat", "pair"]).succeeded();
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(work)
}

fn assert_has_the_rest(scenario: &Scenario) {
    let root = StorageRoot::inspect(&scenario.path("../storage")).unwrap();
    assert_eq!(
        block_on(InputHistory::new(root.clone(), PROJECT.into()).load()).unwrap(),
        ["Typed once"]
    );
    assert_eq!(root.web_token("another", false).unwrap(), "not-a-real-web-token");
    let status = scenario.command(&["wechat", "status", "--json"]).json();
    assert_eq!(
        json!([status["bound"], status["users"], status["unsent"]]),
        json!([true, ["friend"], 1])
    );
}

/// What the first release did not store.
fn write_later_settings(scenario: &Scenario) {
    let rules = "[[rule]]\nproject = \"*\"\nconnect = \"*.example.test\"\n\
        [[rule]]\nproject = \"*\"\nread = \"~/notes\"\n\
        [[rule]]\nproject = \"*\"\ncommand = \"deploy\"\nsecrets = [\"$DEPLOY_TOKEN\"]\n\
        [[rule]]\nproject = \"*\"\nvariable = \"STAGE=stored\"\n\
        [[rule]]\nproject = \"*\"\nprogram = \"./a-hook\"\n\
        [[deny]]\ncommand = \"reboot\"\n";
    scenario.write("../storage/rules.toml", scenario.read("../storage/rules.toml") + rules);
    let add = ["model", "add", "openai", "--key-command", "echo key", "--titles", "deepseek"];
    scenario.command(&add).succeeded();
    scenario.command(&["model", "add", "plan", "--preset", "chatgpt"]).succeeded();
    // A login takes the vendor, so it is written as that would be.
    scenario.edit_json("../storage/credentials.json", |credentials| {
        credentials["logins"]["plan https://api.openai.com"] = json!({
            "client_id": "clat",
            "access_token": "not-a-real-token",
            "refresh_token": "not-a-real-refresh-token",
            "expires_at_ms": 1,
        });
    });
    scenario.write("../kit/commands/ship.md", "Ship the fixture.");
    scenario.plugin("install ../kit -y").succeeded();
    scenario
        .write(&format!("{PROJECT}/.mcp.json"), r#"{"mcpServers": {"own": {"command": "false"}}}"#);
    scenario
        .clat(Script::new())
        .with(|it| it.current_dir(PROJECT))
        .args(["mcp", "approve", "own", "-y"])
        .run()
        .succeeded();
    fs::remove_file(format!("{PROJECT}/.mcp.json")).unwrap();
}

fn assert_has_later_settings(scenario: &Scenario) {
    let rules = scenario.command(&["rules", "list"]).stdout;
    for part in ["*.example.test", "~/notes", "DEPLOY_TOKEN", "own", "./a-hook"] {
        assert_contains(&rules, part);
    }
    let profiles = scenario.command(&["model", "list", "--json"]).json();
    assert_eq!([&profiles[1]["key_command"], &profiles[1]["titles"]], ["[hidden]", "deepseek"]);
    assert_eq!(profiles[2]["key"], "login");
    let script = Script::new().runs("echo $STAGE").runs("reboot --help").done();
    let outcome = exec(scenario, script, &["--yes", "--command", "/kit:ship"]);
    assert_contains(outcome.requests[0].body.to_string(), "Ship the fixture.");
    assert_contains(&outcome.results()[0], "stored");
    assert_contains(&outcome.results()[1], "deny rule");
}

/// A command's snapshot and long output, a child, a later format, a message that was never sent
/// and an end that was never seen.
fn write_later_sessions(scenario: &Scenario) {
    scenario.write(MOVED, "before");
    let script = Script::new()
        .runs("echo after > moved; seq 9000")
        .calls("delegate", json!({ "task": "Look" }));
    exec(
        scenario,
        script.says("The child's words.").done(),
        &["--mode", "workspace-write", "Later"],
    );
    exec(scenario, Script::new(), &["--continue", "--command", "/update"]);

    let script = Script::new().titles("Queued").then(Step::stream().content("Thinking").hang());
    let clat = scenario.clat(script).serve_with(&["-C", PROJECT]);
    clat.api("prompt.send", &json!({ "text": "Queued" }));
    clat_testkit::eventually("it thinks", || !clat.server.requests().is_empty());
    clat.api("steer.send", &json!({ "text": "Never sent" }));
    clat.stop(rustix::process::Signal::KILL);

    let clat = scenario.clat(Script::new().titles("Unseen").done());
    let _model = clat.with(|it| it.current_dir(PROJECT)).args(["--bg", "Unseen"]).spawn();
    clat_testkit::eventually("it has ended", || {
        scenario.has("../storage/storages/unseen.json")
            && scenario.path("../storage/sockets").read_dir().unwrap().all(|entry| {
                std::os::unix::net::UnixStream::connect(entry.unwrap().path()).is_err()
            })
    });
}

fn assert_has_later_sessions(scenario: &Scenario) {
    let list = scenario.command(&["session", "list", "--all", "--children", "--json"]).json();
    let all = list.as_array().unwrap();
    let id_of = |title| all.iter().find(|it| it["title"] == title).unwrap()["id"].as_str().unwrap();
    let child =
        all.iter().find(|it| it["parent"] == id_of("Later")).unwrap()["id"].as_str().unwrap();
    assert_contains(scenario.command(&["session", "show", child]).stdout, "The child's words.");
    assert_contains(slash(scenario, id_of("Later"), "/update"), "already in the newest format");
    assert_contains(slash(scenario, id_of("Later"), "/overview"), "Unseen  done");
    let outputs = scenario.sh("basename ../storage/sessions/*/*/outputs/*");
    let read = json!({ "name": outputs.trim(), "query": "^4500$", "context": 0 });
    let script = Script::new().calls("read_output", read).done();
    let results = exec(scenario, script, &["--session", id_of("Later"), "Read on"]).results();
    assert_eq!(results.last().unwrap(), "4500|4500");
    scenario.write(MOVED, "after\n");
    slash(scenario, id_of("Later"), "/undo");
    assert_eq!(scenario.read(MOVED), "before");

    let clat = scenario.clat(Script::new().done()).serve_with(&["-C", PROJECT]);
    let mut history = Command::new("curl");
    let url = format!("{}/api/events?session_id={}", clat.stdout().trim(), id_of("Queued"));
    history
        .args(["-sN", "--noproxy", "*", "-H", "Authorization: Bearer t", &url])
        .stdout(Stdio::piped());
    let mut stream = history.spawn().unwrap();
    let mut lines = BufReader::new(stream.stdout.take().unwrap()).lines().map(Result::unwrap);
    let subscribed = lines.find(|line| line.contains("\"queue\""));
    stream.kill().and_then(|()| stream.wait()).unwrap();
    assert_contains(subscribed.unwrap(), r#""text":"Never sent","images":[],"is_returned":true"#);
}

fn write_root(scenario: &Scenario) {
    let first = [write_settings, write_sessions, write_extensions, write_the_rest];
    for write in first.into_iter().chain([write_later_settings, write_later_sessions]) {
        write(scenario);
    }
}

fn assert_opens_whole(root: &Path) {
    let scenario = scenario().with_unsound_journals();
    // Git keeps no private modes.
    scenario.sh(&format!("cp -R '{}' ../storage; chmod -R go= ../storage", root.display()));
    for check in
        [assert_has_settings, assert_has_sessions, assert_has_extensions, assert_has_the_rest]
    {
        check(&scenario);
    }
    if !root.ends_with(FIRST_RELEASE) {
        assert_has_later_settings(&scenario);
        assert_has_later_sessions(&scenario);
    }
}

#[test]
fn the_root_of_this_and_of_every_released_version_opens_whole() {
    fs::create_dir_all(PROJECT).unwrap();
    let current = scenario().with_unsound_journals();
    write_root(&current);
    assert_opens_whole(&current.path("../storage"));
    if let Ok(name) = std::env::var(WRITE_TO) {
        let target = fixtures().join(name);
        current.sh(&format!(
            "rm -rf ../storage/sandbox ../storage/sockets '{0}'; cp -R ../storage '{0}'",
            target.display()
        ));
    }

    let roots: Vec<_> = fixtures().read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!roots.is_empty());
    roots.iter().for_each(|root| assert_opens_whole(root));
    let _ = fs::remove_dir_all(PROJECT);
}

#[test]
fn a_worktree_of_this_and_of_every_released_version_can_be_merged() {
    let scenario = scenario().with_unsound_journals();
    let clat = |script, arguments: &[&str]| {
        let clat = scenario.clat(script).env("XDG_DATA_HOME", format!("{WORKTREES}/data"));
        clat.with(|it| it.current_dir(format!("{WORKTREES}/project"))).args(arguments).run()
    };
    scenario.sh(&format!(
        "rm -rf {WORKTREES}; mkdir -p {WORKTREES}/project; cd {WORKTREES}/project; seq 9 > a; \
        seq 21 29 > b; git init -qb main --template=; git add a b; \
        git -c user.name=a -c user.email=a@a commit -qm a"
    ));
    let flags = ["exec", "--trust", "--mode", "workspace-write", "--worktree=kept", "Go"];
    // An earlier merge leaves its record, here of a file that the main checkout has renamed.
    clat(Script::new().runs("echo first >> b").done(), &flags).succeeded();
    scenario.sh(&format!("cd {WORKTREES}/project; mv b renamed"));
    clat(Script::new(), &["worktree", "merge", "kept"]).succeeded();
    clat(Script::new().runs("echo 10 >> a; sed -i s/first/30/ b").done(), &flags).succeeded();
    let (frozen, current) =
        (fixtures().with_file_name("worktrees"), scenario.path("../now.tar.gz"));
    scenario.sh(&format!("tar -czf '{}' -C {WORKTREES} .", current.display()));
    if let Ok(name) = std::env::var(WRITE_TO) {
        fs::copy(&current, frozen.join(format!("{name}.tar.gz"))).unwrap();
    }

    for archive in frozen.read_dir().unwrap().map(|it| it.unwrap().path()).chain([current]) {
        scenario.sh(&format!(
            "cd {WORKTREES}; rm -rf *; tar -xozf '{}'; sed -i 1d project/a",
            archive.display()
        ));
        clat(Script::new(), &["worktree", "merge", "kept"]).succeeded();
        assert_eq!(scenario.read(&format!("{WORKTREES}/project/a")), scenario.sh("seq 2 10"));
        let renamed = scenario.read(&format!("{WORKTREES}/project/renamed"));
        assert_eq!(renamed, scenario.sh("seq 21 30"));
    }
    let _ = fs::remove_dir_all(WORKTREES);
}

#[test]
fn the_rules_of_the_first_release_open_no_closed_folder_and_hand_over_no_secret() {
    let kinds = [
        "command = \"cat\"\nnetwork = true",
        "command = \"printenv\"",
        "folder = \"~/out\"",
        "partial_sandbox = true",
    ];
    let rules = kinds.map(|fields| format!("[[rule]]\nproject = \"*\"\n{fields}\n")).concat();
    let scenario = scenario()
        .file("../storage/rules.toml", rules)
        .file("../home/notes", "short")
        .file("../home/out/.env", "short")
        .file("../home/out/plain", "allowed");
    let script = Script::new()
        .calls("run_command", json!({ "command": "cat ~/out/plain", "paths": ["~/out"] }))
        .calls("run_command", json!({ "command": "cat ~/out/.env ~/notes", "paths": ["~/out"] }))
        .calls("run_command", json!({ "command": "cat ~/notes", "read_paths": ["~/notes"] }))
        .calls("run_command", json!({ "command": "cat ~/out/.env", "read_paths": ["~/out/.env"] }))
        .calls("run_command", json!({ "command": "printenv MY_TOKEN", "variables": ["MY_TOKEN"] }))
        .runs("printenv MY_TOKEN");
    let clat = scenario.exec(script.done()).args(["--mode", "workspace-write"]);
    let results = clat.env("MY_TOKEN", "short").run().succeeded().results();
    assert_contains(&results[0], "allowed");
    assert_lacks(results.concat(), "short");
}
