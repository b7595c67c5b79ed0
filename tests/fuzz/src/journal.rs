//! The input is a byte that says how it is framed, and a journal's lines after its header.

use std::fs;

use clat_journal::Sessions;
use clat_storage::StorageRoot;

const HEADER: &[u8] = br#"{"type":"session","version":0,"id":"s","createdAt":1,"cwd":"/p"}
"#;

pub(crate) fn feed(bytes: &[u8]) -> bool {
    let Some((framing, rest)) = bytes.split_first() else { return false };
    let frame = |bytes: &[u8]| {
        let mut compressor = zstd::bulk::Compressor::new(1).unwrap();
        compressor.include_checksum(true).and_then(|()| compressor.compress(bytes)).unwrap()
    };
    let (name, journal) = match framing {
        b'r' => ("session.jsonl", [HEADER, rest].concat()),
        b'z' => ("session.jsonl.zstd", [frame(HEADER), frame(rest)].concat()),
        _ => ("session.jsonl.zstd", [&frame(HEADER), rest].concat()),
    };
    let scratch = tempfile::tempdir().unwrap();
    let root = StorageRoot::inspect(scratch.path()).unwrap();
    let folder = root.sessions().join("--p--/s");
    fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join(name), &journal)).unwrap();

    let place = Sessions::inspect(&root).unwrap().find("/p", "s").unwrap();
    let _ = place.read_to_damage();
    let Ok(mut opened) = place.open("/p", "fuzz") else {
        assert_eq!(
            fs::read(folder.join(name)).unwrap(),
            journal,
            "what is refused is left as it is"
        );
        return false;
    };
    opened.journal.commit().unwrap();
    let (_, state) = place.read().expect("what was mended opens");
    assert_eq!(state.transcript, opened.state.transcript);
    true
}
