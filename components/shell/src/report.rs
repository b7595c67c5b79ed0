//! Words a job's report for the model, for people and for the journal.
//!
//! Another component gets only the text. So `review` and `skills` go by the wording of the exit
//! code and of no output, and `review` by that of a cut.

use clat_plugin::process::{Ending, Job, Output, Report};
use clat_plugin::{Reply, Result, View, json};

use crate::labels::{self, Label};
use crate::plain::{every_frame, plain};

pub(crate) const RUN_OUTPUT_BYTES: u32 = 32 << 10;
const MAX_WORD_CHARS: usize = 256;
/// All that the kernel holds, since much of it may be frames that collapse.
const HELD_BYTES: u32 = 256 << 10;

/// What is new of a job.
pub(crate) struct Reading {
    job: Job,
    report: Report,
    labels: Vec<Label>,
    /// The start of the output, or all of it.
    head: String,
    cut: Option<Cut>,
    /// How many lines were drawn over.
    redrawn: usize,
    /// If any is left out: the name that all of the output is kept under, or why it is not.
    kept: Option<Result<String>>,
    /// It has not ended in the time that it was given.
    pub(crate) is_overdue: bool,
}

struct Cut {
    bytes: u64,
    tail: String,
}

impl Reading {
    pub(crate) fn of(job: Job, max_bytes: u32) -> Result<Self> {
        let (report, notes) = job.read_with_notes(HELD_BYTES)?;
        let (head, cut) = fit(&report.output, max_bytes as usize);
        let cut = cut.map(|(bytes, tail)| Cut { bytes, tail });
        let redrawn =
            [&report.output.head, &report.output.tail].map(|it| redrawn_lines(it)).iter().sum();
        let kept = (cut.is_some() || redrawn > 0).then(|| job.keep_output());
        Ok(Self {
            job,
            labels: labels::of(&report.refusals, &notes),
            report,
            head,
            cut,
            redrawn,
            kept,
            is_overdue: false,
        })
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.report.ending.is_some()
    }

    pub(crate) fn is_alive(&self) -> bool {
        self.report.alive
    }

    pub(crate) fn text(&self) -> String {
        let way_to_rest = self.kept.as_ref().map(|kept| match kept {
            Ok(name) => format!(" read_output has all of it, with name=\"{name}\"."),
            Err(error) => format!(" {}", error.message()),
        });
        let status = self.status();
        let way_to_rest = way_to_rest.unwrap_or_default();
        let mut text = match self.printed(&way_to_rest).trim_end() {
            "" => format!("[{status}; no output]"),
            printed => format!("{printed}\n[{status}]"),
        };
        if self.redrawn > 0 {
            text += &format!("\n[… {} lines were drawn over …{way_to_rest}]", self.redrawn);
        }
        self.labels.iter().fold(text, |text, label| format!("{text}\n[sandbox: {}]", label.text))
    }

    /// `advice` is for the model, if the job still runs.
    pub(crate) fn into_reply(self, advice: &str) -> Reply {
        let (status, printed) = (self.status(), self.printed(""));
        let advice = Some(advice).filter(|advice| !advice.is_empty() && !self.has_ended());
        let text = self.text() + &advice.map(|it| format!("\n[{it}]")).unwrap_or_default();
        let refused = self.labels.first().map(|label| format!(" · the sandbox {}", label.short));
        let Report { ending, alive, output, enforcement, .. } = self.report;
        let has_failed = self.is_overdue || !matches!(ending, None | Some(Ending::Exited(0)));
        let weakness = match enforcement.level.as_str() {
            "full" => String::new(),
            _ => format!(" · sandbox: {}", enforcement.tier),
        };
        let overdue = if self.is_overdue { "Timed out · " } else { "" };
        let output_lines = printed.trim_end().lines().count();
        Reply::text(text)
            .journal_as(format!("[{status}; {} bytes of output, which are not saved]", output.cursor))
            .summary(format!("{overdue}{}{weakness}{}", status.replace("session_id", "job"), refused.unwrap_or_default()))
            .view(View::Terminal { text: printed })
            .facts(json!({
                "session_id": alive.then_some(self.job.0),
                "exit_code": if let Some(Ending::Exited(code)) = ending { Some(code) } else { None },
                "signal": if let Some(Ending::Signalled(signal)) = ending { Some(signal) } else { None },
                "stopped": matches!(ending, Some(Ending::Stopped)),
                "cancelled": matches!(ending, Some(Ending::Cancelled)),
                "has_failed": has_failed,
                "output_lines": output_lines,
                "output_bytes": output.cursor,
                "output_truncated": self.cut.is_some(),
                "sandbox": {
                    "provider": enforcement.tier,
                    "enforcement": enforcement.level,
                    "policy_digest": enforcement.policy_digest,
                },
            }))
    }

    fn status(&self) -> String {
        let status = status(self.job, self.report.ending);
        match self.has_ended() && self.is_alive() {
            true => {
                format!("{status}; its background processes go on as session_id {}", self.job.0)
            }
            false => status,
        }
    }

    fn printed(&self, way_to_rest: &str) -> String {
        match &self.cut {
            None => self.head.clone(),
            Some(Cut { bytes, tail, .. }) => {
                format!("{}\n[… {bytes} bytes left out …{way_to_rest}]\n{tail}", self.head)
            }
        }
    }
}

pub(crate) fn status(Job(id): Job, ending: Option<Ending>) -> String {
    match ending {
        None => format!("Still running as session_id {id}"),
        Some(Ending::Exited(code)) => format!("Exit code {code}"),
        Some(Ending::Signalled(signal)) => format!("Killed by signal {signal}"),
        Some(Ending::Stopped) => "Terminated".into(),
        Some(Ending::Cancelled) => "Interrupted; it may have partly run".into(),
        Some(Ending::Expired) => "Stopped, as nobody had looked at it for a long time".into(),
    }
}

fn redrawn_lines(printed: &str) -> usize {
    match printed.contains('\r') {
        true => every_frame(printed).lines().count().saturating_sub(plain(printed).lines().count()),
        false => 0,
    }
}

/// The start of the output, and if that is not all, how much is left out and the end.
fn fit(output: &Output, max_bytes: usize) -> (String, Option<(u64, String)>) {
    let (mut head, mut tail) = match output.omitted {
        0 => (plain(&[&*output.head, &*output.tail].concat()), String::new()),
        _ => (plain(&output.head), plain(&output.tail)),
    };
    if output.omitted == 0 && head.len() <= max_bytes {
        return (head, None);
    }
    let rest = head.split_off(head.floor_char_boundary(max_bytes / 2));
    let mut bytes = output.omitted;
    if output.omitted == 0 {
        tail = rest;
    } else {
        bytes += rest.len() as u64;
    }
    let start = tail.ceil_char_boundary(tail.len().saturating_sub(max_bytes / 2));
    // Half a word misleads, and a filter would not know half a secret.
    let start = start + partial_word(tail[start..].chars());
    let partial = partial_word(head.chars().rev());
    head.truncate(head.len() - partial);
    (head, Some((bytes + (start + partial) as u64, tail.split_off(start))))
}

/// The bytes before the first space, unless the word is longer than any token.
fn partial_word(characters: impl Iterator<Item = char>) -> usize {
    let word = characters.take(MAX_WORD_CHARS).take_while(|it| !it.is_whitespace());
    let (count, bytes) = word.fold((0, 0), |(count, bytes), it| (count + 1, bytes + it.len_utf8()));
    if count == MAX_WORD_CHARS { 0 } else { bytes }
}
