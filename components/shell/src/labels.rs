//! Says what the sandbox has kept from a command, and how to ask for it.

use clat_plugin::json;
use clat_plugin::process::{Note, Refusal};

pub(crate) struct Label {
    /// For people. It completes "the sandbox, which …".
    pub(crate) short: String,
    /// For the model.
    pub(crate) text: String,
}

pub(crate) fn of(refusals: &[Refusal], notes: &[Note]) -> Vec<Label> {
    let mut variables = Vec::new();
    for note in notes {
        if let Note::Variable { name } = note {
            variables.push(name.as_str());
        }
    }
    let withheld = (!variables.is_empty()).then(|| Label {
        short: format!("withheld {}", variables.join(", ")),
        text: format!(
            "the command ran without the withheld variables {}. {}",
            variables.join(", "),
            ask("variables", &variables)
        ),
    });
    refusals
        .iter()
        .map(of_refusal)
        .chain(notes.iter().filter_map(of_note))
        .chain(withheld)
        .collect()
}

fn of_refusal(refusal: &Refusal) -> Label {
    let (subject, text) = match refusal {
        Refusal::Network => (
            "the network",
            "the network is closed, and so are servers that were not started by your commands. \
             If one is needed, run again with network=true."
                .into(),
        ),
        Refusal::Write(path) => {
            (&**path, format!("{path} is read-only to commands. {}", ask("paths", &[path])))
        }
        Refusal::Secret(path) => (
            &**path,
            format!(
                "{path} is a secret, hidden from commands, so this one neither read nor changed \
                 it and its result may be wrong. {} To change it, use paths.",
                ask("read_paths", &[path])
            ),
        ),
        Refusal::Pinned(path) => (
            &**path,
            format!(
                "{path} holds a protected or secret path, so only the user can move or delete it."
            ),
        ),
        Refusal::Removed((path, to)) => (
            &**path,
            format!(
                "{path} is a protected path, so it was renamed to {to}. {}",
                ask("paths", &[path])
            ),
        ),
    };
    Label { short: format!("refused {subject}"), text }
}

fn of_note(note: &Note) -> Option<Label> {
    let (short, text) = match note {
        Note::Closed { path } => (
            format!("refused {path}"),
            format!(
                "{path} is in a folder that is closed to commands, so it may look missing or \
                 empty. {} To write there, use paths.",
                ask("read_paths", &[path])
            ),
        ),
        Note::Restricted { path, rule } => (
            format!("refused {path}"),
            format!(
                "{rule} kept the command from {path}, so its result may be wrong. Do not work \
                 around it. If a program itself needs the file, name it in read_paths or paths, \
                 and the user is asked."
            ),
        ),
        Note::Filtered { path } => (
            format!("withheld the credentials in {path}"),
            format!(
                "the command got {path} less its credentials, and could not change it. {}",
                ask("read_paths", &[path])
            ),
        ),
        Note::Restored { path, kept } => (
            format!("put back {path}"),
            format!(
                "{path} is a protected path, so it was put back as it was{}. {}",
                kept.as_ref()
                    .map(|kept| format!(", and the change is in {kept}"))
                    .unwrap_or_default(),
                ask("paths", &[path])
            ),
        ),
        Note::Unrestored { path, why } => (
            format!("could not put back {path}"),
            format!(
                "{path} is a protected path that was changed, and could not be put back: {why}. Tell the user."
            ),
        ),
        Note::Connection { host, why } => (
            format!("made no connection to {host}"),
            format!("no connection to {host} was made. {why}"),
        ),
        Note::Published { port, at } if port == at => (
            format!("opened localhost:{at} to you"),
            format!("the user can open port {port} as localhost:{at}."),
        ),
        Note::Published { port, at } => (
            format!("opened port {port} to you as localhost:{at}"),
            format!(
                "port {port} is taken on the user's side, so they open it as localhost:{at}. \
                 Commands still use {port}."
            ),
        ),
        Note::Memory => (
            "stopped it for filling the memory".into(),
            "the command was killed, because its files in /dev/shm or /tmp were filling the \
             memory. Delete them."
                .into(),
        ),
        _ => return None,
    };
    Some(Label { short, text })
}

fn ask(argument: &str, values: &[&str]) -> String {
    format!("If it is needed, run again with {argument}={}.", json!(values))
}
