//! Files as they are: other encodings, look-alikes, long lines and large sizes.

use std::fs;

use clat_testkit::{Scenario, assert_contains, assert_lacks};
use serde_json::{Value, json};

use super::results;
use crate::scenario;

/// 中文 in GBK, then a character whose second byte is the letter A.
const GBK: &[u8] = b"name = \xd6\xd0\xce\xc4\r\nsize = 1 \x81A\r\n";

fn read(path: &str) -> (&'static str, Value) {
    ("read_file", json!({ "path": path }))
}

fn edit(path: &str, old: &str, new: &str) -> (&'static str, Value) {
    ("edit_file", json!({ "path": path, "old_str": old, "new_str": new }))
}

fn bytes(scenario: &Scenario, path: &str) -> Vec<u8> {
    fs::read(scenario.path(path)).unwrap()
}

#[test]
fn a_mark_decides_for_every_tool_and_the_file_stays_in_its_encoding() {
    for unit in [u16::to_le_bytes, u16::to_be_bytes] {
        let encoded =
            |text: &str| Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(unit));
        let scenario = ["e", "p", "w"]
            .iter()
            .fold(scenario(), |it, path| it.file(path, encoded("é 1\r\n🙂\r\n")));
        let patch = "*** Begin Patch\n*** Update File: p\n-é 1\n+é 2\n*** End Patch";
        let [shown, found, ..] = results(
            &scenario,
            [
                read("w"),
                ("search", json!({ "pattern": "é", "path": "w" })),
                edit("e", "é 1", "é 2"),
                ("apply_patch", json!({ "patch": patch })),
                ("write_file", json!({ "path": "w", "content": "é 2\n🙂\n" })),
            ],
        );
        assert_eq!([shown, found], ["1|é 1\n2|🙂", "w:1:é 1"]);
        for path in ["e", "p", "w"] {
            assert_eq!(bytes(&scenario, path), encoded("é 2\r\n🙂\r\n"), "{path}");
        }
        assert_contains(scenario.journal_text(), "+é 2");
    }
}

#[test]
fn an_ascii_edit_keeps_the_bytes_of_an_unknown_encoding_and_any_other_asks_for_its_name() {
    let scenario = scenario().file("f", GBK);
    let [shown, edited, foreign, half, added] = results(
        &scenario,
        [
            read("f"),
            edit("f", "size = 1", "size = 2"),
            edit("f", "中", "x"),
            edit("f", "A", "B"),
            edit("f", "name", "名"),
        ],
    );
    assert_contains(shown, "[This file is not UTF-8.");
    assert_eq!(edited, "Edited f at line 2.");
    for refusal in [foreign, half, added] {
        assert_contains(refusal, "Read it with an encoding");
    }
    assert_eq!(bytes(&scenario, "f"), b"name = \xd6\xd0\xce\xc4\r\nsize = 2 \x81A\r\n");
}

#[test]
fn a_named_encoding_holds_for_the_edits_that_follow() {
    let scenario = scenario().file("f", GBK).file("l", b"caf\xe9\n");
    let named = |path, encoding| ("read_file", json!({ "path": path, "encoding": encoding }));
    let [unknown, shown, _, latin, lacking] = results(
        &scenario,
        [
            named("f", "klingon"),
            named("f", "GBK"),
            edit("f", "中文", "文"),
            named("l", "latin-1"),
            edit("l", "é", "中"),
        ],
    );
    assert_contains(unknown, "is no known encoding");
    assert_eq!([shown, latin], ["1|name = 中文\n2|size = 1 丄", "1|café"]);
    assert_eq!(bytes(&scenario, "f"), b"name = \xce\xc4\r\nsize = 1 \x81A\r\n");
    assert_contains(lacking, "lacks a character of your text");
    assert_eq!(bytes(&scenario, "l"), b"caf\xe9\n");
}

#[test]
fn a_file_that_is_written_in_any_encoding_keeps_its_line_endings() {
    let scenario = scenario().file("named", GBK).file("converted", GBK);
    let write = |path: &str, content: &str, encoding: &str| {
        (
            "write_file",
            json!({ "path": path, "content": content, "encoding": encoding, "overwrite": true }),
        )
    };
    let [named, _, new] = results(
        &scenario,
        [
            write("named", "文\n", "gbk"),
            write("converted", "文\n", ""),
            write("new", "不", "utf-16le"),
        ],
    );
    assert_eq!(bytes(&scenario, "named"), b"\xce\xc4\r\n");
    assert_eq!(scenario.read("converted"), "文\r\n");
    assert_contains(named, "keeping its CRLF line endings");
    assert_lacks(new, "CRLF");
}

#[test]
fn a_name_that_looks_like_one_file_means_that_file_for_every_tool() {
    let (stored, typed) = ("Jose\u{301}’s/shot 9.41\u{202f}AM.txt", "José's/shot 9.41 AM.txt");
    let scenario = scenario().file(stored, "one\n").file("a\u{2013}b", "").file("a\u{2014}b", "");
    let [shown, listed, found, _, _, several] = results(
        &scenario,
        [
            read(typed),
            ("list_files", json!({ "path": "José's" })),
            ("search", json!({ "pattern": "one", "path": typed })),
            edit(typed, "one", "two"),
            ("write_file", json!({ "path": "José's/new", "content": "" })),
            read("a-b"),
        ],
    );
    assert_eq!([shown, listed, found], ["1|one".into(), stored.into(), format!("{stored}:1:one")]);
    assert_eq!(scenario.read(stored), "two\n");
    assert!(scenario.has("Jose\u{301}’s/new") && !scenario.has("José's"));
    assert_contains(several, r#""a\u{2013}b" and "a\u{2014}b""#);
}

#[test]
fn a_look_alike_of_a_secret_file_is_as_secret() {
    let scenario = scenario().file("cle\u{301}s/.env", "TOKEN=hunter2");
    assert_lacks(scenario.call("read_file", json!({ "path": "clés/.env" })), "hunter2");
}

#[test]
fn a_curly_quote_in_an_edit_resolves_or_is_named() {
    let scenario =
        scenario().file("f", "It’s “one”.\n").file("g", "it’s\nit‘s\n").file("p", "It’s\n1\n");
    let patch = "*** Begin Patch\n*** Update File: p\n It's\n-1\n+2\n*** End Patch";
    let [_, several, _] = results(
        &scenario,
        [
            edit("f", r#"It's "one""#, r#"It's "two""#),
            edit("g", "it's", "x"),
            ("apply_patch", json!({ "patch": patch })),
        ],
    );
    assert_eq!([scenario.read("f"), scenario.read("p")], ["It’s “two”.\n", "It’s\n2\n"]);
    assert_contains(several, "has U+2019 where your text has U+0027");
}

#[test]
fn a_paragraph_is_whole_and_the_rest_of_a_longer_line_can_be_read() {
    let (paragraph, long) = ("文".repeat(5000), "好".repeat(400_000) + "end");
    let scenario =
        scenario().file("p", format!("{paragraph}\r\n")).file("f", format!("a\n{long}\r\nb\n"));
    let [whole, cut, rest] = results(
        &scenario,
        [
            read("p"),
            read("f"),
            ("read_file", json!({ "path": "f", "start_line": 2, "start_byte": 1_199_997 })),
        ],
    );
    assert_eq!(whole, format!("1|{paragraph}"));
    assert_contains(cut, "more bytes. For them, pass start_line=2 and start_byte=16383.]\n3|b");
    assert_eq!(rest, "2|好end\n3|b");
}

#[test]
fn large_files_are_edited_and_a_miss_among_equal_lines_is_explained() {
    let (large, equal) = ("a line of a lock file\n".repeat(200_000), "0,\n".repeat(30_000));
    let scenario = scenario().file("large", large.clone() + "v1\n").file("equal", &equal);
    let everywhere =
        json!({ "path": "equal", "old_str": "0", "new_str": "7", "replace_all": true });
    let [edited, missed, all] = results(
        &scenario,
        [
            edit("large", "v1", "v2"),
            edit("equal", &("0,\n".repeat(15_000) + "1,\n"), ""),
            ("edit_file", everywhere),
        ],
    );
    assert_eq!([edited, all], ["Edited large at line 200001.", "Edited equal in 30000 places."]);
    assert_contains(missed, "old_str is not in it. The nearest match is");
    assert!(
        scenario.read("large") == large + "v2\n"
            && scenario.read("equal") == equal.replace('0', "7")
    );
}

#[test]
fn a_large_file_that_has_changed_is_replaced_after_a_fresh_read() {
    let scenario = scenario().file("f", "a line of a lock file\n".repeat(50_000) + "v1\n");
    let replace = || ("write_file", json!({ "path": "f", "content": "new", "overwrite": true }));
    let [_, _, stale, _, replaced] = results(
        &scenario,
        [
            edit("f", "v1", "v2"),
            ("run_command", json!({ "command": "echo more >>f" })),
            replace(),
            ("read_file", json!({ "path": "f", "end_line": 1 })),
            replace(),
        ],
    );
    assert_contains(stale, "has changed since you last read it");
    assert_contains(replaced, "Replaced f");
}

#[test]
fn a_pdf_is_named_and_not_shown_as_noise() {
    let scenario = scenario().file("a.pdf", [&b"%PDF-1.7\n"[..], &[0xe2; 40_000]].concat());
    let [shown] = results(&scenario, [read("a.pdf")]);
    assert!(
        shown.starts_with("a.pdf is a binary file of 40009 bytes: a PDF.") && shown.len() < 200
    );
}

#[test]
fn an_encoding_is_forgotten_once_something_else_has_changed_the_file() {
    let scenario = scenario().file("f", b"caf\xe9 1\n");
    let [.., kept, _, shown, _] = results(
        &scenario,
        [
            ("read_file", json!({ "path": "f", "encoding": "latin1" })),
            edit("f", "1", "2"),
            read("f"),
            ("run_command", json!({ "command": "echo café 2 >f" })),
            read("f"),
            edit("f", "2", "é"),
        ],
    );
    assert_eq!([kept, shown], ["1|café 2"; 2]);
    assert_eq!(scenario.read("f"), "café é\n");
}

#[test]
fn an_unread_file_is_not_replaced_or_deleted_for_a_name_that_looks_like_its_own() {
    let scenario = scenario().file("a\u{2013}b", "mine");
    let patch = "*** Begin Patch\n*** Delete File: a-b\n*** End Patch";
    for refusal in results(
        &scenario,
        [
            ("write_file", json!({ "path": "a-b", "content": "new", "overwrite": true })),
            ("apply_patch", json!({ "patch": patch })),
        ],
    ) {
        assert_contains(refusal, "has U+2013 where your text has U+002D");
    }
    assert_eq!(scenario.read("a\u{2013}b"), "mine");
}

#[test]
fn an_edit_that_would_pass_the_limit_is_refused() {
    let scenario = scenario().file("f", "a".repeat(1000));
    let grow =
        json!({ "path": "f", "old_str": "a", "new_str": "b".repeat(20_000), "replace_all": true });
    assert_contains(scenario.call("edit_file", grow), "at most 16 MiB");
}
