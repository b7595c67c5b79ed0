//! The input is a bundle without its mark and length: the list of files, a newline, and their bytes.

#[path = "../../../market/src/package/bundle.rs"]
mod format;
#[path = "../../../market/src/package/tree.rs"]
mod tree;

use std::fs;

use sha2::{Digest, Sha256};

struct Candidate {
    tree: tree::Tree,
}

pub(crate) fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

pub(crate) fn feed(bytes: &[u8]) -> bool {
    let scratch = tempfile::tempdir().unwrap();
    let place = |name| scratch.path().join(name);
    let framed = match bytes.iter().position(|&byte| byte == b'\n') {
        Some(end) => {
            [b"CLATPKG1", &(end as u32).to_be_bytes()[..], &bytes[..end], &bytes[end + 1..]]
                .concat()
        }
        None => bytes.into(),
    };
    fs::write(place("given"), framed).unwrap();
    let unpacked = format::unpack(&place("given"), &place("a/b"));
    let mut files = walkdir::WalkDir::new(scratch.path())
        .into_iter()
        .flatten()
        .filter(|entry| !entry.file_type().is_dir());
    assert!(
        files.all(|file| file.path() == place("given") || file.path().starts_with(place("a/b")))
    );

    let Ok(tree) = unpacked else { return false };
    let digest = tree.digest();
    Candidate { tree }.pack(&place("again")).unwrap();
    assert_eq!(format::unpack(&place("again"), &place("c")).unwrap().digest(), digest);
    true
}
