//! The test kit: a scripted model on loopback, and scenarios that put the real
//! binary or the real runtime in front of it.

#[cfg(target_os = "linux")]
mod api;
mod internet;
mod machine;
mod mounted;
mod outcome;
mod packages;
mod process;
mod protocols;
mod request;
mod scenario;
mod script;
mod server;
mod site;
mod terminal;
mod tls;
mod window;

use std::time::{Duration, Instant};

#[cfg(target_os = "linux")]
pub use internet::Internet;
pub use machine::Machine;
pub use mounted::{Mounted, Setup, test_packages};
pub use outcome::Outcome;
pub use packages::MCP_SERVER;
pub use process::{Exec, LANDLOCK_LIMIT, Running};
pub use protocols::{PROTOCOLS, Said};
pub use request::Request;
pub use scenario::Scenario;
pub use script::{Cue, Script, Step, call_delta, chunk, finish};
pub use server::Server;
pub use site::Site;
pub use terminal::Terminal;
pub use tls::{REMOTE_HOST, authority_pem};
pub use window::Window;

/// Only a test that is broken waits this long.
const PATIENCE: Duration = Duration::from_secs(180);

/// Waits for something that another process brings about.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn assert_contains(text: impl AsRef<str>, part: &str) {
    let text = text.as_ref();
    assert!(
        text.contains(part),
        "{part:?} is not in:\n{}",
        &text[..text.floor_char_boundary(4000)]
    );
}

#[track_caller]
pub fn assert_lacks(text: impl AsRef<str>, part: &str) {
    let text = text.as_ref();
    assert!(!text.contains(part), "{part:?} is in:\n{}", &text[..text.floor_char_boundary(4000)]);
}

/// Whether a process with exactly this command line exists.
pub fn is_running(command_line: &str) -> bool {
    let listing = std::process::Command::new("ps").args(["-A", "-o", "args"]).output().unwrap();
    String::from_utf8_lossy(&listing.stdout).lines().any(|line| line == command_line)
}
