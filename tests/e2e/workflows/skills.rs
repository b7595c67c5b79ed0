//! Skills, and commands in Markdown files.

use clat_testkit::{Script, assert_contains, assert_lacks};
use serde_json::json;

use super::{begun, from_windows, go_on, says, system, told};
use crate::scenario;
use crate::with_rule;

fn skill(name: &str, body: &str) -> String {
    format!("---\nname: {name}\ndescription: About {body}\n---\n{body}\n")
}

#[test]
fn the_model_sees_a_list_and_loads_from_the_nearest_layer() {
    let scenario = begun(scenario())
        .file("../home/.agents/skills/one/SKILL.md", skill("one", "Far"))
        .file("../storage/skills/one/SKILL.md", skill("one", "Own"))
        .file("../home/.claude/skills/two/SKILL.md", skill("two", "Far"))
        .file(".claude/skills/two/SKILL.md", skill("two", "Near"))
        .file(".agents/skills/review/SKILL.md", skill("code-review", "Ours"));
    let names = ["one", "two", "code-review", "grill-me", "nope"];
    let outcome = scenario.run(
        names
            .iter()
            .fold(Script::new(), |script, name| script.calls("skill", json!({ "name": name })))
            .done(),
    );
    for line in [
        "- one: About Own",
        "- two: About Near",
        "- bug-diagnosis: ",
        "- change-verification: ",
        "- docs-sync: ",
    ] {
        assert_contains(system(&outcome.requests[0]), line);
    }
    for (result, start) in outcome.results().iter().zip([
        "Own\n",
        "Near\n",
        "Ours\n",
        "The user wants",
        "There is no skill",
    ]) {
        assert!(result.starts_with(start), "{result}");
    }
}

#[test]
fn headers_as_people_write_them_load_and_a_broken_one_gets_one_warning() {
    let scenario = scenario()
        .file(".clat/skills/deploy/SKILL.md", from_windows("---\nname: deploy\ndescription: Deploy: staging first\n---\nShip.\n"))
        .file(".clat/skills/folded/SKILL.md", "\n---\n# A comment\ndescription: >-\n  Two\n  lines\nallowed-tools:\n  - Read\nmetadata:\n  name: wrong\n---\nBody")
        .file("../home/elsewhere/SKILL.md", "---\nname: 'Linked Skill'\ndescription: \"Say \\\"hi\\\"\"\n---\nBody")
        .file(".clat/skills/manual/SKILL.md", "---\ndescription: Mine\ndisable-model-invocation: true\n---\nBody")
        .file(".clat/skills/README.md", "Not a skill")
        .file(".clat/skills/broken/SKILL.md", "---\nname: broken\n");
    let target = scenario.path("../home/elsewhere");
    let scenario =
        with_rule(scenario.link(".clat/skills/linked", target), "read = \"~/elsewhere\"");
    let outcome = scenario.run(Script::new().calls("skill", json!({ "name": "deploy" })).done());
    let list = system(&outcome.requests[0]);
    for line in [
        "- deploy: Deploy: staging first\n",
        "- folded: Two lines\n",
        "- linked-skill: Say \"hi\"\n",
    ] {
        assert_contains(list, line);
    }
    assert_lacks(list, "manual");
    assert!(outcome.results()[0].starts_with("Ship.\n\n["));
    assert_eq!(outcome.stderr.matches("left out").count(), 1);
    assert_contains(&outcome.stderr, ".clat/skills/broken/SKILL.md has no second ---");
}

#[test]
fn a_resource_is_in_its_skills_folder_and_a_skill_cannot_change_under_a_run() {
    let scenario = scenario()
        .file(".agents/skills/s/SKILL.md", skill("s", "See references/a.md"))
        .file(".agents/skills/s/references/a.md", "Named")
        .file(".agents/skills/b.md", "Outside");
    let resource = |path| json!({ "name": "s", "resource": path });
    let script = Script::new()
        .calls("skill", resource("references/a.md"))
        .calls("skill", resource("../b.md"))
        .runs("echo More >>.agents/skills/s/SKILL.md")
        .calls("skill", json!({ "name": "s" }));
    let results = scenario.run(script.done()).results();
    assert_eq!(results[0], "Named");
    assert_contains(&results[1], "a file in the skill's folder");
    assert_contains(&results[3], "has changed during this run");
}

#[tokio::test]
async fn a_picked_skill_holds_from_the_next_run_on() {
    let scenario = scenario();
    let mut clat = scenario.mount(Script::new().done().done());
    assert_contains(clat.run_command("/skill grill").await.unwrap_err().to_string(), "grill-me");
    clat.run_command("/skills grill-me").await.unwrap();
    clat.run_command("/context").await.unwrap();
    for _ in 0..2 {
        clat.start("Go").await;
        clat.completion().await;
    }
    let requests = clat.server.requests();
    assert_contains(told(&requests[0]), "tested, not praised");
    assert_lacks(told(&requests[1]), "no longer applies");
}

#[test]
fn a_markdown_file_is_a_command_with_arguments_and_cannot_take_a_name_that_is_in_use() {
    let scenario = begun(scenario())
        .file(".claude/commands/fix.md", from_windows("---\ndescription: Fix it\nmodel: any\n---\nFix $1 in $2 for $10. All: $ARGUMENTS\n"))
        .file("../storage/commands/git/sync.md", "Sync.")
        .file(".clat/commands/undo.md", "Hijacked.");
    for (line, prompt) in [
        ("/fix \"the $2\" a.rs", "Fix the $2 in a.rs for $10. All: \"the $2\" a.rs"),
        ("/fix don't it's", "Fix don't in it's for $10. All: don't it's"),
        ("/git:sync don't push", "Sync.\n\ndon't push"),
        ("/code-review", "Use the code-review skill."),
    ] {
        let outcome =
            go_on(&scenario, Script::new().done()).args(["--command", line]).run().succeeded();
        assert_eq!(outcome.last_request().texts("user").pop(), Some(prompt));
    }
    assert_contains(says(&scenario, "/undo"), "no change to undo");
}
