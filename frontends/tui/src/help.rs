//! The commands that only a terminal has, and `/help`.

use clat_protocol::{CommandSpec, Row, View};

const COMMANDS: &[(&[&str], &str)] = &[
    (&["attach"], "Attach images to the next message: /attach PATH…"),
    (&["paste-image", "pi"], "Attach the clipboard's image"),
    (&["image"], "Change the attached images: /image remove N, /image move N PLACE"),
    (&["attach-clear", "ac"], "Remove all attached images"),
    (&["changes"], "Go through the session's changes, comment on them or take some back"),
    (&["detach", "bg"], "Leave the terminal, and let the work go on"),
    (&["help"], "Show the commands and keys"),
    (&["quit", "exit"], "Leave CLAT"),
];

const KEYS: &[(&str, &str)] = &[
    ("Enter", "Send; during a run, steer it"),
    ("Shift+Enter, Ctrl+J", "New line"),
    ("Ctrl+Q", "Send once the run has ended"),
    ("Esc", "Take back a queued message, cancel the run, or clear"),
    ("Ctrl+C", "Cancel the run, clear, or quit"),
    ("Ctrl+B", "Send the running command to the background"),
    ("@", "Attach a file"),
    ("!cmd, !!cmd", "Run a command and show the model; keep it private"),
    ("Up, Down, Ctrl+R", "Step through or search what you have typed"),
    ("Ctrl+O, Ctrl+F", "Page through or search the whole transcript"),
    ("Ctrl+T", "Show or fold reasoning"),
    ("Shift+Tab", "Switch between Project Write and Read Only"),
    ("Alt+T", "Next reasoning level"),
    ("Ctrl+S, Alt+C", "Show every live session; go through the changes"),
    ("Ctrl+G", "Write in $EDITOR"),
    ("Ctrl+V", "Paste an image"),
];

/// The session's commands, then the terminal's own.
pub(crate) fn catalogue(shared: &[CommandSpec]) -> Vec<CommandSpec> {
    let own = COMMANDS.iter().map(|&(names, description)| CommandSpec::new(names, description));
    shared.iter().cloned().chain(own).collect()
}

pub(crate) fn views(commands: &[CommandSpec]) -> Vec<View> {
    let row = |name: String, meaning: &str| Row {
        cells: vec![name, meaning.into()],
        actions: Vec::new(),
    };
    let table = |heading: &str, rows| View::Table {
        columns: vec![heading.into(), "What it does".into()],
        rows,
    };
    let commands =
        commands.iter().map(|command| row(format!("/{}", command.name), &command.description));
    let keys = KEYS.iter().map(|&(keys, meaning)| row(keys.into(), meaning));
    vec![table("Command", commands.collect()), table("Key", keys.collect())]
}
