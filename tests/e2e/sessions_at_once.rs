//! Several sessions in one process or one project, and what must outlast a switch or a crash.

use std::time::Duration;

use clat_protocol::{
    Answer, Command, Delivery, HistoryEvent, Mode, Response, RunEvent, SessionChoice,
    SessionHandle, WorkspaceHandle,
};
use clat_runtime::{Trust, WorkspaceSetup};
use clat_testkit::{Cue, Mounted, Scenario, Script, Server, Step, assert_contains, eventually};
use serde_json::{Value, json};

use crate::scenario;

fn with_forms(scenario: &Scenario, script: Script) -> Mounted {
    scenario.mount_with(script, |setup| setup.client.can_fill_forms = true)
}

async fn approve_plan(clat: &mut Mounted) {
    let form = clat.until(|event| match event {
        RunEvent::FormRequested { form } => Some(form.clone()),
        _ => None,
    });
    let form = form.await;
    let clat_protocol::FieldKind::Choice { choices, .. } = &form.fields[0].kind else {
        panic!("{form:?}")
    };
    let yes = Response::Form(Some(vec![choices[0].value.clone()]));
    clat.session().answer(&form.id, yes, "test").await.unwrap();
}

#[tokio::test]
async fn one_runtime_runs_sessions_of_several_workspaces_at_once() {
    let (scenario, cue) = (scenario().file("../other/x", ""), Cue::default());
    let write = Step::calls(&[("write_file", json!({ "path": "made", "content": "hi" }))]);
    let first =
        Server::start(Script::new().then(Step::stream().until(&cue).content("Late").end("stop")));
    let second = Server::start(Script::new().then(write).done());
    let runtime = scenario.runtime(&scenario.setup(&first));
    let mut opened = Vec::new();
    for (folder, model) in [(".", &first), ("../other", &second)] {
        let setup = WorkspaceSetup::new(Trust::Granted, model.model(Default::default()));
        let (workspace, session) =
            runtime.open(&scenario.path(folder), setup, &SessionChoice::New).unwrap();
        let (_, events) = session.attach(0).await.unwrap();
        session.submit("m", "Go".into(), Delivery::Start).await.unwrap();
        opened.push((workspace, events));
    }
    for (workspace, mut events) in opened.into_iter().rev() {
        while events.next().await.unwrap().outcome().is_none() {}
        workspace.close().await.unwrap();
        cue.give();
    }
    assert_eq!((scenario.has("made"), scenario.has("../other/made")), (false, true));
}

#[tokio::test]
async fn a_run_goes_on_after_a_switch_and_its_approval_waits_for_the_return() {
    let scenario = scenario();
    let script = Script::new().calls("write_file", json!({ "path": "a", "content": "hi" }));
    let mut clat = scenario.mount(script.says("Elsewhere.").done());
    clat.set_mode(Mode::ReadOnly).await;
    clat.start("Write").await;
    let (request, first) = (clat.approval().await, clat.session_id());

    assert_contains(clat.run_command("/new").await.unwrap().text, "goes on");
    clat.start("Other").await;
    clat.completion().await;
    clat.run_command(&format!("/resume {first}")).await.unwrap();
    assert_eq!(clat.pending_approvals().await, std::slice::from_ref(&request));
    clat.answer(&request.id, Answer::Allow, "test").await.unwrap();
    clat.completion().await;
    assert_eq!(scenario.read("a"), "hi");
}

#[tokio::test]
async fn a_message_behind_one_that_cannot_be_admitted_is_not_lost() {
    let scenario = scenario();
    let clat = scenario.mount(Script::new().done());
    // No journal can be made there.
    scenario.write("../storage/sessions", "");
    let session = clat.session();
    let send = |id| session.submit(id, id.into(), Delivery::Any);
    let (first, second) = tokio::join!(send("One"), send("Two"));
    assert!(first.is_err() && second.is_err(), "{first:?} {second:?}");
    let (snapshot, _) = session.attach(0).await.unwrap();
    assert!(snapshot.queue.is_empty() && snapshot.activity.is_idle());

    std::fs::remove_file(scenario.path("../storage/sessions")).unwrap();
    let mut clat = clat;
    send("Two").await.unwrap();
    clat.completion().await;
    assert_eq!(clat.server.requests()[0].texts("user"), ["Two"]);
}

#[tokio::test]
async fn an_approved_plan_starts_the_work_although_the_user_has_typed_meanwhile() {
    let scenario = scenario();
    let script = Script::new()
        .calls("exit_plan_mode", json!({ "plan": "1. Write a." }))
        .calls("write_file", json!({ "path": "a", "content": "hi" }));
    let mut clat = with_forms(&scenario, script.done());
    clat.run_command("/plan on").await.unwrap();
    clat.start("Plan it").await;
    clat.steer("And be quick").await.unwrap();
    approve_plan(&mut clat).await;
    clat.completion().await;
    assert_eq!(scenario.read("a"), "hi");
}

#[tokio::test]
async fn a_replay_has_the_plan_the_saved_rule_and_the_undo_that_were_shown_live() {
    let scenario = scenario();
    let script = Script::new()
        .calls("exit_plan_mode", json!({ "plan": "1. Write a." }))
        .calls("write_file", json!({ "path": "a", "content": "hi" }))
        .calls("run_command", json!({ "command": "git --version", "network": true }));
    let mut clat = with_forms(&scenario, script.done().done());
    clat.run_command("/plan on").await.unwrap();
    clat.start("Plan it").await;
    approve_plan(&mut clat).await;
    let request = clat.approval().await;
    clat.answer(&request.id, Answer::AllowAlways, "test").await.unwrap();
    clat.completion().await;
    clat.run_command("/undo").await.unwrap();
    clat.start("Again").await;
    clat.completion().await;
    clat.close().await.unwrap();

    let shown = |event: Value| {
        let kinds = ["notice", "remark", "view_shown", "command_finished"];
        kinds.iter().any(|kind| event["type"] == *kind).then_some(event)
    };
    let from_prompt = clat.seen.iter().skip_while(|it| !matches!(it, RunEvent::RunStarted { .. }));
    let live: Vec<_> = from_prompt.filter_map(|event| shown(json!(event))).collect();
    let resumed = scenario.mount_with(Script::new(), |setup| setup.session = SessionChoice::Latest);
    let history = resumed.session().history(None, 50).await.unwrap().events;
    let replayed: Vec<_> = history.iter().filter_map(|it| shown(json!(it.event))).collect();
    assert_eq!(replayed, live);
    for part in ["1. Write a.", "git --version", "/undo"] {
        assert_contains(json!(replayed).to_string(), part);
    }
    assert!(history.iter().any(|it| matches!(it.event, HistoryEvent::CommandFinished { .. })));
}

#[tokio::test]
async fn a_person_continues_their_own_session_and_a_script_the_latest() {
    let scenario = scenario();
    let person = |choice| {
        scenario.mount_with(Script::new().done().titles("Mine"), |setup| {
            setup.client.is_interactive = true;
            setup.session = choice;
        })
    };
    let mut clat = person(SessionChoice::New);
    clat.start("Mine").await;
    clat.completion().await;
    clat.close().await.unwrap();
    tokio::time::sleep(Duration::from_millis(5)).await;
    let scripts = scenario.chat("From a script", "Done.");

    let script = scenario.mount_with(Script::new(), |setup| setup.session = SessionChoice::Latest);
    assert_eq!(script.session_id(), scripts);
    assert_eq!(person(SessionChoice::Latest).session_id(), clat.session_id());
}

#[tokio::test]
async fn a_change_that_another_session_was_allowed_stays_when_a_job_ends() {
    let scenario = scenario();
    let job = json!({ "cmd": "read go; mkdir .husky; echo x > .husky/own", "keep_alive": true, "yield_time_ms": 250 });
    let finish = json!({ "session_id": 1, "chars": "\n", "yield_time_ms": 30_000 });
    let mut first = scenario
        .mount(Script::new().calls("exec_command", job).done().calls("write_stdin", finish).done());
    first.start("Serve").await;
    let request = first.approval().await;
    first.answer(&request.id, Answer::Allow, "test").await.unwrap();
    first.completion().await;

    let hooks = json!({ "path": ".clat/hooks.json", "content": "{}" });
    let mut second = scenario.mount(Script::new().calls("write_file", hooks).done());
    second.start("Add hooks").await;
    let request = second.approval().await;
    second.answer(&request.id, Answer::Allow, "test").await.unwrap();
    second.completion().await;

    first.start("Finish").await;
    assert_contains(&first.completion().await[1].output, ".husky");
    eventually("the job's own change is taken back", || !scenario.has(".husky/own"));
    assert_eq!(scenario.read(".clat/hooks.json"), "{}");
}

#[tokio::test]
async fn a_model_that_is_changed_in_one_session_is_that_of_the_next_run_in_any() {
    let scenario = scenario();
    let clat = scenario.mount(Script::new());
    let other = clat.client.workspace().open(SessionChoice::New).await.unwrap();
    crate::models::add(&scenario, "mine", &clat.server, &["--model=m", "--context-tokens=8192"])
        .run()
        .succeeded();
    clat.session().command(Command::UseProfile("mine".into())).await.unwrap();
    assert_eq!(other.status().await.unwrap().model.profile.as_deref(), Some("mine"));
}

#[tokio::test]
async fn a_session_that_only_runs_beside_the_users_is_not_the_one_to_continue() {
    let scenario = scenario();
    let script = Script::new().done().then(Step::stream().hang()).titles("Mine");
    let mut clat = scenario.mount_with(script, |setup| setup.client.is_interactive = true);
    clat.start("Mine").await;
    clat.completion().await;
    let beside = clat.client.workspace().open(SessionChoice::New).await.unwrap();
    beside.submit("m", "Beside".into(), Delivery::Start).await.unwrap();
    assert_contains(clat.run_command("/resume").await.unwrap().text, "running");
    clat.close().await.unwrap();

    let again = scenario.mount_with(Script::new(), |setup| {
        setup.client.is_interactive = true;
        setup.session = SessionChoice::Latest;
    });
    assert_eq!(again.session_id(), clat.session_id());
}

#[tokio::test]
async fn a_secret_is_masked_in_the_saved_queue_and_in_the_failure_that_returns_it() {
    let (secret, cue) = ("tok-8f3a9c2e71b4d6", Cue::default());
    let scenario = scenario().file(".env", format!("DB_TOKEN={secret}\n"));
    let echo = json!({ "error": { "code": 400, "message": format!("Bad: {secret}") } });
    let mut clat = scenario.mount(Script::new().then(Step::stream().until(&cue).event(echo)));
    clat.start("Go").await;
    clat.steer(&format!("Use {secret}")).await.unwrap();
    cue.give();

    let RunEvent::RunFailed { message, unsent, .. } = clat.end().await else { panic!() };
    assert_contains(message, "Bad: [masked: DB_TOKEN]");
    assert_eq!(unsent, [format!("Use {secret}")]);
    let file = scenario.journal_files()[0].with_file_name("clat-queue.json");
    assert_contains(std::fs::read_to_string(file).unwrap(), "Use [masked: DB_TOKEN]");
}
