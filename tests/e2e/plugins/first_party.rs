//! The plugins of `market/packages`. The hosts that they reach are played by a proxy on loopback.

use clat_protocol::Answer;
use clat_testkit::{
    Request, Scenario, Script, Server, Step, assert_contains, assert_lacks, authority_pem,
};
use serde_json::{Value, json};

use crate::scenario;

pub(crate) fn with(scenario: Scenario, id: &str, flags: &str) -> Scenario {
    scenario.install(&(scenario.component(&format!("market/packages/{id}")) + flags));
    scenario
}

/// What the model is told, and the request that the host got.
fn reach(scenario: &Scenario, tool: &str, arguments: Value, answer: Step) -> (String, Request) {
    let host = Server::start(Script::new().then(answer));
    scenario.write("../authority.pem", authority_pem());
    let clat = scenario.exec(Script::new().calls(tool, arguments).done()).args(["-y"]);
    let clat = clat
        .env("HTTPS_PROXY", format!("http://127.0.0.1:{}", host.port()))
        .env("SSL_CERT_FILE", scenario.path("../authority.pem"));
    (clat.run().succeeded().results().remove(0), host.requests().pop().unwrap())
}

#[test]
fn versions_reports_the_latest_stable_release_of_each_registry() {
    let scenario = with(scenario(), "versions", "");
    let look_up = |registry, name, answer| {
        reach(&scenario, "package_version", json!({ "registry": registry, "name": name }), answer)
    };
    let index = [("1.9.0", false), ("1.10.0", false), ("1.11.0", true), ("2.0.0-rc.1", false)]
        .map(|(version, yanked)| json!({ "vers": version, "yanked": yanked, "features": { "std": [] }, "rust_version": "1.68" }).to_string());
    let (text, request) = look_up("cargo", "Serde", Step::status(200, index.join("\n")));
    assert_eq!(
        (&*text, &*request.path),
        ("Serde 1.10.0\nRust: 1.68\nFeatures: std", "/se/rd/serde")
    );
    let (text, request) = look_up(
        "npm",
        "@a/b",
        Step::status(200, json!({ "version": "3.0.0", "deprecated": "Use c" })),
    );
    assert_eq!((&*text, &*request.path), ("@a/b 3.0.0\nDEPRECATED: Use c", "/@a/b/latest"));
    assert_contains(look_up("pypi", "nope", Step::status(404, "")).0, "has no package nope");
}

#[test]
fn web_search_asks_the_configured_engine() {
    let scenario = with(scenario(), "web-search", r#" --config-json {"braveKey":"the-brave-key"}"#);
    let found = json!({ "title": "Rust", "url": "https://r.invalid", "description": "By Brave", "content": "By SearXNG" });
    let search = |answer: Value| {
        reach(&scenario, "web_search", json!({ "query": "a&b" }), Step::status(200, answer))
    };
    let (text, request) = search(json!({ "web": { "results": [found] } }));
    assert_eq!(
        (&*text, &*request.headers["x-subscription-token"]),
        ("Rust\nhttps://r.invalid\nBy Brave", "the-brave-key")
    );
    assert_lacks(scenario.journal_text(), "the-brave-key");

    scenario
        .plugin(r#"configure web-search --config-json {"searxngUrl":"https://model.invalid/"}"#)
        .succeeded();
    let (text, request) = search(json!({ "results": [found] }));
    assert!(text.ends_with("By SearXNG") && request.path == "/search?q=a%26b&format=json");
}

#[tokio::test]
async fn a_plugins_key_is_not_drawn_in_a_question() {
    let scenario = with(scenario(), "web-search", r#" --config-json {"braveKey":"the-brave-key"}"#);
    let mut clat =
        scenario.mount(Script::new().calls("web_search", json!({ "query": "x" })).done());
    clat.start("Go").await;
    let request = clat.approval().await;
    assert_contains(format!("{:?}", request.preview), "x-subscription-token: (from its settings)");
    clat.answer(&request.id, Answer::Deny { feedback: None }, "test").await.unwrap();
    clat.completion().await;
}

#[test]
fn a_notebook_is_read_and_edited_by_cell_and_never_from_a_stale_reading() {
    let outputs = [
        json!({ "output_type": "display_data", "metadata": { "x": "NUMBERS" }, "data": { "image/png": "AAAA", "text/plain": ["<Figure>"] } }),
    ];
    let cell = json!({ "cell_type": "code", "execution_count": 1, "id": "a", "metadata": {}, "outputs": outputs, "source": ["x = 1\n", "plot(x)"] });
    let notebook = json!({ "cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 5 });
    let numbers = "[0.9452706955539223, 1e-05]";
    let notebook = format!("{notebook:#}").replace("\"NUMBERS\"", numbers);
    let scenario = with(scenario().file("n.ipynb", notebook), "notebook", "");
    let read = scenario.call("read_notebook", json!({ "path": "n.ipynb" }));
    assert!(read.ends_with("--- 1 code\nx = 1\nplot(x)\n=> <Figure> [image/png]"), "{read}");

    let revision = |text: &str| text.split("Revision: ").nth(1).unwrap()[..8].to_owned();
    let edit = |after: &str, action, cell, kind| {
        scenario.call("edit_notebook", json!({ "path": "n.ipynb", "revision": revision(after), "action": action, "cell": cell, "source": "é\nb", "kind": kind }))
    };
    let inserted = edit(&read, "insert", 1, "markdown");
    assert_contains(scenario.read("n.ipynb"), numbers);
    assert_contains(edit(&read, "delete", 1, "code"), "Read it again");
    edit(&inserted, "replace", 2, "code");
    let cells = scenario.json("n.ipynb")["cells"].take();
    assert_eq!(
        [&cells[0]["cell_type"], &cells[0]["outputs"], &cells[1]["outputs"]],
        [&json!("markdown"), &json!(null), &json!([])]
    );
    assert_contains(
        scenario.read("n.ipynb"),
        "\n      \"source\": [\n        \"é\\n\",\n        \"b\"\n",
    );
}
