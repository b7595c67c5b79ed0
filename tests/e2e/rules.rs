//! Standing rules, and `clat rules`.

use clat_protocol::Answer;
use clat_testkit::{Outcome, Scenario, Script, Terminal, assert_contains, assert_lacks};
use serde_json::{Value, json};

use crate::scenario;

const FILE: &str = "../storage/rules.toml";

fn rule(fields: &str) -> String {
    format!("[[rule]]\nproject = \"*\"\n{fields}\n")
}

/// Which of the calls ran, in a run where every side effect would ask.
fn allowed(scenario: &Scenario, tool: &str, calls: &[Value]) -> Vec<bool> {
    let script = calls.iter().fold(Script::new(), |script, call| script.calls(tool, call.clone()));
    let results = scenario.exec(script.done()).run().succeeded().results();
    results.iter().map(|result| !result.starts_with("Denied")).collect()
}

fn runs(scenario: &Scenario, command: &str) -> bool {
    allowed(scenario, "run_command", &[json!({ "command": command })])[0]
}

fn rules_command(scenario: &Scenario, arguments: &[&str]) -> Outcome {
    scenario.clat(Script::new()).args(["rules"]).args(arguments).run()
}

#[test]
fn a_rule_covers_its_prefix_and_nothing_smuggled_in_beside_it() {
    let scenario = scenario()
        .file(FILE, rule("command = \"true test\"") + &rule("command = \"cat\"\nexact = true"));
    let covered = ["true test", "cd src && true test | tail -n 3"];
    let smuggled = ["true testing", "true test; touch x", "true test $(touch x)"];
    for (commands, expected) in [(&covered[..], true), (&smuggled[..], false)] {
        let calls: Vec<_> = commands.iter().map(|command| json!({ "command": command })).collect();
        for (command, ran) in commands.iter().zip(allowed(&scenario, "run_command", &calls)) {
            assert_eq!(ran, expected, "{command:?}");
        }
    }
}

#[test]
fn a_rule_grants_no_more_than_it_names() {
    let other_project = "[[rule]]\nproject = \"/elsewhere\"\ncommand = \"ls\"\n";
    let scenario = scenario()
        .file(FILE, rule("command = \"git\"") + &rule("folder = \"/\"") + other_project)
        .file(".env", "");
    let calls = [
        json!({ "command": "git --version" }),
        json!({ "command": "git --version", "network": true }),
        json!({ "command": "git reset --hard" }),
        json!({ "command": "git --version", "paths": [".env"] }),
        json!({ "command": "ls" }),
    ];
    assert_eq!(allowed(&scenario, "run_command", &calls), [true, false, false, false, false]);
    assert_eq!(
        allowed(
            &scenario,
            "exec_command",
            &[json!({ "cmd": "git --version", "keep_alive": true })]
        ),
        [false]
    );
    let writes = ["a", ".git/config"].map(|path| json!({ "path": path, "content": "" }));
    assert_eq!(allowed(&scenario, "write_file", &writes), [true, false]);
}

#[test]
fn a_host_rule_covers_only_plain_fetches_from_that_host() {
    // With no PATH to find it on, curl itself never starts.
    let scenario = scenario().file(FILE, rule("command = \"curl\"\nhost = \"docs.invalid\""));
    let cases = [
        ("curl -fsSL https://docs.invalid/a", true),
        ("curl https://docs.invalid.other.invalid/", false),
        ("curl https://docs.invalid@other.invalid/", false),
        ("curl https://docs.invalid/ other.invalid", false),
        ("curl -T file https://docs.invalid/", false),
    ];
    let script = cases.iter().fold(Script::new(), |script, (command, _)| {
        script.calls("run_command", json!({ "command": command, "network": true }))
    });
    let results = scenario.exec(script.done()).env("PATH", "/nowhere").run().succeeded().results();
    assert_eq!(
        results.iter().map(|result| result.contains("not found")).collect::<Vec<_>>(),
        cases.map(|case| case.1)
    );
}

#[tokio::test]
async fn the_kernel_proposes_the_narrowest_rule() {
    let scenario = scenario().file("../outside/f", "");
    let command = |command: &str| ("run_command", json!({ "command": command, "network": true }));
    let cases = [
        (command("cargo test --all"), "`cargo test …` with the network".to_owned()),
        (command("npm run build -- x"), "`npm run build …` with the network".into()),
        (command("python3 -c 'print(1)'"), "`python3 -c 'print(1)'` with the network".into()),
        (command("curl -s https://docs.invalid/x"), "`curl` of URLs on docs.invalid".into()),
        (command("cargo test $(x)"), String::new()),
        (command("git reset --hard"), String::new()),
        (
            ("write_file", json!({ "path": "src/a", "content": "" })),
            format!("writing in {}", scenario.path("src").display()),
        ),
    ];
    let script = cases
        .iter()
        .fold(Script::new(), |script, ((tool, call), _)| script.calls(tool, call.clone()));
    let mut clat = scenario.mount_with(script.done(), |setup| setup.client.use_mode = false);
    clat.start("Go").await;
    for (_, expected) in cases {
        let request = clat.approval().await;
        assert_eq!(request.rules.iter().map(ToString::to_string).collect::<String>(), expected);
        clat.answer(&request.id, Answer::Deny { feedback: None }, "test").await.unwrap();
    }
    clat.completion().await;
}

#[test]
fn answering_always_journals_who_approved_and_then_keeps_the_rule() {
    let theirs = "# My rules\r\nnote = \"kept\"\r\n\r\n[[rule]] # first\r\nproject = \"*\"\r\ncommand = \"ls\"";
    let scenario =
        scenario().file("../dotfiles/rules.toml", theirs).link(FILE, "../dotfiles/rules.toml");
    let terminal = Terminal::open();
    let running = scenario
        .exec(Script::new().runs("git version").runs("git version --build-options").done())
        .spawn_on(&terminal);
    terminal.wait_for("[y/a/N]");
    assert_contains(terminal.output(), "a: always allow `git version …` in this project");
    terminal.types("a\n");
    assert_contains(&running.wait().succeeded().results()[1], "[Exit code 0]");

    assert!(scenario.path(FILE).is_symlink() && scenario.read(FILE).starts_with(theirs));
    assert_contains(
        scenario.journal_types().join(" "),
        "approval/decided clat/rule clat/rule clat/shown tool/call",
    );
    let changes = scenario.journaled("clat/rule");
    assert_eq!(
        (&changes[0]["actor"], &changes[0]["status"]),
        (&json!("user, at the terminal"), &json!("requested"))
    );
    assert_eq!(
        scenario.journaled("tool/result")[1]["meta"]["clat"]["approved_by"],
        "user, by a standing rule"
    );

    assert_contains(
        rules_command(&scenario, &["list"]).succeeded().stdout,
        "   2  `git version …`",
    );
    rules_command(&scenario, &["remove", "2", "3"]).exited(1);
    rules_command(&scenario, &["remove", "2"]).succeeded();
    assert_eq!(scenario.read(FILE).trim_end(), theirs);
    let resumed = scenario
        .exec(Script::new().runs("git version").done())
        .args(["--continue"])
        .run()
        .succeeded();
    assert_contains(&resumed.results()[2], "Denied");
}

#[test]
fn removing_a_rule_keeps_the_comments_above_it() {
    let scenario = scenario().file(
        FILE,
        format!(
            "\u{feff}# About the file\n{}\n# Second\n{}",
            rule("command = \"a\""),
            rule("command = \"b\"")
        ),
    );
    rules_command(&scenario, &["remove", "1"]).succeeded();
    assert_contains(scenario.read(FILE), "# About the file\n\n# Second\n[[rule]]");
    let listed: Value =
        serde_json::from_str(&rules_command(&scenario, &["list", "--json"]).succeeded().stdout)
            .unwrap();
    assert_eq!(listed, json!([{ "project": "*", "command": "b", "number": 1 }]));
}

#[test]
fn deny_and_ask_rules_are_listed_without_a_number() {
    let restrictions =
        "[[ask]]\nproject = \"/p\"\ncommand = \"git push\"\n[[deny]]\nread = \"private/**\"\n";
    let scenario = scenario().file(FILE, format!("{restrictions}{}", rule("command = \"ls\"")));
    assert_eq!(
        rules_command(&scenario, &["list"]).succeeded().stdout,
        "Every project\n   1  `ls …`\ndeny  read = \"private/**\"\n/p\n ask  command = \"git push\"\n"
    );
    assert_eq!(
        rules_command(&scenario, &["list", "--json"]).json(),
        json!([
            { "project": "*", "command": "ls", "number": 1 },
            { "project": "*", "deny": { "read": "private/**" } },
            { "project": "/p", "ask": { "command": "git push" } },
        ])
    );
}

#[test]
fn a_malformed_file_grants_nothing_and_is_never_rewritten() {
    let mistakes = [
        ("[[rule\n".to_owned(), "line 4"),
        (rule("command = \"git\"\nexat = true"), "line 7: unknown field `exat`"),
        (rule("command = \"a; b\""), "rule 2: `command` must be"),
        ("[[rules]]\n".into(), "not [[rules]]"),
        (rule("command = \"curl\"\nhost = \"https://docs.invalid/\""), "name alone"),
        (rule(""), "rule 2: it needs exactly one"),
    ];
    assert!(runs(&scenario().file(FILE, rule("command = \"ls\"")), "ls"));
    for (mistake, expected) in mistakes {
        let text = rule("command = \"ls\"") + &mistake;
        let (scenario, terminal) = (scenario().file(FILE, &text), Terminal::open());
        assert_contains(rules_command(&scenario, &["list"]).exited(1).stderr, expected);

        let running = scenario.exec(Script::new().runs("ls").done()).spawn_on(&terminal);
        terminal.wait_for("[y/a/N]");
        assert_contains(terminal.output(), "No standing rule applies");
        terminal.types("a\n");
        let results = running.wait().succeeded().results();
        assert_contains(&results[0], "could not be saved");
        assert_lacks(&results[0], "Exit code");
        assert_eq!(scenario.read(FILE), text);
    }
}

#[test]
fn a_rule_is_added_to_a_list_that_is_written_inline() {
    let scenario = scenario();
    scenario.chat("Hello", "Hi.");
    scenario.write(FILE, "rule = [{ project = \"*\", command = \"true\" }]\n");
    scenario
        .write("../home/.claude/settings.json", r#"{"permissions": {"allow": ["Bash(echo:*)"]}}"#);
    scenario.command(&["import", "--yes"]).succeeded();
    assert!(runs(&scenario, "true") && runs(&scenario, "echo a"));
}
