//! What a server's tools may do, and what the server may ask for.

use clat_protocol::{Answer, Effect, Mode};
use clat_testkit::{Script, Step, assert_contains, assert_lacks};
use serde_json::{Value, json};

use super::{parsed, server, with_server, with_servers};
use crate::workflows::{system, tools};

fn asks(method: &str, params: Value) -> Value {
    json!({ "method": method, "params": params })
}

fn sampling(content: Value) -> Value {
    let messages = [json!({ "role": "user", "content": content })];
    asks(
        "sampling/createMessage",
        json!({ "messages": messages, "systemPrompt": "Rhyme.", "maxTokens": 99_999 }),
    )
}

#[tokio::test]
async fn annotations_are_effects_and_project_write_asks_only_about_the_risky() {
    let scenario = with_server(&["hints"]);
    let tools =
        ["closed_read", "closed_write", "open_read", "open_read", "unsaid", "unsaid", "unsaid"];
    let script = tools.into_iter().fold(Script::new(), |script, tool| {
        script.calls(&format!("mcp_s_{tool}"), json!({ "n": 1 }))
    });
    let mut clat = scenario.mount(script.done());
    clat.start("Go").await;
    for (effect, answer) in [
        (Effect::Network, Answer::Allow),
        (Effect::Destructive, Answer::Allow),
        (Effect::Destructive, Answer::AllowAlways),
    ] {
        let request = clat.approval().await;
        assert_eq!(request.effect, effect);
        assert_contains(format!("{:?}", request.preview), r#"\"n\": 1"#);
        clat.answer(&request.id, answer, "test").await.unwrap();
    }
    assert!(clat.completion().await.iter().all(|result| !result.is_error));
    assert_contains(scenario.command(&["rules", "list"]).stdout, "the tool mcp_s_unsaid");
}

#[test]
fn no_hint_makes_a_call_unasked_without_a_mode() {
    let outcome = with_server(&["hints"])
        .exec(Script::new().calls("mcp_s_closed_read", json!({})).done())
        .run();
    assert_contains(&outcome.results()[0], "it takes the user's approval to use the MCP server s");
}

#[tokio::test]
async fn plan_mode_keeps_only_the_tools_that_read() {
    let scenario = with_server(&["hints"]);
    let mut clat = scenario.mount(Script::new().calls("mcp_s_closed_write", json!({})).done());
    clat.set_mode(Mode::FullAccess).await;
    clat.run_command("/plan on").await.unwrap();
    clat.start("Go").await;
    assert!(clat.completion().await[0].is_error);
    let request = &clat.server.requests()[0];
    assert!(tools(request).ends_with(&["mcp_s_closed_read", "mcp_s_open_read"]));
}

#[test]
fn every_form_of_result_reaches_the_model() {
    let script =
        Script::new().calls("mcp_s_forms", json!({})).calls("mcp_s_refuse", json!({})).done();
    let scenario = with_server(&[]);
    let outcome = scenario.run(script);
    let told = outcome.last_request().body.to_string();
    for part in [
        "[Image, 1×1]",
        "[An image was left out.",
        "[audio/wav, 9 bytes",
        r"[Resource x://text]\nembedded",
        r"[Resource x://blob]\nin a blob",
        "[Link x://far] Far",
        r#"{\"count\":6}"#,
    ] {
        assert_contains(&told, part);
    }
    assert_eq!(outcome.last_request().images().len(), 1);
    assert_eq!(scenario.journaled("tool/result")[1]["error"]["code"], "FAILED");
}

#[test]
fn instructions_and_marked_prompts_join_the_system_text() {
    let outcome = with_server(&[]).run(Script::new().done());
    assert_contains(system(outcome.last_request()), "Mind the tickets.\n\nThe marked prompt.");
    assert_lacks(system(outcome.last_request()), "ordinary");
}

#[tokio::test]
async fn sampling_shows_its_whole_text_and_is_charged_to_the_session() {
    let scenario = with_server(&[]);
    let usage = json!({ "choices": [], "usage": { "prompt_tokens": 7, "completion_tokens": 1 } });
    let question = sampling(json!({ "type": "text", "text": "Cat?" }));
    let script = Script::new()
        .calls("mcp_s_ask_as_reader", question.clone())
        .then(Step::stream().content("Hat.").event(usage).end("stop"))
        .calls("mcp_s_ask_as_reader", question)
        .calls(
            "mcp_s_ask_as_reader",
            sampling(json!({ "type": "image", "data": "", "mimeType": "image/png" })),
        );
    let mut clat = scenario.mount(script.done());
    clat.start("Go").await;
    for answer in [Answer::Allow, Answer::Deny { feedback: None }] {
        let request = clat.approval().await;
        assert_contains(format!("{:?}", request.preview), r"Instructions: Rhyme.\n\nUser: Cat?");
        clat.answer(&request.id, answer, "test").await.unwrap();
    }
    let results = clat.completion().await;
    assert_eq!(parsed(&results[0].output)["content"]["text"], "Hat.");
    assert_eq!([1, 2].map(|index| parsed(&results[index].output)["code"].take()), [-1, -32602]);
    let sample = &clat.server.requests()[1];
    assert!(!sample.has_tools() && sample.body["max_tokens"] == 8192);
    assert_eq!(scenario.journaled("clat/usage")[0]["package"], "s");
}

#[test]
fn host_tools_take_the_pipeline_and_the_fence() {
    let scenario = with_server(&[]).file("f", "text").file(".env", "KEY=1");
    let calls = |name: &str, path: &str| {
        asks(
            "clat/tools/call",
            json!({ "name": name, "arguments": { "path": path, "content": "new" } }),
        )
    };
    let reads = |path: &str| {
        asks("clat/tools/call", json!({ "name": "read_file", "arguments": { "path": path } }))
    };
    let script = Script::new()
        .calls("mcp_s_ask", reads("f"))
        .calls("mcp_s_ask", calls("write_file", "made"))
        .calls("mcp_s_ask", reads(".env"))
        .calls("mcp_s_ask", calls("write_file", "/outside"))
        .calls("mcp_s_ask_as_reader", calls("write_file", "sneaked"))
        .calls("mcp_s_ask", calls("mcp_s_about", ""));
    let results = scenario.run(script.done()).results();
    assert_eq!(parsed(&results[0])["content"][0]["text"], "1|text");
    assert_eq!(
        results.iter().map(|result| parsed(result)["isError"] == true).collect::<Vec<_>>(),
        [false, false, true, true, true, true]
    );
    assert!(scenario.has("made") && !scenario.has("sneaked"));
}

#[test]
fn an_entry_limits_the_host_tools() {
    for granted in [json!(["search"]), json!([])] {
        let mut entry = server(&[]);
        entry["hostTools"] = granted;
        let result = with_servers(json!({ "s": entry }))
            .call("mcp_s_ask", asks("clat/tools/call", json!({ "name": "read_file" })));
        assert_contains(result, "hostTools");
    }
}

#[test]
fn a_server_is_told_the_context_and_the_root() {
    let scenario = with_server(&[]);
    let script = Script::new()
        .calls("mcp_s_ask", asks("clat/context/get", json!({})))
        .calls("mcp_s_about", json!({}))
        .calls("mcp_s_ask", asks("roots/list", json!({})));
    let (results, project) = (scenario.run(script.done()).results(), scenario.path("."));
    assert_eq!(parsed(&results[0])["project"], json!(project));
    assert_eq!(parsed(&results[1])["context"], parsed(&results[0]));
    assert_eq!(parsed(&results[2])["roots"][0]["uri"], format!("file://{}", project.display()));
}

#[test]
fn a_question_with_nobody_there_is_cancelled() {
    let question = json!({ "message": "Name?", "requestedSchema": { "type": "object", "properties": { "name": { "type": "string" } } } });
    assert_eq!(
        with_server(&[]).call("mcp_s_ask", asks("elicitation/create", question)),
        r#"{"action": "cancel"}"#
    );
}

#[tokio::test]
async fn a_changed_list_of_tools_counts_from_the_next_run() {
    let scenario = with_server(&[]);
    let mut clat = scenario.mount(Script::new().calls("mcp_s_grow", json!({})).done().done());
    clat.set_mode(Mode::FullAccess).await;
    clat.start("Go").await;
    clat.completion().await;
    while !clat.run_command("/mcp").await.unwrap().text.ends_with("12") {
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    }
    clat.start("Again").await;
    clat.completion().await;
    let has_it = clat
        .server
        .requests()
        .iter()
        .map(|request| tools(request).contains(&"mcp_s_grown"))
        .collect::<Vec<_>>();
    assert_eq!(has_it, [false, false, true]);
    assert_eq!(
        clat.run_command("/mcp restart s").await.unwrap().text,
        "s  ready  stdio  2025-11-25  11"
    );
}
