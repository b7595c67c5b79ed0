//! `apply_patch`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use clat_testkit::{Scenario, assert_contains};
use serde_json::json;

use crate::scenario;

#[track_caller]
fn apply(scenario: &Scenario, body: &str) -> String {
    scenario.call(
        "apply_patch",
        json!({ "patch": format!("*** Begin Patch\n{body}\n*** End Patch\n") }),
    )
}

#[track_caller]
fn check(before: &str, hunks: &str, after: &str) -> String {
    let scenario = scenario().file("f", before);
    let result = apply(&scenario, &format!("*** Update File: f\n{hunks}"));
    assert_eq!(scenario.read("f"), after, "{result}");
    result
}

#[test]
fn one_patch_adds_updates_moves_and_deletes() {
    let scenario = scenario().file("keep", "a\nb\n").file("old.sh", "echo 1\n").file("gone", "x");
    fs::set_permissions(scenario.path("old.sh"), Permissions::from_mode(0o755)).unwrap();
    let result = apply(
        &scenario,
        "*** Add File: new/file\n+one\n+\n+two\n\n*** Update File: keep\n@@\n a\n-b\n+B\n\
         *** Update File: old.sh\n*** Move to: bin/new.sh\n@@\n-echo 1\n+echo 2\n*** Delete File: gone",
    );

    assert_eq!(
        result,
        "Added new/file.\nUpdated keep.\nMoved old.sh to bin/new.sh.\nDeleted gone."
    );
    assert_eq!(
        ["new/file", "keep", "bin/new.sh"].map(|path| scenario.read(path)),
        ["one\n\ntwo\n", "a\nB\n", "echo 2\n"]
    );
    assert!(!scenario.has("old.sh") && !scenario.has("gone"));
    assert_eq!(scenario.path("bin/new.sh").metadata().unwrap().permissions().mode() & 0o777, 0o755);
}

#[test]
fn one_bad_section_changes_nothing() {
    let sections = [
        ("*** Update File: b\n-missing\n+x", "hunk 1 does not match"),
        ("*** Update File: c\n-x\n+y", "c does not exist"),
        ("*** Add File: b\n+x", "already exists"),
        ("*** Add File: b/inside\n+x", "Not a directory"),
        ("*** Add File: ../outside\n+x", "outside the project"),
        ("*** Update File: b\n*** Move to: a", "a already exists"),
        ("*** Delete File: link", "is a link to b"),
        ("*** Update File: b\nb", "Line 8 of the patch must start with a space"),
    ];
    for (section, expected) in sections {
        let scenario = scenario().file("a", "a\n").file("b", "b\n").link("link", "b");
        assert_contains(
            apply(
                &scenario,
                &format!("*** Update File: a\n-a\n+A\n*** Add File: new/n\n+n\n{section}"),
            ),
            expected,
        );
        assert_eq!(scenario.call("list_files", json!({})), "a\nb\nlink (link)");
        assert_eq!((scenario.read("a"), scenario.read("b")), ("a\n".into(), "b\n".into()));
    }
}

#[test]
fn a_file_may_appear_in_several_sections() {
    check("a\nb\n", "-a\n+A\n*** Update File: ./f\n-b\n+B", "A\nB\n");
    let scenario = scenario().file("f", "old\n");
    apply(&scenario, "*** Delete File: f\n*** Add File: f\n+new");
    assert_eq!(scenario.read("f"), "new\n");
}

#[test]
fn line_endings_and_the_byte_order_mark_are_the_files_own() {
    check("a\r\nb\r\nc\r\n", "@@\n-a\n-b\n+x\n+y\n+z\n c", "x\r\ny\r\nz\r\nc\r\n");
    check("a\nb\r\nc\n", "@@\n a\n b\n-c\n+C", "a\nb\r\nC\n");
    check("a\nb\n", "@@\r\n-a\r\n+A\r", "A\nb\n");
    check("\u{feff}a\nb\n", "@@\n-a\n+A", "\u{feff}A\nb\n");
    check("\u{feff}a\n", "@@\n+top\n a", "\u{feff}top\na\n");
}

#[test]
fn a_file_without_a_final_newline_gains_none() {
    check("a\nb", "@@\n-a\n+A\n b", "A\nb");
    check("a\nb", "@@\n b\n+c", "a\nb\nc");
    check("a\r\nb", "@@\n+c\n*** End of File", "a\r\nb\r\nc");
    check("a\nb", "@@\n a\n-b\n\\ No newline at end of file", "a\n");
    check("a\n", "@@\n-a\n+a\n\\ No newline at end of file", "a");
    check("", "@@\n+a", "a\n");
}

#[test]
fn a_hunk_lands_in_one_place_or_nowhere() {
    let twice = "fn a() {\n    go();\n}\nfn b() {\n    go();\n}\n";
    let second = "fn a() {\n    go();\n}\nfn b() {\n    stop();\n}\n";
    assert_contains(
        check(twice, "@@\n-    go();\n+    stop();", twice),
        "more than one place (lines 2 and 5)",
    );
    check(twice, "@@ fn b() {\n-    go();\n+    stop();", second);
    check(twice, "@@\n-    go();\n+    stop();\n }\n*** End of File", second);
    check("a\nb\nc\n", "@@\n-c\n+C\n@@\n-a\n+A", "A\nb\nC\n");
}

#[test]
fn the_usual_slips_of_form_are_accepted() {
    check("a\n\nb \nc\n", "@@ -7,4 +7,4 @@\n a\n\n b\n-c\n+$& $1", "a\n\nb \n$& $1\n");
    let scenario = scenario().file("f", "a\n");
    scenario.call(
        "apply_patch",
        json!({ "input": "```\n*** Begin Patch\n*** Update File: f\n-a\n+b\n*** End Patch\n```" }),
    );
    assert_eq!(scenario.read("f"), "b\n");
}

#[test]
fn spaces_for_tabs_are_pointed_out() {
    let file = "all:\n\techo\n";
    assert_contains(
        check(file, "@@\n all:\n-    echo\n+    true", file),
        "Line 2 is indented with tabs",
    );
}

#[test]
fn a_patch_that_may_be_cut_off_is_refused() {
    let scenario = scenario().file("f", "a\n");
    let result = scenario
        .call("apply_patch", json!({ "patch": "*** Begin Patch\n*** Update File: f\n-a\n+b" }));
    assert_contains(result, "no `*** End Patch`");
    assert_eq!(scenario.read("f"), "a\n");
}

#[test]
fn an_anchor_binds_the_hunk_to_its_block() {
    let file = "def a():\n    return 1 \n\ndef b():\n    return 1\n    return 2\n";
    check(file, "@@ def a():\n-    return 1\n+    return 9", &file.replacen("1 ", "9", 1));
    assert_contains(
        check(file, "@@ def a():\n-    return 2\n+    x", file),
        "not under its @@ line",
    );
    assert_contains(check(file, "@@ def c():\n-    return 2\n+    x", file), "none like it");
    assert_contains(check(file, "@@\n-def b():\n+x\n*** End of File", file), "not at the end");
    let twins = "class A:\n    x\n    x\n";
    assert_contains(check(twins, "@@ class A:\n-    x\n+    y", twins), "more than one place");
}

#[test]
fn added_lines_with_no_context_go_where_the_patch_says() {
    check("a\nb\n", "@@ a\n+new", "a\nnew\nb\n");
    check("a\nb\n", "@@\n a\n@@\n+new", "a\nnew\nb\n");
    assert_contains(check("a\n", "@@ -0,0 +1 @@\n+new", "a\n"), "nothing says where");
}
