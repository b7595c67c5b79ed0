//! Tell the user what becomes of their files. The trust question and `clat doctor` show it.

use serde::Serialize;

use crate::{Error, user};

#[derive(Default, Serialize)]
#[serde(transparent)]
pub struct Findings(Vec<Finding>);

#[derive(Serialize)]
struct Finding {
    standing: &'static str,
    path: String,
    part: String,
    detail: String,
    is_fallback: bool,
    /// The whole message, if it is a fault that the user should mend.
    #[serde(skip)]
    fault: Option<String>,
}

/// A `path` is absolute or starts with `~/`. A `part` is a key or an entry of that file, or empty.
impl Findings {
    pub fn used(&mut self, path: &str, part: &str, what: impl Into<String>) {
        self.add("used", path, part, what.into());
    }

    /// It does nothing until the user approves it.
    pub fn offered(&mut self, path: &str, part: &str, what: impl Into<String>) {
        self.add("offered", path, part, what.into());
    }

    pub fn unused(&mut self, path: &str, part: &str, why: impl Into<String>) {
        self.add("unused", path, part, why.into());
    }

    /// The same, unless any plugin says something else about it.
    pub fn unused_unless_claimed(&mut self, path: &str, why: impl Into<String>) {
        self.add("unused", path, "", why.into()).is_fallback = true;
    }

    /// It is not used for a fault that the user should mend.
    pub fn broken(&mut self, path: &str, error: &Error) {
        let message = error.message();
        let why = message.strip_prefix(path).map_or(message.into(), |rest| format!("it{rest}"));
        self.add("unused", path, "", why).fault = Some(message.into());
    }

    /// Warns of each that is broken. `lead` is a sentence that says what that costs.
    pub fn warn(&self, lead: &str) {
        for fault in self.0.iter().filter_map(|finding| finding.fault.as_ref()) {
            user::warn(&format!("{lead} {fault}"));
        }
    }

    fn add(
        &mut self,
        standing: &'static str,
        path: &str,
        part: &str,
        detail: String,
    ) -> &mut Finding {
        let (path, part) = (path.into(), part.into());
        self.0.push_mut(Finding { standing, path, part, detail, is_fallback: false, fault: None })
    }
}

/// As in "1 skill" and "2 skills".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
