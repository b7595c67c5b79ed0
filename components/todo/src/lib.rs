//! `todo_write`.

use clat_plugin::{Error, Progress, Reply, Result, Task, Value, View, json, session, tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

clat_plugin::export!(tools: [todo_write], hooks: [AfterCompaction(remind)]);

const EVENT: &str = "todo/write";
const MAX_ITEMS: usize = 50;
const MAX_CHARS: usize = 500;

#[derive(Deserialize, Serialize, JsonSchema)]
struct Todo {
    content: String,
    status: Status,
}

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Status {
    Pending,
    InProgress,
    Completed,
}

/// Keep a checklist that the user sees, for work of three or more steps. Send the whole
/// list each time, with at most one item in_progress. Update it as each step is done.
#[tool(effect = SessionWrite)]
fn todo_write(mut todos: Vec<Todo>) -> Result<Reply> {
    todos.iter_mut().for_each(|todo| todo.content = todo.content.trim().into());
    check(&todos)
        .map_err(|problem| Error::Invalid(format!("The list was not changed: {problem}.")))?;
    session::append(EVENT, &json!({ "todos": todos }).to_string())?;

    let done = todos.iter().filter(|todo| todo.status == Status::Completed).count();
    let reply = Reply::text(format!("{done} of {} done", todos.len()));
    let checklist = View::Checklist { tasks: todos.iter().map(task).collect() };
    // A finished list goes into the transcript, and out of the way.
    if done == todos.len() {
        View::stand(None)?;
        return Ok(reply.view(checklist));
    }
    View::stand(Some(checklist))?;
    Ok(reply)
}

/// The model sends the whole list each time, so it has to have all of it.
fn remind() -> Result<Option<String>> {
    let latest = session::latest(EVENT).and_then(|data| data.parse::<Value>().ok());
    let todos = Vec::<Todo>::deserialize(&latest.unwrap_or_default()["todos"]).unwrap_or_default();
    let is_open = todos.iter().any(|todo| todo.status != Status::Completed);
    Ok(is_open.then(|| format!("Your checklist stands as follows: {}", json!(todos))))
}

fn check(todos: &[Todo]) -> std::result::Result<(), String> {
    if todos.len() > MAX_ITEMS {
        return Err(format!("it can have at most {MAX_ITEMS} items"));
    }
    for (index, todo) in todos.iter().enumerate() {
        if !(1..=MAX_CHARS).contains(&todo.content.chars().count()) {
            return Err(format!("item {} needs 1 to {MAX_CHARS} characters", index + 1));
        } else if todos[..index].iter().any(|earlier| earlier.content == todo.content) {
            return Err(format!("item {} repeats an earlier one", index + 1));
        }
    }
    match todos.iter().filter(|todo| todo.status == Status::InProgress).count() {
        ..=1 => Ok(()),
        _ => Err("only one item can be in_progress".into()),
    }
}

fn task(todo: &Todo) -> Task {
    let progress = match todo.status {
        Status::Pending => Progress::Pending,
        Status::InProgress => Progress::InProgress,
        Status::Completed => Progress::Completed,
    };
    Task::new(&todo.content, progress)
}
