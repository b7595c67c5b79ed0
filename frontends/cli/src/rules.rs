//! `clat rules`.

use std::fmt::Write;

use anyhow::{Context, Result};
use clat_exec::Exit;
use clat_runtime::RuleBook;
use serde_json::{Value, json};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    /// Show what your rules allow, deny or ask about, in every project
    List {
        /// Print the rules as JSON
        #[arg(long)]
        json: bool,
    },
    /// Remove rules, by their numbers in the list
    Remove {
        /// As `clat rules list` shows them
        #[arg(required = true, value_name = "NUMBER")]
        numbers: Vec<usize>,
    },
}

pub(crate) fn run(command: &Command) -> Result<Exit> {
    let book = RuleBook::open(&crate::storage_root()?)?;
    match command {
        Command::List { json: true } => crate::print_json(&as_json(&book)?)?,
        Command::List { json: false } => crate::print(&as_text(&book)?)?,
        Command::Remove { numbers } => crate::print(&remove(&book, numbers)?)?,
    }
    Ok(Exit::Success)
}

fn as_json(book: &RuleBook) -> Result<Value> {
    let mut all = Vec::new();
    for (number, rule) in (1_usize..).zip(book.list()?) {
        let mut fields = json!(rule);
        fields["number"] = number.into();
        all.push(fields);
    }
    for restriction in book.restrictions()? {
        let mut fields = json!({ "project": restriction.project });
        // One level down, so that no script takes a denied `command` for an allowed one.
        fields[restriction.strictness.to_string()][restriction.key] = restriction.value.into();
        all.push(fields);
    }
    Ok(all.into())
}

fn as_text(book: &RuleBook) -> Result<String> {
    let mut rows = Vec::new();
    for (number, rule) in (1_usize..).zip(book.list()?) {
        let line = format!("{number:>4}  {rule}");
        rows.push((rule.project, line));
    }
    for it in book.restrictions()? {
        let line = format!("{:>4}  {} = {:?}", it.strictness, it.key, it.value);
        rows.push((it.project, line));
    }
    if rows.is_empty() {
        return Ok(format!(
            "No standing rules. Answer `a` to a question, or edit {}.\n",
            book.file().display()
        ));
    }
    let (mut text, mut heading) = (String::new(), None);
    for (project, line) in &rows {
        if heading.replace(project) != Some(project) {
            writeln!(text, "{}", if project == "*" { "Every project" } else { project.as_str() })?;
        }
        writeln!(text, "{line}")?;
    }
    Ok(text)
}

/// Returns what to tell the user.
fn remove(book: &RuleBook, numbers: &[usize]) -> Result<String> {
    let rules = book.list()?;
    let find = |&number: &usize| {
        let rule = number.checked_sub(1).and_then(|index| rules.get(index));
        rule.with_context(|| format!("there is no rule {number}; see `clat rules list`"))
    };
    let mut text = String::new();
    for rule in numbers.iter().map(find).collect::<Result<Vec<_>>>()? {
        book.remove(rule)?;
        writeln!(text, "Removed: {rule}")?;
    }
    Ok(text)
}
