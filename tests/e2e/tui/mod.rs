//! The terminal interface, as the real binary shows it in an emulated window.

mod composer;
mod daily;
mod detaching;
mod dialogs;
mod extensions;
mod first_run;
mod hosted;
mod supervising;
mod terminal;
mod transcript;
mod workflows;

use std::ops::Deref;

use clat_testkit::{Exec, Outcome, Request, Running, Scenario, Script, Window};

const ESC: &str = "\x1b";
const UP: &str = "\x1b[A";
const DOWN: &str = "\x1b[B";
const LEFT: &str = "\x1b[D";
/// A dialog shows its keys once it takes them.
const ARMED: &str = "Esc ";

pub(crate) struct Tui {
    window: Window,
    clat: Running,
}

/// In a trusted project with the scripted model, once it is ready.
pub(crate) fn open(scenario: &Scenario, script: Script) -> Tui {
    open_with(scenario, script, (80, 24), |clat| clat)
}

pub(crate) fn open_with(
    scenario: &Scenario,
    script: Script,
    size: (u16, u16),
    adjust: impl FnOnce(Exec) -> Exec,
) -> Tui {
    let tui = Tui::launch(adjust(scenario.clat(script.titles("A title")).args(["--trust"])), size);
    tui.wait_for("% context");
    tui
}

fn ctrl(letter: char) -> String {
    char::from(letter as u8 & 0x1f).into()
}

impl Tui {
    fn launch(clat: Exec, (columns, rows): (u16, u16)) -> Self {
        let window = Window::open(columns, rows);
        Self { clat: clat.with(|command| window.host(command)).spawn(), window }
    }

    /// Types a line, and presses Enter once it shows.
    #[track_caller]
    fn enters(&self, line: &str) {
        self.types(line);
        self.wait_for(&format!("┃ {}", line.trim_end()));
        self.types("\r");
    }

    /// Sends a message and waits for the end of its run, which leaves `last_words` in sight.
    #[track_caller]
    pub(crate) fn asks(&self, message: &str, last_words: &str) {
        self.enters(message);
        self.settles_on(last_words);
    }

    #[track_caller]
    fn settles_on(&self, text: &str) {
        self.wait_until(&format!("it is idle and shows {text:?}"), |window| {
            let screen = window.screen();
            screen.contains(text) && screen.contains("% context") && !screen.contains(is_spinner)
        });
    }

    /// Waits until a dialog with this text takes keys.
    #[track_caller]
    fn dialog(&self, text: &str) {
        self.wait_until(&format!("a dialog shows {text:?}"), |window| {
            let screen = window.screen();
            screen.contains(text) && screen.lines().last().is_some_and(|hint| hint.contains(ARMED))
        });
    }

    #[track_caller]
    fn wait_for_no(&self, text: &str) {
        self.wait_until(&format!("{text:?} is gone"), |window| !window.screen().contains(text));
    }

    /// Those of the conversation.
    fn requests(&self) -> Vec<Request> {
        self.clat.server.requests().into_iter().filter(Request::has_tools).collect()
    }

    fn last_prompt(&self) -> String {
        self.requests().pop().unwrap().texts("user").pop().unwrap().into()
    }

    #[track_caller]
    fn quit(self) -> (Window, Outcome) {
        self.enters("/quit");
        let outcome = self.clat.wait().exited(0);
        self.window.wait_until("the terminal is given back", Window::is_pristine);
        (self.window, outcome)
    }
}

impl Deref for Tui {
    type Target = Window;

    fn deref(&self) -> &Window {
        &self.window
    }
}

fn is_spinner(character: char) -> bool {
    ('\u{2800}'..='\u{28ff}').contains(&character)
}

/// Without what differs from run to run.
fn steady(screen: &str) -> String {
    let word = |word: &str| {
        let is_number_before = |unit| {
            word.strip_suffix(unit).is_some_and(|number: &str| number.parse::<u32>().is_ok())
        };
        match word {
            _ if word.contains("/clat-test-") => "PROJECT".into(),
            _ if word.starts_with("http://127.0.0.1:") && !word.contains(":8080") => {
                "SERVER".into()
            }
            _ if word.len() == 8 && word.chars().all(|each| each.is_ascii_hexdigit()) => {
                "SESSION0".into()
            }
            _ if is_number_before('s') => "0s".into(),
            _ if is_number_before('%') && word != "100%" => "N%".into(),
            _ => word.replace(is_spinner, "*").replace(env!("CARGO_PKG_VERSION"), "VERSION"),
        }
    };
    let line = |line: &str| line.split(' ').map(word).collect::<Vec<_>>().join(" ");
    screen.lines().map(line).collect::<Vec<_>>().join("\n")
}

macro_rules! snapshot {
    ($name:literal, $screen:expr) => {
        insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
            insta::assert_snapshot!($name, super::steady(&$screen));
        })
    };
}
use snapshot;
