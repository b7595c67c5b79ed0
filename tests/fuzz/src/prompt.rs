//! The input is a command file or a skill, a NUL, and the arguments that it is called with.

#[path = "../../../components/skills/src/template.rs"]
mod template;

use clat_plugin::definitions::{markdown, parse};

pub(crate) fn feed(bytes: &[u8]) -> bool {
    let input = String::from_utf8_lossy(bytes);
    let (text, arguments) = input.split_once('\0').unwrap_or((&input, ""));
    clat_protocol::diff_lines(text);
    for path in markdown::mentions(text) {
        assert!(!path.contains('\n'), "a path is on one line");
    }
    let Some(document) = parse(text) else { return false };
    let names = document.list("arguments");
    let template = template::Template::new(document.body, &names, Vec::new());
    let filled =
        template.fill(Some(arguments), |_, _| Ok(String::new())).expect("no command fails");
    if !document.body.contains(['$', '!']) {
        assert!(filled.starts_with(document.body), "a text with no placeholder stays as it is");
    }
    true
}
