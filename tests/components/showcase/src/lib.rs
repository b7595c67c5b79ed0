//! Every kind of view, for frontends to draw.

use clat_plugin::{Progress, Reply, Result, Row, Task, View, tool};

clat_plugin::export!(tools: [show_views, keep_checklist]);

/// Shows one view of each kind.
#[tool(effect = Pure)]
fn show_views() -> Result<Reply> {
    let views = [
        View::Text { text: "Plain *text*.".into() },
        View::Markdown { text: "Some **Markdown**:\n- a list".into() },
        View::Code { language: "python".into(), text: "print(1)".into() },
        View::Diff { title: "f".into(), hunks: "@@ -1 +1 @@\n-a\n+b\n".into() },
        View::Terminal { text: "10%\r\x1b[32m100%\x1b[0m".into() },
        View::Table {
            columns: vec!["Id".into()],
            rows: vec![Row::new(["7".into()]).action("Open", "/open 7".into())],
        },
        checklist(),
    ];
    Ok(views.into_iter().fold(Reply::text("Shown."), Reply::view))
}

/// Puts a checklist in the user's sight, or takes it away.
#[tool(effect = Pure)]
fn keep_checklist(keep: bool) -> Result<Reply> {
    View::stand(keep.then(checklist))?;
    Ok(Reply::text("Kept."))
}

fn checklist() -> View {
    let tasks =
        [("Read", Progress::Completed), ("Fix", Progress::InProgress), ("Test", Progress::Pending)];
    View::Checklist { tasks: tasks.map(|(text, progress)| Task::new(text, progress)).into() }
}
