//! The input is a line that another process sends over a session's socket.

#[path = "../../../kernel/socket/src/wire.rs"]
mod wire;

use serde::Serialize;
use serde::de::DeserializeOwned;

use self::wire::{Call, Greeting, Message, Purpose, Request};

pub(crate) fn feed(line: &[u8]) -> bool {
    if let Ok(Request { call: Call::StageImage(source), .. }) = serde_json::from_slice(line) {
        drop(source.decode());
    }
    [crosses::<Greeting>, crosses::<Purpose>, crosses::<Request>, crosses::<Message>]
        .map(|check| check(line))
        .contains(&true)
}

fn crosses<T: Serialize + DeserializeOwned>(line: &[u8]) -> bool {
    let Ok(message) = serde_json::from_slice::<T>(line) else { return false };
    let sent = serde_json::to_string(&message).expect("what was read can be sent");
    assert!(!sent.contains('\n'), "a message is one line");
    assert!(serde_json::from_str::<T>(&sent).is_ok(), "what is sent can be read");
    true
}
