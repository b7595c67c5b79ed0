//! The framing and the text of a reply.

use clat_testkit::{
    Script, Step, assert_contains, assert_lacks, call_delta, chunk, eventually, finish,
};
use serde_json::{Value, json};

use crate::scenario;

fn content(text: &str) -> Value {
    chunk(json!({ "content": text }))
}

#[track_caller]
fn answer(step: Step) -> String {
    let outcome = scenario().run(Script::new().then(step));
    assert_eq!(outcome.requests.len(), 1);
    outcome.stdout
}

fn usage_of(step: Step) -> Value {
    let outcome = scenario().exec(Script::new().then(step)).args(["--json"]).run().succeeded();
    let completed = outcome.events_of("run_completed").remove(0);
    assert_eq!(completed["output"], "Hello");
    completed["usage"].clone()
}

#[test]
fn usage_after_the_finish_reason_counts() {
    let usage = json!({ "prompt_tokens": 7, "completion_tokens": 3, "prompt_tokens_details": { "cached_tokens": 4 } });
    for last in [
        json!({ "choices": [], "usage": usage }),
        json!({ "choices": null, "usage": usage }),
        json!({ "usage": usage }),
    ] {
        let step = Step::stream().content("Hello").event(finish("stop")).event(last).end_marker();
        assert_eq!(
            usage_of(step),
            json!({ "input_tokens": 7, "output_tokens": 3, "cached_input_tokens": 4 })
        );
    }
}

#[test]
fn usage_on_every_chunk_counts_once_and_ends_nothing() {
    let with_usage = |mut chunk: Value, output: u64| {
        chunk["usage"] = json!({ "prompt_tokens": output * 2, "completion_tokens": output, "completion_tokens_details": null });
        chunk
    };
    let chunks = [
        with_usage(content("He"), 0),
        with_usage(content("llo"), 1),
        with_usage(finish("stop"), 5),
        with_usage(json!({}), 0),
    ];
    let step = chunks.into_iter().fold(Step::stream(), Step::event).end_marker();
    assert_eq!(usage_of(step), json!({ "input_tokens": 10, "output_tokens": 5 }));
}

#[test]
fn every_way_of_framing_events_gives_the_same_reply() {
    let (a, b, end) = (content("Hello, "), content("world"), finish("stop"));
    let several_lines = format!("{a:#}").replace('\n', "\ndata: ");
    let bodies = [
        format!(
            ": keep-alive\n\ndata: {a}\n\n:\n\ndata: {b}\n:\n\ndata: {end}\n\ndata: [DONE]\n\n"
        ),
        format!("data:{a}\n\ndata:{b}\n\ndata:{end}\n\ndata:[DONE]\n\n"),
        format!("data: {a}\r\n\r\ndata: {b}\r\n\r\ndata: {end}\r\n\r\ndata: [DONE]\r\n\r\n"),
        format!("data: {a}\r\rdata: {b}\r\rdata: {end}\r\r"),
        format!("\u{feff}data: {a}\ndata: {b}\ndata: {end}"),
        format!(
            "retry: 5\nid: 1\nevent: message\ndata: {a}\n\nevent: ping\ndata: ping\n\ndata:\n\ndata: {b}\n\ndata: [DONE]"
        ),
        format!("data: {several_lines}\n\ndata: {b}\n\ndata: {end}\n\n"),
    ];
    for body in bodies {
        assert_eq!(answer(Step::stream().bytes(&body)), "Hello, world\n", "from {body:?}");
        assert_eq!(
            answer(Step::stream().bytes(&body).byte_by_byte()),
            "Hello, world\n",
            "from {body:?}"
        );
    }
}

#[test]
fn a_server_that_does_not_stream_is_understood() {
    let whole = json!({ "choices": [{ "message": { "role": "assistant", "content": "Hello" }, "finish_reason": "stop" }] });
    assert_eq!(answer(Step::status(200, format!("{whole:#}"))), "Hello\n");
}

#[test]
fn a_character_split_between_reads_stays_whole() {
    let scenario = scenario();
    let function = json!({ "name": "write_file", "arguments": r#"{"path":"a","content":"你好"}"# });
    let reply =
        Step::stream().content("好").event(call_delta(json!({ "id": "a", "function": function })));
    let outcome = scenario.run(Script::new().then(reply.end("tool_calls").byte_by_byte()).done());

    assert_eq!(outcome.stdout, "好\nDone.\n");
    assert_eq!(scenario.read("a"), "你好");
    assert_lacks(scenario.journal_text(), "\u{fffd}");
}

#[test]
fn an_emoji_split_between_events_stays_whole() {
    let scenario = scenario();
    let text = |escaped| {
        format!("data: {{\"choices\":[{{\"delta\":{{\"content\":\"{escaped}\"}}}}]}}\n\n")
    };
    let arguments = |escaped| {
        let function = format!("{{\"name\":\"write_file\",\"arguments\":\"{escaped}\"}}");
        format!(
            "data: {{\"choices\":[{{\"delta\":{{\"tool_calls\":[{{\"index\":0,\"function\":{function}}}]}}}}]}}\n\n"
        )
    };
    let pieces = [
        text(r"a\ud83d"),
        text(r"\ude00 \\ud83d"),
        arguments(r#"{\"path\":\"a\",\"content\":\"\ud83d"#),
        arguments(r#"\ude00\"}"#),
    ];
    let outcome = scenario.run(
        Script::new().then(pieces.iter().fold(Step::stream(), Step::bytes).end("stop")).done(),
    );

    assert_eq!(outcome.stdout, "a😀 \\ud83d\nDone.\n");
    assert_eq!(scenario.read("a"), "😀");
}

#[test]
fn either_end_signal_alone_is_a_normal_end() {
    let hello = || Step::stream().content("Hello");
    assert_eq!(answer(hello().end_marker()), "Hello\n");
    assert_eq!(answer(hello().event(finish("stop"))), "Hello\n");
    assert_eq!(answer(hello().event(finish("stop")).pause(50).break_off()), "Hello\n");
    assert_eq!(answer(hello().event(finish("stop")).hang()), "Hello\n");
    assert_eq!(answer(hello().end_marker().hang()), "Hello\n");
}

#[test]
fn a_blank_finish_reason_or_error_ends_nothing() {
    let odd = json!({ "error": { "code": 0, "message": "" }, "choices": [{ "delta": { "content": "He", "tool_calls": null }, "finish_reason": "" }] });
    let parts = chunk(json!({ "content": [{ "type": "text", "text": "llo" }] }));
    assert_eq!(answer(Step::stream().event(odd).event(parts).end("stop")), "Hello\n");
}

#[test]
fn text_is_written_before_the_reply_ends() {
    let running = scenario();
    let running = running.exec(Script::new().then(Step::stream().content("So far").hang())).spawn();
    eventually("the text shows", || running.stdout() == "So far");
    running.stop(rustix::process::Signal::INT).exited(130);
}

#[test]
fn a_reply_cut_at_the_output_limit_is_kept_but_is_no_success() {
    let scenario = scenario();
    let outcome = scenario
        .exec(Script::new().then(Step::stream().content("Half").end("length")))
        .run()
        .exited(1);
    assert_eq!(outcome.stdout, "Half\n");
    assert_contains(outcome.stderr, "output limit");
    assert_eq!(scenario.journaled("turn/end")[0]["reason"]["kind"], "max-tokens");
}

#[test]
fn a_body_that_is_no_reply_is_named_and_not_retried() {
    let page = Script::new().then(Step::status(200, "<html>Sign in</html>"));
    let outcome = scenario().exec(page).run().exited(1);
    assert_contains(&outcome.stderr, "not a reply");
    assert_eq!(outcome.requests.len(), 1);
}

#[test]
fn a_whole_message_adds_only_what_the_deltas_did_not_bring() {
    let whole = |message| json!({ "choices": [{ "delta": {}, "message": message, "finish_reason": "stop" }] });
    assert_eq!(answer(Step::stream().event(whole(json!({ "content": "Hi" })))), "Hi\n");

    let call = json!({ "content": "Hi", "tool_calls": [{ "id": "a", "function": { "name": "list_files" } }] });
    let older_form = chunk(json!({ "function_call": { "name": "list_files", "arguments": "{}" } }));
    for last in [whole(call), older_form] {
        let outcome = scenario()
            .run(Script::new().then(Step::stream().content("Hi").event(last).end_marker()).done());
        assert_eq!((outcome.stdout.as_str(), outcome.results().len()), ("Hi\nDone.\n", 1));
    }
}

#[test]
fn an_endless_line_is_refused() {
    let step = Step::stream().bytes("data: {\"a\":\"").bytes(vec![b'x'; 17 << 20]).hang();
    assert_contains(
        scenario().exec(Script::new().then(step)).run().exited(1).stderr,
        "over the limit",
    );
}
