//! Words a job's report for the model, for people and for the journal.

use anstream::adapter::strip_str;
use clat_plugin::process::{Ending, Job, Refusal, Report};
use clat_plugin::{Reply, View, json};

/// `stopped` is the status of a job that this call stopped.
pub(crate) fn reply(Job(id): Job, report: Report, stopped: &str) -> Reply {
    let Report { ending, alive, output, refusals, enforcement } = report;
    let mut status = match ending {
        None => format!("Still running as session_id {id}"),
        Some(Ending::Exited(code)) => format!("Exit code {code}"),
        Some(Ending::Signalled(signal)) => format!("Killed by signal {signal}"),
        Some(Ending::Stopped) => stopped.into(),
        Some(Ending::Cancelled) => "Interrupted; it may have partly run".into(),
        Some(Ending::Expired) => "Stopped, as nobody had looked at it for a long time".into(),
    };
    if alive && ending.is_some() {
        status += &format!("; its background processes go on as session_id {id}");
    }
    let printed = match output.omitted {
        0 => plain(&(output.head + &output.tail)),
        bytes => format!(
            "{}\n[… {bytes} bytes left out …]\n{}",
            plain(&output.head),
            plain(&output.tail)
        ),
    };
    let labels: Vec<_> =
        refusals.iter().map(|refusal| format!("\n[sandbox: {}]", label(refusal))).collect();
    let tier = format!("sandbox: {}", enforcement.tier);
    let text = match printed.trim_end() {
        "" => format!("[{status}; no output]"),
        printed => format!("{printed}\n[{status}]"),
    };
    let output_lines = printed.trim_end().lines().count();
    let refused = match refusals.first() {
        None => String::new(),
        Some(Refusal::Network) => ", which refused the network".into(),
        Some(
            Refusal::Write(path)
            | Refusal::Secret(path)
            | Refusal::Pinned(path)
            | Refusal::Removed((path, _)),
        ) => format!(", which refused {path}"),
    };
    Reply::text(text + &labels.concat())
        .journal_as(format!("[{status}; {} bytes of output, which are not saved]", output.cursor))
        .summary(format!("{status} · {tier}{refused}"))
        .view(View::Terminal { text: printed })
        .facts(json!({
            "session_id": alive.then_some(id),
            "exit_code": if let Some(Ending::Exited(code)) = ending { Some(code) } else { None },
            "signal": if let Some(Ending::Signalled(signal)) = ending { Some(signal) } else { None },
            "stopped": matches!(ending, Some(Ending::Stopped)),
            "cancelled": matches!(ending, Some(Ending::Cancelled)),
            "output_lines": output_lines,
            "output_bytes": output.cursor,
            "output_truncated": output.omitted > 0,
            "sandbox": {
                "provider": enforcement.tier,
                "enforcement": enforcement.level,
                "policy_digest": enforcement.policy_digest,
            },
        }))
}

/// Without the colours and cursor movements that a terminal would have drawn.
fn plain(printed: &str) -> String {
    let printed = printed.replace("\r\n", "\n");
    if !printed.contains('\x1b') {
        return printed;
    }
    // Line by line, or a sequence that never ends would swallow all the rest.
    let lines = printed.split_inclusive(['\n', '\r']).map(|line| {
        let text = line.trim_end_matches(['\n', '\r']);
        format!("{}{}", strip_str(text), &line[text.len()..])
    });
    lines.collect()
}

fn label(refusal: &Refusal) -> String {
    let ask = |path: &str| format!("If it is needed, run again with paths={}.", json!([path]));
    match refusal {
        Refusal::Network => "the network is closed, and so are servers that were not started by \
                             your commands. If one is needed, run again with network=true."
            .into(),
        Refusal::Write(path) => format!("{path} is read-only to commands. {}", ask(path)),
        Refusal::Secret(path) => format!("{path} is a secret, hidden from commands. {}", ask(path)),
        Refusal::Pinned(path) => {
            format!(
                "{path} holds a protected or secret path, so only the user can move or delete it."
            )
        }
        Refusal::Removed((path, to)) => {
            format!("{path} is a protected path, so it was renamed to {to}.")
        }
    }
}
