//! Asks for approvals on the terminal, one at a time.

use std::collections::VecDeque;
use std::io::{self, IsTerminal};
use std::thread;

use clat_protocol::{Answer, ApprovalRequest, RunEvent};
use rustix::termios::{QueueSelector, tcflush};
use tokio::sync::oneshot;
use tokio::sync::oneshot::error::TryRecvError;

use crate::activity::{self, Style};

#[derive(Default)]
pub(crate) struct Questions {
    waiting: VecDeque<ApprovalRequest>,
    /// The first of them is on screen.
    is_shown: bool,
    /// A read cannot be cancelled, so that of a withdrawn question serves the next.
    typed: Option<oneshot::Receiver<String>>,
}

impl Questions {
    pub(crate) fn update(&mut self, event: &RunEvent) {
        match event {
            RunEvent::ApprovalRequested { request } => self.waiting.push_back(request.clone()),
            RunEvent::ApprovalResolved { id, .. } => {
                if self.is_shown && self.waiting.front().is_some_and(|shown| shown.id == *id) {
                    self.is_shown = false;
                    activity::line("");
                }
                self.waiting.retain(|request| request.id != *id);
            }
            _ => {}
        }
    }

    /// Resolves to a request's id and its answer. Never, while none is waiting.
    pub(crate) async fn answered(&mut self) -> (String, Answer) {
        let Some(request) = self.waiting.front() else { return std::future::pending().await };
        let answer = loop {
            if !self.is_shown {
                request.preview.iter().for_each(|view| activity::draw(view, None));
                discard_typed_ahead();
                // A line that an earlier read has got already was typed ahead too.
                self.typed.take_if(|typed| !matches!(typed.try_recv(), Err(TryRecvError::Empty)));
                ask(request);
                self.is_shown = true;
            }
            let line = self.typed.get_or_insert_with(read_line).await.unwrap_or_default();
            (self.typed, self.is_shown) = (None, false);
            break match line.trim().to_lowercase().as_str() {
                "y" | "yes" => Answer::Allow,
                "s" | "session" if request.offers_session => Answer::AllowForSession,
                "a" | "always" if request.rules.is_empty() => {
                    activity::line("  No standing rule can cover this.");
                    continue;
                }
                "a" | "always" => Answer::AllowAlways,
                "" | "n" | "no" => Answer::Deny { feedback: None },
                _ => Answer::Deny { feedback: Some(line.trim().into()) },
            };
        };
        let id = request.id.clone();
        self.waiting.pop_front();
        (id, answer)
    }
}

/// Whether a person sees both what was printed and the question, which goes to standard error.
pub fn can_confirm() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal() && io::stderr().is_terminal()
}

/// Asks a question outside any project.
pub fn confirm(question: &str) -> bool {
    discard_typed_ahead();
    activity::write(Style::Yellow, question, " ");
    let line = io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
    matches!(line.trim().to_lowercase().as_str(), "y" | "yes")
}

/// What was typed before a question was on screen does not answer it.
fn discard_typed_ahead() {
    if let Err(error) = tcflush(io::stdin(), QueueSelector::IFlush) {
        tracing::debug!(%error, "what was typed ahead was not discarded");
    }
}

fn ask(request: &ApprovalRequest) {
    let rules: Vec<_> = request.rules.iter().map(ToString::to_string).collect();
    if request.offers_session {
        activity::styled(Style::Dim, "  s: allow it for this session");
    }
    if !rules.is_empty() {
        let offer = format!("  a: always allow {} in this project", rules.join(" and "));
        activity::styled(Style::Dim, &offer.replace('\n', "\\n"));
    }
    let keys = match rules.is_empty() {
        true => "[y/N]",
        false if request.offers_session => "[y/s/a/N]",
        false => "[y/a/N]",
    };
    let question = format!("  {} {keys}", request.question());
    activity::write(Style::Yellow, &question.replace('\n', "\\n"), " ");
}

/// On a thread of its own, since a read of the terminal cannot be cancelled.
fn read_line() -> oneshot::Receiver<String> {
    let (sender, typed) = oneshot::channel();
    thread::spawn(move || {
        let mut line = String::new();
        if io::stdin().read_line(&mut line).is_ok() && line.ends_with('\n') {
            let _ = sender.send(line);
        } else {
            activity::line("");
        }
    });
    typed
}
