//! The `run_command` tool.

use std::time::Duration;

use clat_plugin::process::{self, Command, Ending, Outcome};
use clat_plugin::{Reply, Result, View, approve, json, tool};
use schemars::JsonSchema;
use serde::Deserialize;

clat_plugin::export!(tools: [run_command]);

const MAX_OUTPUT_BYTES: u32 = 32 << 10;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Sandbox {
    Auto,
    Required,
    Off,
}

/// Run a shell command in the project's root and wait for it to end. It gets no
/// input, and the middle of long output is left out.
#[tool(effect = Execute)]
fn run_command(
    #[arg(alias = "cmd", journal_limit = 65536)] command: String,
    #[arg(default = 120, min = 1, max = 600)] timeout_seconds: u64,
    /// Set if the command needs the network.
    #[arg(default = false)]
    network: bool,
    #[arg(default = "auto")] sandbox: Sandbox,
) -> Result<Reply> {
    let sandbox = match sandbox {
        Sandbox::Auto => process::Sandbox::Auto,
        Sandbox::Required => process::Sandbox::Required,
        Sandbox::Off => process::Sandbox::Off,
    };
    let command = approve(Command { script: command, network, sandbox })?;
    let Outcome { ending, output } =
        command.run(Duration::from_secs(timeout_seconds), MAX_OUTPUT_BYTES)?;

    let status = match ending {
        Ending::Exited(code) => format!("Exit code {code}"),
        Ending::Signalled(signal) => format!("Killed by signal {signal}"),
        Ending::TimedOut => format!("Timed out after {timeout_seconds} s and was killed"),
        Ending::Cancelled => "Interrupted by the user; it may have partly run".into(),
    };
    let printed = match output.omitted {
        0 => output.head + &output.tail,
        bytes => format!("{}\n[… {bytes} bytes left out …]\n{}", output.head, output.tail),
    };
    let text = match printed.trim_end() {
        "" => format!("[{status}; no output]"),
        printed => format!("{printed}\n[{status}]"),
    };
    Ok(Reply::text(text)
        .journal_as(format!("[{status}; {} bytes of output, which are not saved]", output.total))
        .summary(status)
        .view(View::Terminal { text: printed })
        .facts(json!({
            "exit_code": if let Ending::Exited(code) = ending { Some(code) } else { None },
            "timed_out": ending == Ending::TimedOut,
            "output_bytes": output.total,
            "output_truncated": output.omitted > 0,
        })))
}
