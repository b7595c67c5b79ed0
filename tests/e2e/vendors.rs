//! What each vendor has to be sent, and what its reports cost.

use clat_profiles::{Model, Route, Source};
use clat_protocol::Profile;
use clat_testkit::{
    Request, Said, Scenario, Script, Server, Step, assert_contains, assert_lacks, chunk, finish,
};
use serde_json::{Value, json};

use crate::models::{add, ask, clat, server};
use crate::scenario;

fn with_profile(preset: &str, flags: &[&str], server: &Server) -> Scenario {
    let scenario = scenario();
    add(&scenario, preset, server, flags).args(["--key"]).run_with_input("some-key").succeeded();
    scenario
}

fn first_request(preset: &str, flags: &[&str]) -> Request {
    let server = server(json!([]));
    ask(&with_profile(preset, flags, &server), &[]);
    server.requests().pop().unwrap()
}

fn refusal(error: Value) -> Step {
    Step::status(400, json!({ "error": error }))
}

#[test]
fn each_vendor_gets_the_fields_that_it_needs() {
    let binding = json!({ "prefix_mismatch_behavior": "drop_block" });
    let mark = json!({ "type": "ephemeral" });
    for (preset, model, pointer, expected) in [
        ("anthropic", "claude-opus-5-5", "/thinking/block_binding", binding),
        ("anthropic", "claude-sonnet-4-6", "/thinking/block_binding", Value::Null),
        ("anthropic", "claude-opus-5-5", "/tools/0/eager_input_streaming", true.into()),
        ("glm", "glm-5.3", "/tool_stream", true.into()),
        ("qwen", "qwen3.7-max", "/enable_thinking", true.into()),
        (
            "openrouter",
            "~anthropic/claude-opus-latest",
            "/messages/0/content/0/cache_control",
            mark.clone(),
        ),
        ("openrouter", "qwen/qwen3-max", "/messages/0/content/0/cache_control", mark),
        ("openrouter", "openai/gpt-5", "/messages/0/content/0/cache_control", Value::Null),
    ] {
        let body = first_request(preset, &["--model", model]).body;
        assert_eq!(body.pointer(pointer).unwrap_or(&Value::Null), &expected, "{model} {pointer}");
    }
    let betas = |flags: &[&str]| first_request("anthropic", flags).headers.remove("anthropic-beta");
    assert_eq!(
        betas(&["--header=anthropic-beta: own"]).unwrap(),
        "own,thinking-binding-controls-2026-08-01"
    );
    assert_eq!(betas(&["--model=claude-haiku-4-5"]).unwrap(), "interleaved-thinking-2025-05-14");
    assert_eq!(betas(&["--model=claude-sonnet-4-6"]), None);
}

#[test]
fn each_cloud_gets_its_path_its_model_and_its_header() {
    for (preset, path, model, key_header) in [
        ("azure", "/v1/responses", json!("gpt-6.2-sol"), "api-key"),
        ("foundry", "/v1/messages", json!("claude-sonnet-5-5"), "x-api-key"),
        ("bedrock", "/v1/messages", json!("anthropic.claude-sonnet-5-5"), "authorization"),
        ("bedrock-openai", "/v1/responses", json!("openai.gpt-5.4"), "authorization"),
        (
            "vertex",
            "/v1/publishers/anthropic/models/claude-sonnet-5-5:streamRawPredict",
            Value::Null,
            "authorization",
        ),
    ] {
        let request = first_request(preset, &[]);
        assert_eq!((&*request.path, &request.body["model"]), (path, &model));
        assert_contains(&request.headers[key_header], "some-key");
        assert_eq!(request.body["anthropic_version"] == "vertex-2023-10-16", preset == "vertex");

        let (scenario, server) = (scenario(), server(json!([])));
        let unaddressed = clat(&scenario, &["model", "add", preset]).run().exited(1);
        assert_contains(unaddressed.stderr, "give your own, in the form https://");
        add(&scenario, preset, &server, &["--key-command=echo a-token"]).run().succeeded();
        ask(&scenario, &[]);
        assert_eq!(server.requests().pop().unwrap().headers["authorization"], "Bearer a-token");
    }
}

#[test]
fn a_window_keeps_to_the_input_limit_and_the_first_price_tier_unless_the_user_sets_it() {
    for (preset, model, context_tokens, expected) in [
        ("openai", "gpt-5", None, 272_000),
        ("openai", "gpt-5.5-pro", None, 272_000),
        ("gemini", "gemini-pro-latest", None, 200_000),
        ("gemini", "gemini-pro-latest", Some(900_000), 900_000),
        ("anthropic", "claude-opus-5-5", None, 1_000_000),
    ] {
        let (preset, model) = (Some(preset.into()), Some(model.into()));
        let profile = Profile { preset, model, context_tokens, ..Profile::default() };
        let route = Route::new(profile, None, Source::Variables).unwrap();
        assert_eq!(route.info().context_tokens, Some(expected), "{route}");
    }
}

#[test]
fn gemini_gets_a_signature_on_the_first_of_another_models_calls() {
    let server = server(json!([]));
    let scenario = with_profile("gemini", &[], &server);
    let calls = Said::default().call("list_files", json!({})).call("list_files", json!({}));
    scenario.run(Script::new().replies(calls).done());
    ask(&scenario, &["--continue"]);
    let calls = &server.requests().pop().unwrap().body["messages"][2]["tool_calls"];
    let stand_in = json!({ "google": { "thought_signature": "skip_thought_signature_validator" } });
    assert_eq!([&calls[0]["extra_content"], &calls[1]["extra_content"]], [&stand_in, &Value::Null]);
}

#[test]
fn an_optional_part_that_is_refused_is_dropped_and_a_resume_remembers_that() {
    let summary = json!({ "message": "Your organization must be verified", "param": "reasoning.summary", "code": "unsupported_value" });
    let worded = |message: &str| json!({ "type": "invalid_request_error", "message": message });
    for (preset, part, error) in [
        ("openai", "\"summary\"", summary),
        (
            "bedrock",
            "block_binding",
            worded("thinking.adaptive.block_binding: Extra inputs are not permitted"),
        ),
        ("deepseek", "stream_options", worded("Unknown field: stream_options")),
        ("kimi", "\"name\":\"todo_write\"", worded("Invalid schema for function 'todo_write'")),
    ] {
        let server = Server::start(Script::new().always(move |request| {
            let has_part = request.body.to_string().contains(part);
            if has_part { refusal(error.clone()) } else { Said::text("Done.").to(request) }
        }));
        let scenario = with_profile(preset, &[], &server);
        assert_contains(ask(&scenario, &[]).stderr, "so this session goes without it");
        assert_lacks(ask(&scenario, &["--continue"]).stderr, "goes without");
        assert_eq!(server.requests().len(), 3, "{preset}");
        clat(&scenario, &["model", "test"]).run().succeeded();
    }
}

#[test]
fn reasoning_that_was_refused_is_not_sent_again_after_a_resume() {
    let bound = json!({ "message": "Invalid `signature` in `thinking` block. The block is bound to a different conversation." });
    let thoughtful = |thought| Said::text("Yes.").thinking(thought);
    let script = Script::new()
        .replies(thoughtful("old"))
        .then(refusal(bound))
        .replies(thoughtful("new"))
        .done();
    let server = Server::start(script);
    let scenario = with_profile("anthropic", &[], &server);
    for flags in [&[][..], &["--continue"], &["--continue"]] {
        ask(&scenario, flags);
    }
    let last = server.requests().pop().unwrap().body.to_string();
    assert_lacks(&last, "signed:old");
    assert_contains(last, "signed:new");
}

#[test]
fn tools_past_the_models_limit_are_left_out_and_named() {
    let one = json!({ "command": clat_testkit::MCP_SERVER, "args": [] });
    let servers: Value = (0..16).map(|number| (format!("s{number}"), one.clone())).collect();
    let scenario = scenario().file("../storage/mcp.json", servers.to_string());
    scenario.plugin("disable tool-search").succeeded();
    let tools = |outcome: &clat_testkit::Outcome| {
        outcome.last_request().body["tools"].as_array().unwrap().len()
    };

    let limited = scenario.run(Script::new().done());
    assert_eq!(tools(&limited), 128);
    assert_contains(limited.last_request().body["tools"].to_string(), "read_file");
    assert_contains(limited.stderr, "takes at most 128 tools");
    let all =
        scenario.exec(Script::new().done()).env("CLAT_PROTOCOL", "messages").run().succeeded();
    assert!(tools(&all) > 128);
}

/// Each has 10,000 tokens in, of which 8,000 are read from the cache, and 500 out, of which 300
/// are thinking. The sums are in dollars for a million tokens, as the vendors list them.
#[test]
fn each_vendors_report_costs_what_its_price_list_says() {
    let chat = |usage: Value| {
        let last = json!({ "choices": [], "usage": usage });
        Step::events([chunk(json!({ "content": "Done." })), finish("stop"), last]).end_marker()
    };
    let started = json!({ "input_tokens": 500, "cache_creation_input_tokens": 1500, "cache_read_input_tokens": 8000, "output_tokens": 1 });
    let anthropic = Step::events([
        json!({ "type": "message_start", "message": { "usage": started, "content": [{ "type": "text", "text": "Done." }] } }),
        json!({ "type": "message_delta", "delta": { "stop_reason": "end_turn" }, "usage": { "input_tokens": null, "output_tokens": 500 } }),
        json!({ "type": "message_stop" }),
    ]);
    let mut openai = Said::text("Done.").events("responses");
    openai.last_mut().unwrap()["response"]["usage"] = json!({
        "input_tokens": 10_000, "input_tokens_details": { "cached_tokens": 8000, "cache_write_tokens": 1500 },
        "output_tokens": 500, "output_tokens_details": { "reasoning_tokens": 300 }, "total_tokens": 10_500,
    });
    let gemini = json!({ "prompt_tokens": 10_000, "prompt_tokens_details": { "cached_tokens": 8000 }, "completion_tokens": 200, "total_tokens": 10_500 });
    let deepseek = json!({ "prompt_tokens": 10_000, "prompt_cache_hit_tokens": 8000, "completion_tokens": 500, "total_tokens": 10_500 });
    let routed = |is_byok| json!({ "prompt_tokens": 10_000, "completion_tokens": 500, "cost": 0.0045, "is_byok": is_byok, "cost_details": { "upstream_inference_cost": 0.09 } });
    let cases: [(_, _, _, f64); 6] = [
        (
            "anthropic",
            "claude-sonnet-4-6",
            anthropic,
            500.0 * 3.0 + 1500.0 * 3.75 + 8000.0 * 0.3 + 500.0 * 15.0,
        ),
        (
            "openai",
            "gpt-6.2-sol",
            Step::events(openai),
            500.0 * 2.0 + 1500.0 * 2.5 + 8000.0 * 0.1 + 500.0 * 10.0,
        ),
        (
            "gemini",
            "gemini-3.1-pro-preview",
            chat(gemini),
            2000.0 * 2.0 + 8000.0 * 0.2 + 500.0 * 12.0,
        ),
        ("deepseek", "deepseek-flash", chat(deepseek), 2000.0 * 0.3 + 8000.0 * 0.006 + 500.0 * 1.2),
        ("openrouter", "any", chat(routed(true)), 94_500.0),
        ("openrouter", "any", chat(routed(false)), 4500.0),
    ];
    for (preset, model, step, expected) in cases {
        let server = Server::start(Script::new().then(step));
        let scenario = with_profile(preset, &["--model", model, "--context-tokens=99k"], &server);
        let usage = &ask(&scenario, &["--json"]).events_of("run_completed")[0]["usage"];
        assert_eq!(
            (&usage["cost_micro_usd"], &usage["output_tokens"]),
            (&json!(expected.round() as u64), &json!(500)),
            "{preset}"
        );
    }
}

#[test]
fn a_cost_that_lacks_an_unpriced_model_or_an_unreported_reply_says_so() {
    let (reported, unreported) = (Said::text("Done.").usage(1000, 0, 100), Said::text("Done."));
    for is_unpriced in [true, false] {
        let server =
            Server::start(Script::new().replies(reported.clone()).replies(unreported.clone()));
        let scenario = with_profile("openai", &["--price=100,100"], &server);
        let shown =
            || clat(&scenario, &["exec", "-c", "--command", "/usage"]).run().succeeded().stdout;
        ask(&scenario, &[]);
        assert_contains(shown(), "out, $0.11");
        if is_unpriced {
            let script = Script::new().replies(reported.clone());
            scenario.clat(script).args(["exec", "-c", "Again"]).run().succeeded();
        } else {
            ask(&scenario, &["-c"]);
        }
        assert_contains(shown(), "out, at least $0.11");
    }
}
