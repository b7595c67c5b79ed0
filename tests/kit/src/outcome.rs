//! What a finished process left to look at.

use serde_json::Value;

use crate::Request;

#[derive(Debug)]
pub struct Outcome {
    /// None if a signal killed it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub requests: Vec<Request>,
}

impl Outcome {
    #[track_caller]
    pub fn succeeded(self) -> Self {
        self.exited(0)
    }

    #[track_caller]
    pub fn exited(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn last_request(&self) -> &Request {
        self.requests.last().expect("no request was made")
    }

    /// The tool results that the model was last sent.
    #[track_caller]
    pub fn results(&self) -> Vec<String> {
        self.last_request().texts("tool").into_iter().map(Into::into).collect()
    }

    /// What a successful listing printed.
    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.succeeded().stdout).unwrap()
    }

    /// The events of a `--json` run.
    #[track_caller]
    pub fn events(&self) -> Vec<Value> {
        let event = |line| {
            let mut envelope: Value = serde_json::from_str(line).unwrap();
            assert_eq!(envelope["v"], 1);
            envelope["event"].take()
        };
        self.stdout.lines().map(event).collect()
    }

    #[track_caller]
    pub fn events_of(&self, event_type: &str) -> Vec<Value> {
        self.events().into_iter().filter(|event| event["type"] == event_type).collect()
    }
}
