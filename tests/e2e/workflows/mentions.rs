//! `@path` in a prompt.

use clat_testkit::{Script, assert_contains, assert_lacks};

use super::told;
use crate::scenario;

#[test]
fn a_named_file_or_folder_is_attached_and_any_other_word_stays_a_word() {
    let scenario = scenario().file("src/a b.rs", "fn main() {}").file("notes.md", "Some notes");
    let prompt =
        r#"Compare @"src/a b.rs" with @src, and ask @alice about @types/node and `@notes.md`."#;
    let outcome =
        scenario.clat(Script::new().done()).args(["exec", "--trust", prompt]).run().succeeded();
    let text = told(outcome.last_request());
    assert_contains(&text, "<file path=\"src/a b.rs\">\nfn main() {}\n</file>");
    assert_contains(&text, "<file path=\"src\">\na b.rs\n</file>");
    assert_lacks(&text, "Some notes");
    assert!(text.ends_with(prompt));
    assert_lacks(outcome.stderr, "not attached");
}

#[test]
fn what_the_model_may_not_read_is_not_attached_and_the_user_is_told() {
    let scenario = scenario()
        .file(".env", "KEY=hunter2")
        .file("../home/diary", "hunter3")
        .file("plan.txt", "hunter4")
        .file("src/a.bin", "hunter5\0")
        .file(".clat/rules.toml", "[[deny]]\nread = \"plan.txt\"\n");
    let clat = scenario.clat(Script::new().done());
    let outcome = clat
        .args(["exec", "--trust", "See @.env @~/diary @plan.txt:1 @src/a.bin @src/b.rs"])
        .run()
        .succeeded();
    assert_lacks(outcome.last_request().body.to_string(), "hunter");
    for path in [".env", "~/diary", "plan.txt:1", "src/a.bin", "src/b.rs"] {
        assert_contains(&outcome.stderr, &format!("@{path} is not attached."));
    }
}
