//! Files that the user or another session has changed since.

use clat_protocol::{Response, RunEvent};
use clat_testkit::{Scenario, Script, assert_contains, assert_lacks, eventually};
use serde_json::json;

use super::{runs, says, tree, turn};
use crate::scenario;
use crate::workflows::slash;

/// The session has changed `clean` and `both`, and the user the same line of `both`.
fn in_conflict() -> Scenario {
    let scenario = scenario().file("clean", "one\n").file("both", "one\n");
    runs(&scenario, "sed -i s/one/two/ clean both");
    scenario.file("both", "two, and mine\n")
}

#[test]
fn a_later_change_to_other_lines_or_to_the_mode_is_kept_and_is_no_part_of_the_diff() {
    let scenario = scenario().file("f", "one\r\n\r\n\r\nend\r\n");
    runs(&scenario, "sed -i s/one/two/ f");
    scenario.sh("printf 'mine\\r\\n' >> f; chmod 700 f");
    let diff = says(&scenario, "/diff");
    assert_contains(&diff, "+two");
    assert_lacks(&diff, "+mine");
    assert_contains(says(&scenario, "/undo"), "Kept the later changes to f");
    assert_eq!(scenario.sh("stat -c %a f; cat f"), "700\none\r\n\r\n\r\nend\r\nmine\r\n");
    says(&scenario, "/redo");
    assert_eq!(scenario.read("f"), "two\r\n\r\n\r\nend\r\nmine\r\n");
}

#[test]
fn with_nobody_to_ask_no_part_is_done_until_the_command_says_which() {
    let scenario = in_conflict();
    let before = tree(&scenario);
    let refusal = slash(&scenario, "/undo").exited(1).stderr;
    assert_contains(&refusal, "both (somebody else has changed it since)");
    assert_contains(&refusal, "`/undo keep`");
    assert_eq!(tree(&scenario), before);

    assert_contains(says(&scenario, "/undo keep"), "Left both as it is");
    assert_eq!(scenario.sh("cat *"), "two, and mine\none\n");
    says(&scenario, "/redo");
    assert_eq!(tree(&scenario), before);

    assert_contains(says(&scenario, "/undo force"), "Saved what both held as both.mine.");
    assert_eq!(scenario.sh("cat both both.mine clean"), "one\ntwo, and mine\none\n");
    says(&scenario, "/redo");
    assert_eq!(tree(&scenario), before);
}

#[tokio::test]
async fn a_person_is_asked_and_may_cancel() {
    let scenario = in_conflict();
    let mut mounted = scenario.mount_with(Script::new(), |setup| {
        setup.client.can_fill_forms = true;
        setup.session = clat_protocol::SessionChoice::Latest;
    });
    for (answer, expected) in [(None, "two\n"), (Some("cancel"), "two\n"), (Some("keep"), "one\n")]
    {
        let session = mounted.session();
        let answered = async {
            let is_form = |event: &RunEvent| match event {
                RunEvent::FormRequested { form } => Some(form.id.clone()),
                _ => None,
            };
            let (id, values) = (mounted.until(is_form).await, answer.map(|it| vec![it.into()]));
            session.answer(&id, Response::Form(values), "user").await.unwrap();
        };
        let (outcome, ()) =
            tokio::join!(session.command(clat_protocol::Command::Line("/undo".into())), answered);
        outcome.unwrap();
        assert_eq!([scenario.read("clean"), scenario.read("both")], [expected, "two, and mine\n"]);
    }
}

#[test]
fn what_the_user_has_put_in_a_new_folder_or_in_place_of_an_old_one_stays() {
    let scenario = scenario().file("old/f", "one\n").file("../elsewhere/kept", "");
    runs(&scenario, "rm -r old; mkdir new; touch new/made");
    scenario.sh("echo mine > new/mine; ln -s ../elsewhere old");
    assert_contains(
        slash(&scenario, "/undo").exited(1).stderr,
        "old/f (something else is in the place",
    );
    says(&scenario, "/undo keep");
    assert_eq!(scenario.sh("ls new old/"), "new:\nmine\n\nold/:\nkept\n");
}

#[test]
fn what_another_session_does_during_a_command_is_not_that_commands() {
    let scenario = scenario().file("shared", "one\n\n\nend\n");
    let slow = "sed -i s/one/two/ shared; touch begun; until [ -e ../go ]; do sleep 0.05; done";
    let first = scenario.exec(Script::new().runs(slow).done()).args(["--yes", "--json"]).spawn();
    eventually("the command begins", || scenario.has("begun"));
    let edit = json!({ "path": "shared", "old_str": "end", "new_str": "other" });
    scenario.run(Script::new().calls("edit_file", edit).runs("touch others").done());
    scenario.write("../go", "");
    let first = first.wait().succeeded();
    assert_contains(&first.results()[0], "[Changed begun (new), shared.]");

    let id = first.events_of("run_started")[0]["session_id"].as_str().unwrap().to_owned();
    scenario.command(&["exec", "--session", &id, "--yes", "--command", "/undo"]).succeeded();
    assert_eq!(scenario.sh("ls; cat shared"), "others\nshared\none\n\n\nother\n");
}

#[test]
fn what_the_user_does_between_two_calls_is_not_the_sessions() {
    let scenario = scenario();
    let mine = scenario.path("mine");
    let script = Script::new().runs("touch first").responds(move |_| {
        std::fs::write(mine, "").unwrap();
        clat_testkit::Step::calls(&[("run_command", json!({ "command": "touch second" }))])
    });
    turn(&scenario, script);
    says(&scenario, "/undo");
    assert_eq!(scenario.sh("ls"), "mine\n");
}
