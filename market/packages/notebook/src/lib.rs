//! Jupyter notebooks, whose JSON is too long to read and too brittle to edit as text.

use std::ops::Range;

use clat_plugin::files::{self, Change};
use clat_plugin::{Error, Reply, Result, approve, json, tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::ser::{PrettyFormatter, Serializer};
use serde_json::value::RawValue;

clat_plugin::export!(tools: [read_notebook, edit_notebook]);

const PAGE_BYTES: usize = 48 << 10;
const OUTPUT_BYTES: usize = 2000;

struct Notebook {
    text: String,
    revision: String,
    cells: Vec<Value>,
    has_ids: bool,
}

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
    let Notebook { cells, revision, .. } = open(&path)?;
    let mut text = format!("{path} has {} cells. Revision: {revision:.8}", cells.len());
    for (number, cell) in (1..).zip(&cells).skip(from_cell - 1) {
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
    let Notebook { text, revision: current, cells, has_ids } = open(&path)?;
    if revision != format!("{current:.8}") {
        return Err(Error::Stale(format!(
            "{path} is not at that revision, so its cells may have moved. Read it again."
        )));
    }
    if cell > cells.len() + usize::from(action == Action::Insert) {
        return Err(Error::Invalid(format!(
            "There is no cell {cell}. {path} has {}.",
            cells.len()
        )));
    }
    let index = cell - 1;
    let (old, new) = match (action, source) {
        (Action::Delete, _) => (index..cell, None),
        (_, None) => return Err(Error::Invalid("Give the cell's source.".into())),
        (Action::Replace, Some(source)) => {
            let mut new = cells[index].clone();
            fill(&mut new, &source, kind);
            (index..cell, Some(new))
        }
        (Action::Insert, Some(source)) => {
            let mut new = json!({ "cell_type": Kind::Code, "metadata": {} });
            if has_ids {
                // Both runs of a tool must reach the same bytes, so the id cannot be random.
                new["id"] = format!("{current:.12}").into();
            }
            fill(&mut new, &source, kind);
            (index..index, Some(new))
        }
    };
    let count = cells.len() - old.len() + usize::from(new.is_some());
    let edited = spliced(&text, old, new).map_err(|error| not_a_notebook(&path, error))?;
    let revisions = approve(vec![Change::replace(&path, &current, edited)])?.commit()?;
    let revision = revisions.into_iter().flatten().collect::<String>();
    Ok(Reply::text(format!("Edited {path}. It has {count} cells. Revision: {revision:.8}")))
}

fn open(path: &str) -> Result<Notebook> {
    let contents = files::read(path)?;
    let text = str::from_utf8(&contents.bytes).map_err(|error| not_a_notebook(path, error))?;
    let text = text.trim_start_matches('\u{feff}').to_owned();
    let mut whole: Value =
        serde_json::from_str(&text).map_err(|error| not_a_notebook(path, error))?;
    let has_ids = whole["nbformat_minor"].as_u64() >= Some(5);
    match whole.get_mut("cells").map(Value::take) {
        Some(Value::Array(cells)) if cells.iter().all(Value::is_object) => {
            Ok(Notebook { text, revision: contents.revision, cells, has_ids })
        }
        _ => Err(Error::Invalid(format!("{path} is not a notebook of format 4."))),
    }
}

fn not_a_notebook(path: &str, error: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("{path} is not a notebook: {error}."))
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

/// The notebook's text, with `new` in the place of the cells in `old`. The rest keeps its text, as
/// parsing it and writing it again would round some numbers and respell others.
fn spliced(text: &str, old: Range<usize>, new: Option<Value>) -> serde_json::Result<String> {
    #[derive(Deserialize)]
    struct Raw<'a> {
        #[serde(borrow)]
        cells: &'a RawValue,
    }
    let list = serde_json::from_str::<Raw<'_>>(text)?.cells.get();
    let cells: Vec<&RawValue> = serde_json::from_str(list)?;
    let (before, after) = margins(list);
    let new = new.map(|cell| written(&cell, before)).transpose()?;
    let mut cells: Vec<&str> = cells.into_iter().map(RawValue::get).collect();
    cells.splice(old, new.as_deref());
    let inside = if cells.is_empty() {
        String::new()
    } else {
        format!("{before}{}{after}", cells.join(&format!(",{before}")))
    };
    // The list is a slice of the text.
    let start = list.as_ptr().addr() - text.as_ptr().addr();
    Ok(format!("{}[{inside}]{}", &text[..start], &text[start + list.len()..]))
}

/// The space before a list's first cell and after its last. An empty list gets Jupyter's.
fn margins(list: &str) -> (&str, &str) {
    let inside = &list[1..list.len() - 1];
    if inside.trim().is_empty() {
        return ("\n  ", "\n ");
    }
    (&inside[..inside.len() - inside.trim_start().len()], &inside[inside.trim_end().len()..])
}

/// Laid out like its neighbours, each of which has `margin` before it.
fn written(cell: &Value, margin: &str) -> serde_json::Result<String> {
    // A cell is two levels deep.
    let indent = margin.trim_start_matches(['\r', '\n']).as_bytes();
    let formatter = PrettyFormatter::with_indent(&indent[..indent.len() / 2]);
    let mut bytes = Vec::new();
    cell.serialize(&mut Serializer::with_formatter(&mut bytes, formatter))?;
    Ok(String::from_utf8_lossy(&bytes).replace('\n', margin))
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
