//! The real DSH. `DSH` is a folder that `install-dsh` has filled.

use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use clat_testkit::{Scenario, Server};
use serde_json::{Value, json};

/// DSH's web host.
pub(crate) struct WebHost {
    child: Child,
    pub(crate) url: String,
}

impl WebHost {
    pub(crate) fn start(scenario: &Scenario, model: &Server, home: &str, port: u16) -> Self {
        let mut child = Command::new(folder("DSH").join("node_modules/.bin/dsh"))
            .args(["web", "--no-open", "--port", &port.to_string()])
            .current_dir(scenario.path("."))
            .env_clear()
            .envs(variables(scenario, model, home))
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let url = lines.find_map(|line| Some(line.strip_prefix("dsh web: ")?.to_owned()));
        Self { child, url: url.expect("DSH did not start") }
    }

    #[track_caller]
    pub(crate) fn call(&self, method: &str, payload: Value) -> Value {
        let request = json!({ "type": "client-request", "rpcId": method, "method": method, "payload": payload });
        let output = Command::new("curl")
            .args(["-s", "--noproxy", "*", "-H", "content-type: application/json"])
            .args(["-d", &request.to_string(), &format!("{}/api/{method}", self.url)])
            .output();
        let mut reply: Value = serde_json::from_slice(&output.unwrap().stdout).unwrap();
        assert_eq!(reply["result"]["ok"], true, "{reply}");
        reply["result"]["value"].take()
    }
}

impl Drop for WebHost {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

pub(crate) fn folder(variable: &str) -> PathBuf {
    std::env::var_os(variable).unwrap_or_else(|| panic!("set {variable}")).into()
}

/// With these, `dsh` is on the `PATH`, and reaches nothing but the model.
pub(crate) fn variables(
    scenario: &Scenario,
    model: &Server,
    home: &str,
) -> [(&'static str, OsString); 7] {
    let programs = folder("DSH").join("node_modules/.bin");
    [
        ("PATH", format!("{}:{}", programs.display(), std::env::var("PATH").unwrap()).into()),
        ("HOME", scenario.path("../home").into()),
        ("DSH_HOME", scenario.path(home).into()),
        ("DSH_TELEMETRY_DISABLED", "1".into()),
        ("DEEPSEEK_API_KEY", "none".into()),
        ("DEEPSEEK_BASE_URL", model.url().into()),
        ("DEEPSEEK_SEARCH_BASE_URL", model.url().into()),
    ]
}
