//! The account of a project's agent configuration: what was found, and what becomes of it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::one_line;

const MAX_NAME_CHARS: usize = 120;
const MAX_DETAIL_CHARS: usize = 400;
/// A summary names so many files of each standing.
const MAX_NAMED: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Account(pub Vec<Finding>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Finding {
    pub standing: Standing,
    pub path: String,
    /// What it is, or why it is not used.
    pub detail: String,
    /// A key or an entry of the file. Empty for all of it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub part: String,
    /// It stands only if no other finding is about the same.
    #[serde(default, skip_serializing)]
    pub is_fallback: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Used,
    /// It does nothing until the user approves it.
    Offered,
    Unused,
}

impl Finding {
    pub fn new(standing: Standing, path: &Path, part: &str, detail: impl Into<String>) -> Self {
        let path = path.to_string_lossy().into();
        Self { standing, path, part: part.into(), detail: detail.into(), is_fallback: false }
    }

    fn speaks_for(&self, fallback: &Self) -> bool {
        (!self.is_fallback || (fallback.part.is_empty() && !self.part.is_empty()))
            && Path::new(&self.path).starts_with(&fallback.path)
            && (fallback.part.is_empty() || fallback.part == self.part)
    }
}

impl Standing {
    const ALL: [Self; 3] = [Self::Used, Self::Offered, Self::Unused];

    fn heading(self) -> &'static str {
        match self {
            Self::Used => "Used",
            Self::Offered => "Used only if you approve it",
            Self::Unused => "Not used",
        }
    }
}

impl Account {
    pub fn new(mut findings: Vec<Finding>) -> Self {
        let all = findings.clone();
        findings.retain(|it| !it.is_fallback || !all.iter().any(|other| other.speaks_for(it)));
        findings.sort();
        findings.dedup();
        Self(findings)
    }

    /// A line for each standing, with the names of its files.
    pub fn summary(&self) -> Vec<String> {
        Standing::ALL.into_iter().filter_map(|standing| self.line(standing)).collect()
    }

    /// None if nothing has that standing.
    pub fn line(&self, standing: Standing) -> Option<String> {
        // A skill or an agent is used although a key of its header is not.
        let is_header_key = |it: &&Finding| {
            it.path.ends_with(".md") && !it.part.is_empty() && !it.part.starts_with('@')
        };
        let (keys, rest): (Vec<_>, Vec<_>) = self.0.iter().partition(is_header_key);
        let rest = Self(rest.into_iter().cloned().collect());
        let mut names: Vec<_> =
            rest.grouped(standing, |_| "").into_iter().map(|(name, _)| name).collect();
        let keys = BTreeSet::from_iter(
            keys.iter().filter(|it| it.standing == standing).map(|it| &*it.part),
        );
        if !keys.is_empty() {
            let keys = one_line(&Vec::from_iter(keys).join(", "), MAX_NAME_CHARS);
            names.insert(0, format!("some keys in headers ({keys})"));
        }
        if names.len() > MAX_NAMED {
            let more = format!("and {} more", names.len() - MAX_NAMED);
            names.splice(MAX_NAMED.., [more]);
        }
        let line = format!("{}: {}", standing.heading(), names.join(", "));
        (!names.is_empty()).then_some(line)
    }

    /// A heading for each standing, and under it a line for each file and reason.
    pub fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for standing in Standing::ALL {
            let files = self.grouped(standing, |finding| &finding.detail);
            lines.extend((!files.is_empty()).then(|| format!("{}:", standing.heading())));
            for (name, detail) in files {
                lines.push(format!("  {name}: {}", one_line(detail, MAX_DETAIL_CHARS)));
            }
        }
        lines
    }

    /// Each file with its parts, once for each `key`.
    fn grouped(&self, standing: Standing, key: fn(&Finding) -> &str) -> Vec<(String, &str)> {
        let mut parts = BTreeMap::<_, Vec<&str>>::new();
        for finding in self.0.iter().filter(|finding| finding.standing == standing) {
            let held = parts.entry((&finding.path, key(finding))).or_default();
            held.extend(Some(&*finding.part).filter(|it| !it.is_empty() && !held.contains(it)));
        }
        let named = |((path, key), parts): ((&String, _), Vec<&str>)| {
            let path = one_line(path, MAX_NAME_CHARS);
            match one_line(&parts.join(", "), MAX_DETAIL_CHARS) {
                parts if parts.is_empty() => (path, key),
                parts => (format!("{path} ({parts})"), key),
            }
        };
        parts.into_iter().map(named).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fallback_stands_only_where_nothing_else_is_said() {
        let found = |standing, path: &str, part| Finding::new(standing, path.as_ref(), part, "why");
        let fallback =
            |path, part| Finding { is_fallback: true, ..found(Standing::Unused, path, part) };
        let account = Account::new(vec![
            fallback("a", ""),
            fallback("ab", ""),
            fallback("s.json", "hooks"),
            fallback("s.json", "theme"),
            fallback("s.json", "model"),
            found(Standing::Used, "a/b", ""),
            found(Standing::Offered, "s.json", "hooks"),
        ]);
        let expected = [
            "Used: a/b",
            "Used only if you approve it: s.json (hooks)",
            "Not used: ab, s.json (model, theme)",
        ];
        assert_eq!(account.summary(), expected);
    }
}
