//! From an empty home to a working model.

use clat_testkit::{Script, Step, assert_contains, assert_lacks};
use serde_json::json;

use super::{ESC, Tui, snapshot};
use crate::scenario;

const KEY: &str = "sk-right-0123456789";

#[test]
fn declining_trust_leaves_nothing_behind() {
    let scenario = scenario();
    let tui = Tui::launch(scenario.clat(Script::new()), (80, 24));
    tui.dialog("Do you trust this folder?");
    snapshot!("trust", tui.screen());
    tui.types("N");
    tui.wait_for("› No");
    tui.types("\r");
    tui.clat.wait().exited(0);
    assert!(!scenario.has("../storage"));
}

#[test]
fn the_trust_question_gives_an_account_and_is_not_asked_again_after_an_abandoned_set_up() {
    let scenario = crate::setup::account::set_up();
    let launch = || Tui::launch(scenario.clat(Script::new()).with_no_route(), (80, 24));
    let tui = launch();
    tui.dialog("Do you trust this folder?");
    snapshot!("trust_with_account", tui.screen());
    tui.types("y");
    tui.wait_for("› Yes");
    tui.types("\r");
    tui.dialog("Where is your model?");
    tui.types(ESC);
    tui.clat.wait();
    launch().dialog("Where is your model?");
}

#[test]
fn keys_typed_ahead_of_the_start_do_not_grant_trust() {
    let scenario = scenario();
    let window = clat_testkit::Window::open(80, 24);
    window.types("y\r\r\r");
    let tui = Tui {
        clat: scenario.clat(Script::new()).with(|command| window.host(command)).spawn(),
        window,
    };
    tui.dialog("Do you trust this folder?");
    tui.types(ESC);
    tui.clat.wait().exited(0);
    assert!(!scenario.has("../storage"));
}

#[test]
fn a_key_is_masked_tried_on_the_spot_and_saved_only_once_it_works() {
    let scenario = scenario();
    let script = Script::new().titles("T").always(|request| match request.headers.get("authorization") {
        Some(key) if key.ends_with(KEY) && request.path.ends_with("/models") => {
            Step::status(200, json!({ "data": [{ "id": "coder-large", "max_model_len": 65536 }, { "id": "coder-small" }] }))
        }
        Some(key) if key.ends_with(KEY) => Step::text("First answer."),
        _ => Step::status(401, json!({ "error": { "message": "wrong key" } })),
    });
    let tui = Tui::launch(scenario.clat(script).with_no_route().args(["--trust"]), (80, 24));
    tui.dialog("Where is your model?");
    snapshot!("providers", tui.screen());
    tui.types("another\r");
    tui.dialog("Address");
    tui.types(&format!("{}\r", tui.clat.server.url()));
    tui.dialog("API key");
    tui.pastes("sk-wrong-0123456789\n");
    tui.wait_for("•••");
    snapshot!("server_and_key", tui.screen());
    tui.types("\r");
    tui.dialog("Which API");
    tui.types("\r");
    tui.dialog("wrong key");
    snapshot!("trial_failed", tui.screen());
    assert!(!scenario.has("../storage/credentials.json"));

    tui.types("\r");
    tui.dialog("Address");
    tui.types("\r");
    tui.dialog("API key");
    tui.types(&format!("{KEY}\r"));
    tui.dialog("Which API");
    tui.types("\r");
    tui.dialog("coder-small");
    snapshot!("models", tui.screen());
    tui.types("\r");
    tui.wait_for("coder-large · Project Write");
    tui.asks("Hello", "First answer.");

    let (window, _) = tui.quit();
    assert_lacks(window.terminal.output(), "0123456789");
    assert_contains(scenario.read("../storage/credentials.json"), KEY);
    assert_lacks(scenario.read("../storage/inputs.jsonl") + &scenario.journal_text(), KEY);
    assert_eq!(
        scenario.json("../storage/settings.json")["profiles"]["custom"]["context_tokens"],
        65536
    );
}

#[test]
fn another_path_on_the_same_server_keeps_the_key_and_the_headers() {
    let (scenario, server) = (scenario(), crate::models::server(json!([{ "id": "listed-one" }])));
    let flags = ["--model=m", "--header=X-Team: a", "--key-env=WORK_KEY"];
    crate::models::add(&scenario, "work", &server, &flags).env("WORK_KEY", KEY).run().succeeded();
    let tui =
        super::open_with(&scenario, Script::new(), (80, 24), |clat| clat.env("WORK_KEY", KEY));
    tui.enters("/model edit work");
    for (field, keys) in [("Address", "/more\r"), ("API key", "\r"), ("Which API", "\r")] {
        tui.dialog(field);
        tui.types(keys);
    }
    tui.dialog("listed-one");
    let request = server.requests().pop().unwrap();
    assert_contains(&request.path, "/more/models");
    assert_contains(&request.headers["authorization"], KEY);
    assert_eq!(request.headers["x-team"], "a");
}

#[test]
fn a_vendor_whose_key_is_in_the_environment_comes_first_and_asks_for_none() {
    let scenario = scenario();
    let clat = scenario.clat(Script::new()).with_no_route().args(["--trust"]);
    let tui = Tui::launch(clat.env("DEEPSEEK_API_KEY", KEY), (80, 24));
    tui.dialog("› DeepSeek");
    assert_contains(tui.screen(), "Uses your DEEPSEEK_API_KEY");
    tui.types("\r");
    tui.dialog("› deepseek-flash");
    tui.types(&super::ctrl('c'));
    tui.clat.wait().exited(130);
}
