//! A program that embeds CLAT through the public Rust API. Every later release has to
//! compile it as it is, so add to it and change nothing.

use std::sync::Arc;

use clat_app::{
    Archive, Bootstrap, ModelBook, PreferenceBook, RuleBook, RunOptions, Scope, SessionChoice,
    Setup, Trust,
};
use clat_protocol::{Answer, Mode, Profile, Role, RunEvent, RunOutcome};
use clat_testkit::{Script, Server};
use serde_json::json;

use crate::scenario;

#[tokio::test]
async fn a_program_of_the_first_release_runs_a_task() -> Result<(), clat_app::Error> {
    let script = Script::new().calls("write_file", json!({ "path": "f", "content": "new" }));
    let (scenario, server) = (scenario(), Server::start(script.says("Written.")));
    let (folder, root) = (scenario.path("."), scenario.path("../storage"));

    let models = ModelBook::open(&root)?;
    let (base_url, model) = (Some(server.url()), Some("scripted".into()));
    models.save("mine", &Profile { base_url, model, ..Profile::default() }, None)?;
    let route = Arc::new(models.route(Some("mine"), Profile::default())?);
    let setup = Setup::new("my program", clat_bundle::packages(), route);
    let project =
        Bootstrap::open(&folder, &root)?.mount(Trust::Granted, setup, SessionChoice::New)?;

    let (mut events, mut options) = (project.subscribe(), RunOptions::default());
    options.stays_open = false;
    project.set_mode(Mode::ReadOnly);
    project.start_run("Write f", options).await?;
    while let Some(event) = events.next().await {
        if let RunEvent::ApprovalRequested { request, .. } = &event {
            project.answer(&request.id, Answer::Allow, "the test")?;
        } else if let Some(outcome) = event.outcome() {
            assert_eq!(outcome, RunOutcome::Completed);
            break;
        }
    }
    let history = project.history(None, 10);
    let mut messages = history.events.iter().filter_map(|entry| entry.event.message());
    assert_eq!(messages.next_back(), Some((Role::Assistant, "Written.")));
    project.run_command("/rename Mine").await?;
    project.close().await?;

    assert_eq!(scenario.read("f"), "new");
    let sessions = Archive::open(&folder, &root)?.list(Scope::Project, None)?;
    assert_eq!(sessions[0].title.as_deref(), Some("Mine"));
    assert!(RuleBook::open(&root)?.list()?.is_empty());
    assert!(!PreferenceBook::open(&root)?.list()?.is_empty());
    Ok(())
}
