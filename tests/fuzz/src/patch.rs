//! The input is a patch, a NUL, and the file that it is applied to.

#[path = "../../../components/files/src/patch/hunk.rs"]
mod hunk;
#[path = "../../../components/files/src/patch/parse.rs"]
mod parse;

use crate::document::{Document, normalize};

pub(crate) fn feed(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    let (patch, file) = text.split_once('\0').unwrap_or((&text, ""));
    let (patch, Ok(mut document)) = (normalize(patch), Document::decode("f", file.as_bytes()))
    else {
        return false;
    };
    assert_eq!(document.encode(), file.as_bytes(), "a file that is not edited keeps its bytes");
    let Ok(sections) = parse::parse(&patch) else { return false };
    let applied = sections.iter().all(|section| match section {
        parse::Section::Update { hunks, .. } => hunk::apply_all(&mut document, hunks).is_ok(),
        _ => true,
    });
    assert!(Document::decode("f", &document.encode()).is_ok(), "an edited file is still text");
    applied
}
