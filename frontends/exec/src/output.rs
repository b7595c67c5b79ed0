//! Sends each event to the stream that it belongs on.

use std::io::{self, Write};

use clat_protocol::{Envelope, RunEvent, View, printable};
use serde::Serialize;

use crate::Options;
use crate::activity::{self, Activity};
use crate::answer::AnswerText;

pub(crate) struct Output {
    /// None unless each reply is written as it comes.
    text: Option<AnswerText>,
    is_json: bool,
    /// The latest reply, or what a component has shown in its place, as a plan or a review.
    pub(crate) last_words: String,
    activity: Option<Activity>,
}

impl Output {
    pub(crate) fn new(options: Options) -> Self {
        Self {
            text: (!options.json && !options.only_final).then(|| AnswerText::new(options.quiet)),
            is_json: options.json,
            last_words: String::new(),
            activity: (!options.json && !options.quiet).then(|| Activity::new(options.yes)),
        }
    }

    pub(crate) fn show(&mut self, event: &RunEvent) -> io::Result<()> {
        let written = match &mut self.text {
            Some(text) => text.show(event),
            None if self.is_json => write_json(event),
            None => Ok(()),
        };
        match event {
            RunEvent::ModelRequested { .. } => self.last_words.clear(),
            RunEvent::ViewShown { view: View::Markdown { text } } => {
                self.last_words.clone_from(text)
            }
            RunEvent::RunCompleted { output, .. } if self.last_words.is_empty() => {
                self.last_words.clone_from(output)
            }
            _ => {}
        }
        self.activity.iter_mut().for_each(|activity| activity.show(event));
        // A warning is not status, so `--quiet` keeps it.
        if let (RunEvent::Notice { message }, false) = (event, self.is_json) {
            activity::styled(activity::Style::Yellow, message);
        }
        // It may be all that the run has to show, as a plan is.
        match event {
            RunEvent::ViewShown { view: View::Markdown { text } } if self.text.is_some() => {
                written.and(write(&(printable(text.trim_end()) + "\n")))
            }
            _ => written,
        }
    }

    /// Resolves when text that was held back has been written.
    pub(crate) async fn release_when_due(&mut self) -> io::Result<()> {
        match &mut self.text {
            Some(text) => text.release_when_due().await,
            None => std::future::pending().await,
        }
    }
}

/// Follows the teardown, so it is the real outcome.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum ExecEvent<'a> {
    ExecCompleted { exit_code: u8 },
    ExecFailed { exit_code: u8, message: &'a str },
}

pub(crate) fn report_exit(exit_code: u8, message: Option<&str>, json: bool) -> u8 {
    message.inspect(|message| activity::line(&format!("clat: {message}")));
    let event = match message {
        None => ExecEvent::ExecCompleted { exit_code },
        Some(message) => ExecEvent::ExecFailed { exit_code, message },
    };
    if json && write_json(&event).is_err() { exit_code.max(1) } else { exit_code }
}

fn write_json(event: &impl Serialize) -> io::Result<()> {
    write(&Envelope::new(event).to_line()?)
}

pub(crate) fn write(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(text.as_bytes())?;
    stdout.flush()
}

/// Writes the last line of a command's output.
pub(crate) fn finish_with(text: &str) -> crate::Exit {
    match write(&format!("{text}\n")) {
        Ok(()) => crate::Exit::Success,
        Err(error) => crate::Exit::Failure(format!("cannot write to standard output: {error}")),
    }
}
