//! Commands, jobs, hooks and MCP tools.

use clat_protocol::{ChangedFile, View};
use clat_testkit::{Machine, Scenario, Script, assert_contains, assert_lacks, eventually};
use serde_json::json;

use super::{runs, says, tree, turn};
use crate::scenario;

const EVERY_KIND: &str = "rm notes.md; echo x > a.txt; chmod 755 run; mv src lib; ln -sfn a.txt link; \
    rm kind; mkdir -p kind/deep; echo new > kind/deep/new; rmdir empty; printf '\\0' > \"$(printf 'odd\\377\\n.')\"";

fn furnished(scenario: Scenario) -> Scenario {
    let names = ["notes.md", "a.txt", "run", "src/one", "src/in/two", "kind"];
    let scenario = names.iter().fold(scenario, |it, name| it.file(name, format!("{name}\n")));
    scenario.sh("mkdir -m 700 empty; chmod 600 notes.md");
    scenario.link("link", "run")
}

#[test]
fn all_that_a_command_does_is_undone_and_redone_in_every_tier_with_git_or_without() {
    let cases = [
        (furnished(scenario()).committed(), "workspace-write"),
        (furnished(scenario()), "workspace-write"),
        (furnished(scenario()).committed().as_ordinary_user(), "danger-full-access"),
        (furnished(scenario()).on(Machine::WithoutNamespaces).committed(), "workspace-write"),
        (furnished(scenario()).on(Machine::WithoutSandbox), "workspace-write"),
    ];
    for (scenario, mode) in cases {
        scenario.write("notes.md", "uncommitted\n");
        let (before, git) = (tree(&scenario), scenario.snapshot(".git"));
        let clat = scenario.exec(Script::new().runs(EVERY_KIND).done());
        let result = clat.args(["--yes", "--mode", mode]).run().succeeded().results().remove(0);
        assert_contains(result, "[Changed a.txt, empty/ (deleted), kind, kind/deep/new (new), ");
        let after = tree(&scenario);

        let diff = says(&scenario, "/diff");
        for part in
            ["-uncommitted", "-a.txt\n+x", "run (mode 644 → 755)", "(renamed from src/in/two)"]
        {
            assert_contains(&diff, part);
        }
        says(&scenario, "/undo");
        assert_eq!(tree(&scenario), before);
        assert_contains(says(&scenario, "/diff"), "This session has no changes.");
        says(&scenario, "/redo");
        assert_eq!(tree(&scenario), after);
        says(&scenario, "/undo");
        assert_eq!((tree(&scenario), scenario.snapshot(".git")), (before, git));
    }
}

#[tokio::test]
async fn a_commands_card_has_its_diffs_and_the_list_of_files_is_the_net_change() {
    let scenario = scenario().file("a", "one\n").file("b", "one\n").file("c", "one\n");
    let script = Script::new()
        .runs("sed -i s/one/two/ a b; touch new passing")
        .runs("echo one > b; rm c passing");
    let mut mounted = scenario.mount(script.done());
    mounted.start("Go").await;
    let results = mounted.completion().await;
    let diff = View::Diff {
        title: "a".into(),
        hunks: "@@ -1 +1 @@\n-one\n+two\n".into(),
        path: Some("a".into()),
    };
    assert_eq!((&results[0].views[1], results[0].views.len()), (&diff, 5));

    let file = |path: &str, is_new, is_deleted| ChangedFile {
        path: path.into(),
        is_new,
        is_deleted,
        turn: 1,
    };
    let expected = [file("a", false, false), file("c", false, true), file("new", true, false)];
    assert_eq!(mounted.session().changed_files().await.unwrap(), expected);
    mounted.run_command("/undo").await.unwrap();
    assert_eq!(mounted.session().changed_files().await.unwrap(), []);
    mounted.run_command("/redo").await.unwrap();
    assert_eq!(mounted.session().changed_files().await.unwrap(), expected);
}

#[test]
fn a_turn_of_edits_and_commands_goes_back_as_a_whole_and_the_model_hears_of_it() {
    let scenario = scenario().file("a", "old old\n").file("b", "old\n").committed();
    let edit = json!({ "path": "a", "old_str": "old old", "new_str": "new old" });
    let write = json!({ "path": "made/by/tool", "content": "old" });
    let before = tree(&scenario);
    turn(
        &scenario,
        Script::new()
            .calls("edit_file", edit)
            .calls("write_file", write)
            .runs("sed -i s/old/new/ a b made/by/tool"),
    );
    runs(&scenario, "mv a c");
    runs(&scenario, "mv b x; mv x b; git status");
    turn(&scenario, Script::new().runs("mv b x").runs("mv x b"));
    assert_contains(says(&scenario, "/undo"), "Turn 2: Changed back a, c.");
    assert_contains(says(&scenario, "/undo"), "Turn 1: Changed back a, b, made/by/tool.");
    assert_eq!(tree(&scenario), before);
    let told = turn(&scenario, Script::new()).requests[0].texts("user").join("\n");
    assert_contains(told, "changes of yours to a, b, c, made/by/tool. Read");
    assert_contains(scenario.journal_text(), "Turn 1: Changed back");
}

#[test]
fn what_a_job_does_between_calls_belongs_to_its_turn() {
    let scenario = scenario().file("f", "one\n");
    let job =
        json!({ "cmd": "read go; echo two > f; touch done; sleep 600", "yield_time_ms": 250 });
    let typed = json!({ "session_id": 1, "chars": "go\n", "yield_time_ms": 250 });
    let edit = json!({ "path": "f", "old_str": "two", "new_str": "three" });
    let done = scenario.path("done");
    let script =
        Script::new().calls("exec_command", job).calls("write_stdin", typed).responds(move |_| {
            eventually("the job has written", || done.exists());
            clat_testkit::Step::calls(&[("edit_file", edit)])
        });
    turn(&scenario, script);
    assert_eq!(scenario.read("f"), "three\n");
    assert_contains(says(&scenario, "/undo"), "Changed back done, f.");
    assert_eq!(scenario.read("f"), "one\n");
}

#[tokio::test]
async fn what_changes_beside_a_lasting_job_may_be_the_users_and_is_asked_about() {
    let scenario = scenario().file("mine", "one\n");
    let job = json!({ "cmd": "touch made; sleep 600", "yield_time_ms": 250, "keep_alive": true });
    let script = Script::new().calls("exec_command", job).done().runs("touch later").done();
    let mut mounted = scenario.mount_with(script, |setup| setup.client.assume_yes = true);
    mounted.start("Go").await;
    mounted.completion().await;
    eventually("the job has begun", || scenario.has("made"));
    scenario.write("mine", "two\n");
    mounted.start("More").await;
    mounted.completion().await;

    assert_contains(
        mounted.run_command("/undo").await.unwrap().text,
        "Turn 2: Changed back later.",
    );
    let refusal = mounted.run_command("/undo").await.unwrap_err().message;
    assert_contains(refusal, "mine (it changed while no command");
    mounted.run_command("/undo keep").await.unwrap();
    assert_eq!(scenario.read("mine"), "two\n");
    mounted.close().await.unwrap();
}

#[test]
fn what_hooks_do_is_undone_with_the_turn() {
    let hooks = json!({
        "after_tool": [{ "files": ["f"], "command": "echo formatted >> f; touch beside" }],
        "turn_end": [{ "command": "touch stamp" }],
    });
    let scenario = scenario().file("f", "one\n");
    scenario.chat("Hello", "Hi.");
    scenario.write("../storage/hooks.json", hooks.to_string());
    let before = tree(&scenario);
    turn(
        &scenario,
        Script::new()
            .calls("edit_file", json!({ "path": "f", "old_str": "one", "new_str": "two" })),
    );
    assert_eq!(scenario.read("f"), "two\nformatted\n");
    assert_contains(says(&scenario, "/undo"), "Changed back beside, f, stamp.");
    assert_eq!(tree(&scenario), before);
}

#[test]
fn what_an_mcp_tool_does_is_shown_and_undone() {
    let scenario = crate::mcp::with_server(&[]).file("f", "one\n");
    let probe = json!({ "read": [], "write": [scenario.path("f")], "port": 0 });
    assert_contains(scenario.call("mcp_s_probe", probe), "[Changed f.]");
    says(&scenario, "/undo");
    assert_eq!(scenario.read("f"), "one\n");
}

#[test]
fn a_rewind_is_redone_in_the_copy_that_it_goes_on_in() {
    for turn in [1, 2] {
        let scenario = scenario().file("f", "0\n");
        for number in 1..=3 {
            runs(&scenario, &format!("echo {number} >> f"));
        }
        let earlier = if turn == 1 { "0\n" } else { "0\n1\n" };
        says(&scenario, &format!("/rewind {turn}"));
        assert_eq!(scenario.read("f"), earlier);
        assert_contains(says(&scenario, "/redo"), "Changed again f.");
        assert_eq!(scenario.read("f"), "0\n1\n2\n3\n");
        assert_contains(says(&scenario, "/diff"), "+3");
        says(&scenario, "/undo");
        assert_eq!(scenario.read("f"), earlier);
        assert_lacks(says(&scenario, "/diff"), "+3");
    }
}
