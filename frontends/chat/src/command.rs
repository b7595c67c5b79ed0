//! What a message in a chat asks for. Only a whole message is a command.

use crate::state::Incoming;
use clat_protocol::{Answer, command_line};

pub(crate) const HELP: &str = "Write a task, with images if you like. While it runs, a message steers it.\n\n\
    /new: start a new session\n/status: the project, the model and the mode\n/stop: stop your run\n\
    /allow ID, /session ID, /always ID, /deny ID: answer an approval\n/answer ID TEXT: answer a question";

#[derive(PartialEq)]
pub(crate) enum Command<'a> {
    Prompt,
    New,
    Status,
    Stop,
    Help,
    Decide(&'a str, Answer),
    Reply(&'a str, &'a str),
    /// It gets these words, and never reaches the model.
    Refused(&'static str),
}

impl<'a> Command<'a> {
    pub(crate) fn of(message: &'a Incoming) -> Self {
        let (name, rest) = first_word(&message.text);
        match (name, first_word(rest)) {
            _ if !message.images.is_empty() => Self::Prompt,
            ("", _) => Self::Refused("CLAT reads text, transcribed voice and images, and no more."),
            ("/new", ("", _)) => Self::New,
            ("/status", ("", _)) => Self::Status,
            ("/stop", ("", _)) => Self::Stop,
            ("/help", ("", _)) => Self::Help,
            ("/pair", _) => Self::Refused("You are paired already."),
            ("/allow", (id, "")) => Self::Decide(id, Answer::Allow),
            ("/session", (id, "")) => Self::Decide(id, Answer::AllowForSession),
            ("/always", (id, "")) => Self::Decide(id, Answer::AllowAlways),
            ("/deny", (id, "")) => Self::Decide(id, Answer::Deny { feedback: None }),
            ("/answer", (id, text)) if !text.is_empty() => Self::Reply(id, text),
            _ if command_line(name).is_some() => {
                Self::Refused("That is no command as it stands. /help lists them.")
            }
            _ => Self::Prompt,
        }
    }

    /// It waits for the run before it.
    pub(crate) fn takes_turn(&self) -> bool {
        matches!(self, Self::Prompt | Self::New)
    }
}

fn first_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.trim().split_once(char::is_whitespace).unwrap_or((text.trim(), ""));
    (word, rest.trim())
}
