//! How each agent is pointed at the scripted model with its telemetry off, and what it calls its tools.

use std::env::{split_paths, var_os};
use std::path::{Path, PathBuf};
use std::process::Command;

use clat_testkit::{Said, Scenario};
use serde_json::{Value, json};

const PROMPT: &str = "Do the task.";

pub(super) struct Agent {
    pub(super) name: String,
    kind: Kind,
    /// CLAT's binary, or a peer's npm package.
    path: PathBuf,
}

#[derive(Clone, Copy)]
enum Kind {
    Clat,
    Codex,
    ClaudeCode,
    OpenCode,
    Pi,
    Dsh,
}

const PEERS: [(Kind, &str, &str); 5] = [
    (Kind::Codex, "Codex", "@openai/codex"),
    (Kind::ClaudeCode, "Claude Code", "@anthropic-ai/claude-code"),
    (Kind::OpenCode, "OpenCode", "opencode-ai"),
    (Kind::Pi, "pi", "@earendil-works/pi-coding-agent"),
    (Kind::Dsh, "DSH", "@deepseek-ai/dsh"),
];

impl Agent {
    /// The CLAT that is measured comes first.
    pub(super) fn installed() -> Vec<Self> {
        let clat = |name: &str, path| Self { name: name.into(), kind: Kind::Clat, path };
        let mut agents = vec![clat("CLAT", crate::binary().into())];
        agents.extend(var_os("OTHER_CLAT").map(|path| clat("The other CLAT", path.into())));
        let Some(prefixes) = var_os("PEERS") else { return agents };
        for (kind, name, package) in PEERS {
            let mut places = split_paths(&prefixes).map(|it| it.join("node_modules").join(package));
            let Some(path) = places.find(|place| place.is_dir()) else {
                println!("NOT RUN: no prefix in PEERS holds {package}.");
                continue;
            };
            let manifest = std::fs::read(path.join("package.json")).unwrap();
            let manifest: Value = serde_json::from_slice(&manifest).unwrap();
            let name = format!("{name} {}", manifest["version"].as_str().unwrap());
            agents.push(Self { name, kind, path });
        }
        agents
    }

    pub(super) fn shell(&self, script: &str) -> Said {
        let (tool, arguments) = match self.kind {
            Kind::Clat => ("run_command", json!({ "command": script })),
            Kind::Codex => ("exec_command", json!({ "cmd": script })),
            Kind::ClaudeCode => ("Bash", json!({ "command": script })),
            Kind::OpenCode | Kind::Pi => ("bash", json!({ "command": script })),
            Kind::Dsh => ("bash", json!({ "command": script, "description": "Print a mark" })),
        };
        Said::default().call(tool, arguments)
    }

    pub(super) fn read(&self, file: &Path) -> Said {
        let (tool, parameter) = match self.kind {
            Kind::Clat => ("read_file", "path"),
            Kind::Codex => return self.shell(&format!("cat {}", file.display())),
            Kind::ClaudeCode => ("Read", "file_path"),
            Kind::OpenCode => ("read", "filePath"),
            Kind::Pi => ("read", "path"),
            Kind::Dsh => ("read", "file_path"),
        };
        Said::default().call(tool, json!({ parameter: file }))
    }

    /// Runs one prompt in the scenario's project. `origin` is the model's address, without a path.
    pub(super) fn command(&self, scenario: &Scenario, origin: &str) -> Command {
        let url = format!("{origin}/v1");
        let start = |program: &Path| bare_command(program, scenario);
        let mut command;
        match self.kind {
            Kind::Clat => {
                command = start(&self.path);
                command.args(["exec", "--trust", "--yes"]);
                command.envs([("CLAT_BASE_URL", &url[..]), ("CLAT_MODEL", "scripted")]);
            }
            Kind::Codex => {
                scenario.write("../home/.codex/config.toml", crate::codex_settings(&url));
                command = start(&self.native_codex());
                command.args(["exec", "--sandbox", "workspace-write"]);
            }
            Kind::ClaudeCode => {
                command = start(&self.path.join("bin/claude.exe"));
                command.args(["--allowedTools", "Bash,Read", "--permission-mode", "dontAsk"]);
                command.args(["--model", "scripted", "--print"]);
                command.envs([("ANTHROPIC_BASE_URL", origin), ("ANTHROPIC_API_KEY", "none")]);
                command.env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
            }
            Kind::OpenCode => {
                configure_opencode(scenario, &url);
                command = start(&self.path.join("bin/opencode.exe"));
                command.arg("run");
                for feature in ["AUTOUPDATE", "LSP_DOWNLOAD", "MODELS_FETCH"] {
                    command.env(format!("OPENCODE_DISABLE_{feature}"), "1");
                }
            }
            Kind::Pi => {
                configure_pi(scenario, &url);
                command = start(Path::new("node"));
                command.arg(self.path.join("dist/bundle/cli.js"));
                command.args(["--model", "bench/scripted", "--print"]);
                command.envs([("PI_OFFLINE", "1"), ("PI_TELEMETRY", "0")]);
            }
            Kind::Dsh => {
                command = start(Path::new("node"));
                command.arg(self.path.join("lib/bin.js")).args(["--profile", "headless"]);
                command.envs([("DEEPSEEK_BASE_URL", &url[..]), ("DEEPSEEK_API_KEY", "none")]);
                command.env("DSH_TELEMETRY_MODE", "DISABLED");
            }
        }
        command.arg(PROMPT);
        command
    }

    /// Its launcher in Node would add a process and its start to Codex's figures.
    fn native_codex(&self) -> PathBuf {
        let arch = std::env::consts::ARCH;
        let package = if arch == "x86_64" { "codex-linux-x64" } else { "codex-linux-arm64" };
        self.path
            .with_file_name(package)
            .join(format!("vendor/{arch}-unknown-linux-musl/bin/codex"))
    }
}

/// It inherits nothing but `PATH`.
fn bare_command(program: &Path, scenario: &Scenario) -> Command {
    let temporary = scenario.path("../tmp");
    std::fs::create_dir_all(&temporary).unwrap();
    let mut command = Command::new(program);
    command.current_dir(scenario.path(".")).env_clear().env("PATH", var_os("PATH").unwrap());
    command.env("HOME", scenario.path("../home")).env("TMPDIR", temporary);
    command.envs([("SHELL", "/bin/bash"), ("LANG", "C.UTF-8"), ("DO_NOT_TRACK", "1")]);
    command
}

fn configure_opencode(scenario: &Scenario, url: &str) {
    let write = |name: &str, contents: Value| {
        scenario.write(&format!("../home/.config/opencode/{name}"), contents.to_string());
    };
    let provider = json!({
        "npm": "@ai-sdk/openai-compatible",
        "options": { "baseURL": url, "apiKey": "none" },
        "models": { "scripted": { "limit": { "context": 200_000, "output": 8192 } } },
    });
    write("opencode.json", json!({ "model": "bench/scripted", "provider": { "bench": provider } }));
    // Without these it would try to download its plugin SDK at every launch, and seem slower than it is.
    let needs = json!({ "dependencies": { "@opencode-ai/plugin": "*" } });
    write("package-lock.json", json!({ "packages": { "": needs } }));
    std::fs::create_dir_all(scenario.path("../home/.config/opencode/node_modules")).unwrap();
}

fn configure_pi(scenario: &Scenario, url: &str) {
    let provider = json!({
        "api": "openai-completions", "baseUrl": url, "apiKey": "none", "models": [{ "id": "scripted" }],
    });
    let models = json!({ "providers": { "bench": provider } });
    scenario.write("../home/.pi/agent/models.json", models.to_string());
}
