//! `/commit`. The diff goes to the model alone, and so never fills the conversation.

use std::time::Duration;

use clat_plugin::process::{Command, Ending};
use clat_plugin::user::{self, Field};
use clat_plugin::{Error, Reply, Result, approve, command, model};

clat_plugin::export!(commands: [commit]);

const TIMEOUT: Duration = Duration::from_secs(120);
const MAX_OUTPUT_BYTES: u32 = 48 << 10;
const SURVEY: &str = "git diff --cached --quiet && exit 3
echo 'Recent subjects:'; git log -8 --format=%s 2>/dev/null
git diff --cached --stat --patch --no-ext-diff";
const NOTHING_STAGED: Ending = Ending::Exited(3);
const INSTRUCTIONS: &str = "Write the commit message for this diff, in the style of the recent subjects. \
    Give a subject of at most 60 characters, and a body only if the reason is not plain. Answer with the message alone.";

/// Commit what is staged, with a drafted message: /commit [what it is for]
#[command]
fn commit(hint: &str) -> Result<Reply> {
    let survey = run(SURVEY)?;
    let answer =
        model::sample(&model::Request::new(INSTRUCTIONS, format!("{hint}\n\n{survey}").trim()))?;
    let draft = answer.conclusion().trim_matches('`').trim();
    let (subject, body) = draft.split_once('\n').unwrap_or((draft, ""));
    let field = Field::Text { label: "Subject".into(), initial: subject.into() };
    let subject =
        user::ask("Commit with this message?", body.trim(), &[field])?.unwrap_or_default().concat();
    if subject.trim().is_empty() {
        return Ok(Reply::text("Nothing was committed."));
    }
    let message = format!("{subject}\n\n{}", body.trim());
    let script = shlex::try_join(["git", "commit", "-m", message.trim()])
        .map_err(|error| Error::Invalid(error.to_string()))?;
    run(&script).map(Reply::text)
}

fn run(script: &str) -> Result<String> {
    let (_, report) = approve(Command::new(script))?.run(TIMEOUT, MAX_OUTPUT_BYTES)?;
    let gap = if report.output.omitted > 0 { "\n[…]\n" } else { "" };
    let output = [&report.output.head, gap, &report.output.tail].concat();
    match report.ending {
        Some(Ending::Exited(0)) => Ok(output.trim().into()),
        Some(NOTHING_STAGED) => {
            Err(Error::Invalid("Nothing is staged. Use `git add` first.".into()))
        }
        _ => Err(Error::Failed(format!("git failed:\n{}", output.trim()))),
    }
}
