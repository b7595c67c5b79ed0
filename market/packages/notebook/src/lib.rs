//! Jupyter notebooks, whose JSON is too long to read and too brittle to edit as text.

use clat_plugin::files::{self, Change};
use clat_plugin::{Error, Reply, Result, approve, json, tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::ser::{PrettyFormatter, Serializer};

clat_plugin::export!(tools: [read_notebook, edit_notebook]);

const PAGE_BYTES: usize = 48 << 10;
const OUTPUT_BYTES: usize = 2000;

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    Replace,
    Insert,
    Delete,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Code,
    Markdown,
    Raw,
}

/// Read a Jupyter notebook as numbered cells, with their outputs cut short.
#[tool(effect = Read)]
fn read_notebook(path: String, #[arg(default = 1, min = 1)] from_cell: usize) -> Result<Reply> {
    let (mut notebook, revision) = open(&path)?;
    let cells = cells(&mut notebook, &path)?;
    let mut text = format!("{path} has {} cells. Revision: {revision:.8}", cells.len());
    for (number, cell) in (1..).zip(&*cells).skip(from_cell - 1) {
        if text.len() > PAGE_BYTES {
            text += &format!("\n[Go on with from_cell {number}.]");
            break;
        }
        text +=
            &format!("\n--- {number} {}\n{}", joined(&cell["cell_type"]), joined(&cell["source"]));
        text.extend(
            cell["outputs"]
                .as_array()
                .into_iter()
                .flatten()
                .map(|each| format!("\n=> {}", output(each))),
        );
    }
    Ok(Reply::text(text).summary(format!("{} cells", cells.len())))
}

/// Replace, insert or delete one cell of a Jupyter notebook. A replaced cell loses its outputs.
#[tool(effect = Write)]
fn edit_notebook(
    path: String,
    /// From your latest read or edit of it.
    revision: String,
    action: Action,
    /// The cell's number. An inserted cell gets this one.
    #[arg(min = 1)]
    cell: usize,
    source: Option<String>,
    /// By default a cell keeps its kind, and a new one is code.
    kind: Option<Kind>,
) -> Result<Reply> {
    let (mut notebook, current) = open(&path)?;
    if revision != format!("{current:.8}") {
        return Err(Error::Stale(format!(
            "{path} is not at that revision, so its cells may have moved. Read it again."
        )));
    }
    let has_ids = notebook["nbformat_minor"].as_u64() >= Some(5);
    let cells = cells(&mut notebook, &path)?;
    if cell > cells.len() + usize::from(action == Action::Insert) {
        return Err(Error::Invalid(format!(
            "There is no cell {cell}. {path} has {}.",
            cells.len()
        )));
    }
    match (action, source) {
        (Action::Delete, _) => _ = cells.remove(cell - 1),
        (_, None) => return Err(Error::Invalid("Give the cell's source.".into())),
        (Action::Replace, Some(source)) => fill(&mut cells[cell - 1], &source, kind),
        (Action::Insert, Some(source)) => {
            // Both runs of a tool must reach the same bytes, so the id cannot be random.
            let mut new =
                json!({ "cell_type": Kind::Code, "id": format!("{current:.12}"), "metadata": {} });
            new.as_object_mut().filter(|_| !has_ids).map(|fields| fields.remove("id"));
            fill(cells.insert_mut(cell - 1, new), &source, kind);
        }
    }
    let count = cells.len();
    let revisions = approve(vec![Change::replace(&path, &current, saved(&notebook))])?.commit()?;
    let revision = revisions.into_iter().flatten().collect::<String>();
    Ok(Reply::text(format!("Edited {path}. It has {count} cells. Revision: {revision:.8}")))
}

fn open(path: &str) -> Result<(Value, String)> {
    let contents = files::read(path)?;
    let parsed = serde_json::from_slice(
        contents.bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&contents.bytes),
    );
    Ok((
        parsed.map_err(|error| Error::Invalid(format!("{path} is not a notebook: {error}.")))?,
        contents.revision,
    ))
}

fn cells<'a>(notebook: &'a mut Value, path: &str) -> Result<&'a mut Vec<Value>> {
    let cells = notebook
        .get_mut("cells")
        .and_then(Value::as_array_mut)
        .filter(|all| all.iter().all(Value::is_object));
    cells.ok_or_else(|| Error::Invalid(format!("{path} is not a notebook of format 4.")))
}

fn fill(cell: &mut Value, source: &str, kind: Option<Kind>) {
    cell["cell_type"] = kind.map_or(cell["cell_type"].clone(), |kind| json!(kind));
    cell["source"] = source.split_inclusive('\n').collect();
    let is_code = cell["cell_type"] == json!(Kind::Code);
    let Some(fields) = cell.as_object_mut() else { return };
    fields.retain(|key, _| {
        !(matches!(key.as_str(), "execution_count" | "outputs") || is_code && key == "attachments")
    });
    fields.extend(
        [("execution_count".into(), json!(null)), ("outputs".into(), json!([]))]
            .into_iter()
            .filter(|_| is_code),
    );
    fields.sort_keys();
}

/// As Jupyter writes it, so that the diff holds only the edit.
fn saved(notebook: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    let _ = notebook
        .serialize(&mut Serializer::with_formatter(&mut bytes, PrettyFormatter::with_indent(b" ")));
    bytes.push(b'\n');
    bytes
}

fn output(output: &Value) -> String {
    let kinds = output["data"]
        .as_object()
        .into_iter()
        .flat_map(|all| all.keys())
        .filter(|kind| *kind != "text/plain");
    let text = match output["ename"].as_str() {
        Some(error) => format!("{error}: {}", joined(&output["evalue"])),
        None => joined(&output["text"]) + &joined(&output["data"]["text/plain"]),
    };
    let ending = if text.len() > OUTPUT_BYTES { "…" } else { "" };
    let start = text[..text.floor_char_boundary(OUTPUT_BYTES)].trim_end();
    kinds.fold(format!("{start}{ending}"), |text, kind| format!("{text} [{kind}]"))
}

/// The format has a text either whole or as a list of lines.
fn joined(text: &Value) -> String {
    text.as_array().map_or(text.as_str().unwrap_or_default().into(), |lines| {
        lines.iter().map(joined).collect()
    })
}
