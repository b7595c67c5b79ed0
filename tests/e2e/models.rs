//! `clat model`: profiles, presets and keys.

use clat_profiles::{Model, Route, Source, catalogue, presets};
use clat_protocol::Profile;
use clat_testkit::{
    Exec, Outcome, Said, Scenario, Script, Server, Step, Terminal, assert_contains, assert_lacks,
};
use serde_json::{Value, json};

use crate::scenario;

const KEY: &str = "sk-very-secret";

/// It lists `models`, and answers all else with "Done.".
pub(crate) fn server(models: Value) -> Server {
    Server::start(Script::new().always(move |request| match &*request.method {
        "GET" => Step::status(200, json!({ "data": models })),
        _ => Said::text("Done.").to(request),
    }))
}

pub(crate) fn clat(scenario: &Scenario, arguments: &[&str]) -> Exec {
    scenario.clat(Script::new()).with_no_route().args(arguments)
}

pub(crate) fn add(scenario: &Scenario, name: &str, server: &Server, flags: &[&str]) -> Exec {
    clat(scenario, &["model", "add", name, "--base-url", &server.url()]).args(flags)
}

#[track_caller]
pub(crate) fn ask(scenario: &Scenario, flags: &[&str]) -> Outcome {
    clat(scenario, &["exec", "--trust", "Hi"]).args(flags).run().succeeded()
}

#[test]
fn every_preset_makes_a_route_and_a_hosted_one_knows_its_model() {
    for preset in presets() {
        let base_url = Some(preset.base_url.replace(['{', '}'], ""));
        let profile = Profile { preset: Some(preset.id.clone()), base_url, ..Profile::default() };
        let listed = catalogue(&profile).unwrap();
        let route = Route::new(profile, None, Source::Variables).unwrap();
        assert_eq!(
            route.info().context_tokens.is_some(),
            (preset.needs_key && preset.id != "openrouter") || preset.id == "ollama",
            "{}",
            preset.id
        );
        assert!(listed.iter().all(|offer| offer.context_tokens >= offer.max_output_tokens));
    }
    let by_address =
        Profile { base_url: Some("https://api.deepseek.com/v1".into()), ..Profile::default() };
    assert_eq!(
        Route::new(by_address, None, Source::Variables).unwrap().info().provider,
        "deepseek"
    );
}

#[test]
fn each_vendor_gets_reasoning_in_its_own_words_and_an_unknown_server_gets_none() {
    let cases = [
        ("deepseek", "", json!({ "thinking": { "type": "enabled" }, "reasoning_effort": "high" })),
        (
            "glm",
            "--reasoning=max",
            json!({ "thinking": { "type": "enabled", "clear_thinking": false }, "reasoning_effort": "max" }),
        ),
        ("qwen", "--reasoning=max", json!({ "reasoning_effort": "xhigh", "thinking": null })),
        ("kimi", "--reasoning=low", json!({ "reasoning_effort": "low" })),
        ("tencent", "--reasoning=low", json!({ "reasoning_effort": null })),
        ("openrouter", "", json!({ "reasoning": { "effort": "high" } })),
        ("openai", "", json!({ "reasoning": { "effort": "high", "summary": "auto" } })),
        ("openai", "--model=gpt-4.1", json!({ "reasoning": null, "include": null })),
        (
            "anthropic",
            "--model=claude-sonnet-5",
            json!({ "thinking": { "type": "adaptive", "display": "summarized" }, "output_config": { "effort": "high" } }),
        ),
        (
            "anthropic",
            "--model=claude-haiku-4-5",
            json!({ "thinking": { "type": "enabled", "budget_tokens": 16384 } }),
        ),
        ("vllm", "", json!({ "reasoning_effort": null, "max_tokens": null })),
    ];
    for (preset, flag, expected) in cases {
        let (scenario, server) = (scenario(), server(json!([{ "id": "only" }])));
        add(&scenario, preset, &server, &["--key"]).run_with_input(KEY).succeeded();
        ask(&scenario, &Vec::from_iter(flag.split_terminator(' ')));
        let body = server.requests().pop().unwrap().body;
        expected
            .as_object()
            .unwrap()
            .iter()
            .for_each(|(field, value)| assert_eq!(&body[field], value, "{preset} {field}"));
    }
}

#[test]
fn deepseek_gets_reasoning_on_every_earlier_reply_even_another_models() {
    let (scenario, server) = (scenario(), server(json!([])));
    scenario.run(
        Script::new().calls("list_files", json!({})).replies(Said::text("Done.").thinking("Hmm.")),
    );
    add(&scenario, "deepseek", &server, &["--key"]).run_with_input(KEY).succeeded();
    ask(&scenario, &["--continue"]);
    let body = server.requests().pop().unwrap().body;
    assert_eq!([2, 4].map(|index| &body["messages"][index]["reasoning_content"]), ["", "Hmm."]);
}

#[test]
fn switching_accounts_is_one_command_and_keys_are_never_shown() {
    let (scenario, server) = (scenario(), server(json!([])));
    for name in ["work", "home"] {
        let key = format!("\u{feff}{KEY}-{name}\r\n");
        add(
            &scenario,
            name,
            &server,
            &["--preset", "openai", "--key", "--header", &format!("X-Token: {KEY}")],
        )
        .run_with_input(key)
        .succeeded();
    }
    let key_of = |flags: &[&str]| {
        assert_lacks(ask(&scenario, flags).stdout, KEY);
        server.requests().pop().unwrap().headers["authorization"].clone()
    };
    assert_eq!(key_of(&["--json"]), format!("Bearer {KEY}-work"));
    clat(&scenario, &["model", "use", "home"]).run().succeeded();
    assert_eq!(
        [key_of(&[]), key_of(&["--model", "work"])],
        ["home", "work"].map(|name| format!("Bearer {KEY}-{name}"))
    );

    for arguments in
        [&["model", "list"][..], &["model", "list", "--json"], &["doctor"], &["model", "test"]]
    {
        assert_lacks(clat(&scenario, arguments).run().succeeded().stdout, KEY);
    }
    assert_lacks(scenario.journal_text(), KEY);
    clat(&scenario, &["model", "remove", "home"]).run().succeeded();
    assert_lacks(scenario.read("../storage/credentials.json"), "home");
    assert_contains(clat(&scenario, &["exec", "Hi"]).run().exited(1).stderr, "pick one of work");
}

#[test]
fn a_key_is_typed_unseen() {
    let (scenario, server, terminal) = (scenario(), server(json!([])), Terminal::open());
    let running = add(&scenario, "anthropic", &server, &[])
        .under(&["setsid", "--ctty", "--wait"])
        .spawn_on(&terminal);
    terminal.wait_for("API key: ");
    // The prompt comes a moment before the echo is turned off.
    clat_testkit::eventually("the echo is off", || !terminal.echoes());
    terminal.types(&format!("{KEY}\n"));
    running.wait().succeeded();
    assert_lacks(terminal.output(), KEY);
    ask(&scenario, &[]);
    assert_eq!(server.requests().pop().unwrap().headers["x-api-key"], KEY);
}

#[test]
fn the_vendors_variable_is_used_unsaved_and_kept_from_commands() {
    let (scenario, server) =
        (scenario(), Server::start(Script::new().runs("echo [$DEEPSEEK_API_KEY]").done()));
    assert_contains(
        add(&scenario, "deepseek", &server, &[]).run().succeeded().stderr,
        "set DEEPSEEK_API_KEY",
    );
    let task = || clat(&scenario, &["exec", "--trust", "--mode", "danger-full-access", "Hi"]);
    assert_contains(task().run().exited(1).stderr, "has no key");
    task().env("DEEPSEEK_API_KEY", KEY).run().succeeded();

    let request = server.requests().pop().unwrap();
    assert_eq!(
        (&*request.headers["authorization"], request.texts("tool")),
        (&*format!("Bearer {KEY}"), vec!["[]\n[Exit code 0]"])
    );
    assert!(
        scenario
            .snapshot("../storage")
            .values()
            .all(|bytes| !String::from_utf8_lossy(bytes).contains(KEY))
    );
}

#[test]
fn a_command_that_needs_no_model_works_without_the_login() {
    let (scenario, server) = (crate::mcp::with_server(&[]), server(json!([])));
    add(&scenario, "chatgpt", &server, &[]).run().succeeded();
    let called = clat(&scenario, &["mcp", "call", "s", "grow", "-y"]).run().succeeded();
    assert_contains(called.stdout, "grow was called");
}

#[test]
fn a_saved_key_does_not_follow_a_profile_to_another_server() {
    let (scenario, first, second) = (scenario(), server(json!([])), server(json!([])));
    add(&scenario, "mine", &first, &["--model", "m", "--header=api-key: x", "--key"])
        .run_with_input(KEY)
        .succeeded();
    clat(&scenario, &["model", "set", "mine", "--base-url", &second.url()]).run().succeeded();
    ask(&scenario, &[]);
    assert!(
        ["authorization", "api-key"]
            .iter()
            .all(|name| !second.requests()[0].headers.contains_key(*name))
    );
}

#[test]
fn a_keys_variable_does_not_follow_a_profile_to_another_server() {
    let (scenario, first, second) = (scenario(), server(json!([])), server(json!([])));
    let adding = add(&scenario, "mine", &first, &["--model=m", "--key-env=MY_KEY"]);
    adding.env("MY_KEY", KEY).run().succeeded();
    let moving =
        clat(&scenario, &["model", "set", "mine", "--model=n", "--base-url", &second.url()]);
    assert_contains(moving.env("MY_KEY", KEY).run().succeeded().stderr, "The key's variable");
    assert!(!second.requests()[0].headers.contains_key("authorization"));
}

#[test]
fn a_local_server_is_asked_for_its_model_and_window() {
    let scenario = scenario();
    let two = server(json!([{ "id": "small", "max_model_len": 8192 }, { "id": "large\u{1b}[2J" }]));
    let stderr = add(&scenario, "vllm", &two, &[]).run().exited(1).stderr;
    assert!(stderr.contains("small") && stderr.contains("--model") && !stderr.contains('\u{1b}'));
    add(&scenario, "vllm", &two, &["--model", "any/id:typed"]).run().succeeded();
    add(&scenario, "llama.cpp", &server(json!([{ "id": "only", "meta": { "n_ctx": 4096 } }])), &[])
        .run()
        .succeeded();

    let list = clat(&scenario, &["model", "list", "--json"]).run().json();
    assert_eq!(
        [&list[0]["model"], &list[1]["model"], &list[1]["context_tokens"]],
        [&json!("any/id:typed"), &json!("only"), &json!(4096)]
    );
    assert_eq!(
        clat(&scenario, &["model", "available", "--json"]).run().json()[0]["context_tokens"],
        8192
    );
}

#[test]
fn extra_headers_and_fields_are_sent_but_managed_ones_are_refused() {
    let (scenario, server) = (scenario(), server(json!([])));
    let refusals = [
        (["--body", r#"{"messages":[]}"#], "CLAT sets \"messages\" itself"),
        (["--body", r#"{"stream":false}"#], "CLAT sets"),
        (["--header", "Content-Length: 1"], "sets itself"),
        (["--header", "Authorization: x"], "--key"),
        (["--header", "X-A: b\r\nX-C: d"], "control character"),
        (["--context-tokens", "1"], "from 256"),
        (["--key-env", KEY], "not its value"),
        (["--key", KEY], "takes no value"),
    ];
    for (flags, reason) in refusals {
        assert_contains(
            add(&scenario, "mine", &server, &["--model", "m"]).args(flags).run().exited(1).stderr,
            reason,
        );
    }
    assert!(!scenario.has("../storage"));

    let flags = [
        "--model=m",
        "--header=X-Team: a",
        r#"--body={"top_k":5,"stream_options":null}"#,
        "--temperature=0.5",
        "--path=/x/chat",
        "--auth-header=api-key",
        "--key",
    ];
    add(&scenario, "mine", &server, &flags).run_with_input(KEY).succeeded();
    clat(
        &scenario,
        &["model", "set", "mine", "--unset", "temperature", "--parallel-tool-calls", "false"],
    )
    .run()
    .succeeded();
    ask(&scenario, &[]);
    let request = server.requests().pop().unwrap();
    assert_eq!(
        [&*request.path, &request.headers["x-team"], &request.headers["api-key"]],
        ["/v1/x/chat", "a", KEY]
    );
    let fields = ["top_k", "stream_options", "temperature", "parallel_tool_calls"]
        .map(|field| request.body.get(field));
    assert_eq!(fields, [Some(&json!(5)), None, None, Some(&json!(false))]);
}

#[test]
fn one_bad_profile_costs_only_itself() {
    let (scenario, server) = (scenario(), server(json!([{ "id": "m" }])));
    add(&scenario, "good", &server, &[]).run().succeeded();
    let mut settings = scenario.json("../storage/settings.json");
    settings["profiles"]["bad"] = json!({ "protocol": "telepathy" });
    scenario.write("../storage/settings.json", settings.to_string());

    ask(&scenario, &[]);
    assert_contains(clat(&scenario, &["model", "list"]).run().succeeded().stdout, "telepathy");
    clat(&scenario, &["model", "use", "bad"]).run().exited(1);
    clat(&scenario, &["model", "remove", "bad"]).run().succeeded();
}

#[test]
fn a_request_over_32_mib_is_never_sent() {
    let scenario = scenario();
    let clat = scenario
        .clat(Script::new())
        .args(["exec", "--trust"])
        .env("CLAT_CONTEXT_TOKENS", "100000000");
    // Each of these takes six bytes in JSON.
    let outcome = clat.run_with_input(format!("x{}", "\u{1}".repeat(6 << 20))).exited(1);
    assert_contains(outcome.stderr, "over the limit of 32 MiB");
    assert!(outcome.requests.is_empty());
}

#[test]
fn a_vendors_quota_is_asked_on_its_own_server() {
    let cases = [
        (
            "deepseek",
            "/user/balance",
            json!({ "balance_infos": [{ "currency": "CNY", "total_balance": "9.50" }] }),
            "Balance: 9.50 CNY\n",
        ),
        (
            "glm",
            "/api/monitor/usage/quota/limit",
            json!({ "data": { "limits": [{ "type": "TOKENS_LIMIT", "percentage": 12 }] } }),
            "TOKENS_LIMIT: 12% used\n",
        ),
        (
            "kimi",
            "/coding/v1/usages",
            json!({ "limits": [{ "detail": { "limit": "100", "remaining": "7" } }] }),
            "This window: 7 of 100 left\n",
        ),
        (
            "openrouter",
            "/api/v1/key",
            json!({ "data": { "usage": 1.5, "limit_remaining": null } }),
            "Spent with this key: $1.5\n",
        ),
    ];
    for (preset, path, answer, expected) in cases {
        let (scenario, server) =
            (scenario(), Server::start(Script::new().always(move |_| Step::status(200, &answer))));
        add(&scenario, preset, &server, &["--key"]).run_with_input(KEY).succeeded();
        assert_eq!(clat(&scenario, &["model", "quota"]).run().succeeded().stdout, expected);
        assert_eq!(server.requests().pop().unwrap().path, path);
    }
}

#[tokio::test]
async fn the_model_command_moves_an_open_session_to_another_profile() {
    let (scenario, other) = (scenario(), server(json!([{ "id": "m" }])));
    add(&scenario, "other", &other, &["--protocol", "messages"]).run().succeeded();
    let mut clat = scenario.mount(Script::new().says("First"));
    clat.start("One").await;
    clat.completion().await;

    assert_contains(clat.run_command("/model").await.unwrap().text, "other  m");
    clat.run_command("/model nope").await.unwrap_err();
    clat.run_command("/model other").await.unwrap();
    clat.start("Two").await;
    clat.completion().await;
    let request = other.requests().pop().unwrap();
    assert_eq!((request.protocol(), request.texts("assistant")), ("messages", vec!["First"]));
}

#[test]
fn a_key_whose_profile_is_removed_is_not_used_again_even_in_the_same_run() {
    let (scenario, cue) = (scenario(), clat_testkit::Cue::default());
    let call = clat_testkit::call_delta(
        json!({ "index": 0, "id": "a", "function": { "name": "list_files", "arguments": "{}" } }),
    );
    let reply = Step::stream().until(&cue).event(call).end("tool_calls");
    let server = Server::start(Script::new().then(reply).done());
    let flags = ["--model", "m", "--context-tokens", "100000", "--key"];
    add(&scenario, "work", &server, &flags).run_with_input(KEY).succeeded();

    let running = clat(&scenario, &["exec", "--trust", "Hi"]).spawn();
    clat_testkit::eventually("the first request comes", || !server.requests().is_empty());
    clat(&scenario, &["model", "remove", "work"]).run().succeeded();
    cue.give();
    assert_contains(running.wait().exited(1).stderr, "removed");
    assert_eq!(server.requests().len(), 1);
}

#[tokio::test]
async fn an_open_session_goes_on_with_the_profile_that_is_left() {
    let (scenario, kept, removed) =
        (scenario(), server(json!([{ "id": "m" }])), server(json!([{ "id": "m" }])));
    add(&scenario, "kept", &kept, &[]).run().succeeded();
    add(&scenario, "removed", &removed, &["--key"]).run_with_input(KEY).succeeded();
    let mut clat = scenario.mount(Script::new());
    clat.run_command("/model removed").await.unwrap();
    scenario.command(&["model", "remove", "removed"]).succeeded();
    let asked = removed.requests().len();

    let started = clat.try_start("Hi").await;
    assert_contains(started.err().unwrap().to_string(), "removed");
    clat.run_command("/model kept").await.unwrap();
    clat.start("Hi").await;
    clat.completion().await;
    assert_eq!(removed.requests().len(), asked);
}
