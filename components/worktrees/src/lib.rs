//! `/worktree`.

use clat_plugin::worktrees::{self, Worktree};
use clat_plugin::{Error, Reply, Result, Row, View, command, first_word, json};

clat_plugin::export!(commands: [worktree]);

/// List the worktrees, or bring one's work back: /worktree [merge|remove NAME]
#[command(alias = "worktrees")]
fn worktree(arguments: &str) -> Result<Reply> {
    let own = worktrees::current();
    match (first_word(arguments), own.as_deref()) {
        (("" | "list", ""), _) => list(),
        (("merge", name), Some(own)) if name.is_empty() || name == own => {
            worktrees::continue_in_main(&format!("merge {own}"))?;
            Ok(Reply::text("Went on in a new session of the main checkout."))
        }
        (("merge", name), _) if !name.is_empty() => merge(name),
        (("remove", name), _) if !name.is_empty() => remove(name),
        _ => Err(Error::Invalid(
            "Use /worktree, /worktree merge NAME or /worktree remove NAME.".into(),
        )),
    }
}

fn list() -> Result<Reply> {
    let row = |Worktree { name, branch, is_in_use, unmerged, .. }| {
        let state = if is_in_use { "in use" } else { "" };
        Row::new([name.clone(), branch, state.into(), unmerged.unwrap_or("nothing".into())])
            .action("Merge", format!("/worktree merge {name}"))
            .action("Remove", format!("/worktree remove {name}"))
    };
    let rows: Vec<_> = worktrees::list()?.into_iter().map(row).collect();
    if rows.is_empty() {
        return Ok(Reply::text(
            "This project has no worktrees. `clat --worktree` starts a session in one.",
        ));
    }
    Ok(Reply::table(["Worktree", "Branch", "State", "Not merged"], rows))
}

fn merge(name: &str) -> Result<Reply> {
    let merge = worktrees::merge(name)?;
    let mut text = merge.to_string();
    if !merge.conflicts.is_empty() {
        text += &format!("\nThe worktree {name} still has its side.");
    }
    if worktrees::list()?.iter().any(|it| it.name == name && it.is_in_use) {
        text += "\nA session has that worktree open. Merge again if it changes more.";
    }
    if !merge.changed.is_empty() {
        text += "\n/undo takes the merge back.";
    }
    let exit_code = i32::from(!merge.conflicts.is_empty());
    Ok(Reply::text(&text).view(View::text(text)).facts(json!({ "exit_code": exit_code })))
}

fn remove(name: &str) -> Result<Reply> {
    let kept =
        worktrees::remove(name)?.map(|branch| format!(" Its commits stay on the branch {branch}."));
    Ok(Reply::text(format!("Removed the worktree {name}.{}", kept.unwrap_or_default())))
}
