//! Markdown and code as trees for the workbench to build. No HTML is ever sent, so none can run.
//!
//! A node is a text, or `[tag, attributes, ...children]`.

use clat_highlight::Highlighter;
use pulldown_cmark::{Alignment, CodeBlockKind, Event, Options, Parser, Tag};
use serde_json::{Value, json};

const OPTIONS: Options =
    Options::ENABLE_TABLES.union(Options::ENABLE_STRIKETHROUGH).union(Options::ENABLE_TASKLISTS);
/// Deeper elements give their children to this one.
const MAX_DEPTH: usize = 32;
const MAX_HIGHLIGHTED_BYTES: usize = 64 << 10;

/// `{nodes}`. Of a text that still grows, `{nodes, open_nodes, rest}`: only its last block
/// can change, so the next request need only be `rest` and what has come since.
pub(crate) fn markdown(text: &str, is_growing: bool) -> Value {
    let (mut tree, mut last_block) = (Tree::default(), (0, 0));
    // A line that is not whole yet may still turn out to belong to the block before.
    let whole_lines = text.rfind('\n').unwrap_or(0);
    for (event, range) in Parser::new_ext(text, OPTIONS).into_offset_iter() {
        if tree.open.is_empty() && range.start < whole_lines {
            last_block =
                (tree.nodes.len(), text[..range.start].rfind('\n').map_or(0, |end| end + 1));
        }
        tree.add(event);
    }
    let (mut nodes, (settled, start)) = (tree.nodes, last_block);
    if !is_growing {
        return json!({ "nodes": nodes });
    }
    let open_nodes = nodes.split_off(settled);
    json!({ "nodes": nodes, "open_nodes": open_nodes, "rest": &text[start..] })
}

pub(crate) fn code(language: &str, text: &str) -> Value {
    let mut highlighter =
        Highlighter::new(if text.len() <= MAX_HIGHLIGHTED_BYTES { language } else { "" });
    let mut parts = Vec::new();
    for (index, line) in text.strip_suffix('\n').unwrap_or(text).split('\n').enumerate() {
        parts.extend((index > 0).then_some((None, "\n")));
        parts.extend(highlighter.line(line));
    }
    Value::from_iter(
        [json!("pre"), json!({ "language": language })].into_iter().chain(spans(parts)),
    )
}

/// Neighbours of one colour become one node.
pub(crate) fn spans(parts: Vec<(Option<u8>, &str)>) -> impl Iterator<Item = Value> {
    let node = |run: &[(Option<u8>, &str)]| {
        let text = String::from_iter(run.iter().map(|(_, part)| *part));
        match run[0].0 {
            Some(colour) => json!(["span", { "class": format!("c{colour}") }, text]),
            None => json!(text),
        }
    };
    Vec::from_iter(parts.chunk_by(|a, b| a.0 == b.0).map(node)).into_iter()
}

#[derive(Default)]
struct Tree {
    nodes: Vec<Value>,
    open: Vec<Element>,
    columns: Vec<Alignment>,
}

struct Element {
    tag: &'static str,
    attributes: Value,
    children: Vec<Value>,
}

impl Tree {
    fn add(&mut self, event: Event<'_>) {
        match event {
            Event::Start(tag) => {
                let (tag, attributes) = self.element(tag);
                self.open.push(Element { tag, attributes, children: Vec::new() });
            }
            Event::End(_) => self.close(),
            Event::Code(text) => self.push(json!(["code", {}, &*text])),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                self.push(json!(&*text))
            }
            Event::SoftBreak | Event::HardBreak => self.push(json!(["br", {}])),
            Event::Rule => self.push(json!(["hr", {}])),
            Event::TaskListMarker(is_done) => {
                self.push(json!(if is_done { "☑ " } else { "☐ " }))
            }
            _ => {}
        }
    }

    fn element(&mut self, tag: Tag<'_>) -> (&'static str, Value) {
        let link = |url: &str, class: &str| match ["http://", "https://", "mailto:"]
            .iter()
            .any(|start| url.starts_with(start))
        {
            true => ("a", json!({ "href": url, "class": class })),
            false => ("span", json!({ "title": url, "class": class })),
        };
        let plain = match tag {
            Tag::Link { dest_url, .. } => return link(&dest_url, "link"),
            // Loading an image would tell its host that it was seen, and whatever its address holds.
            Tag::Image { dest_url, .. } => return link(&dest_url, "link image"),
            Tag::CodeBlock(CodeBlockKind::Fenced(language)) => return ("pre", json!(&*language)),
            Tag::List(Some(start)) => return ("ol", json!({ "start": start })),
            Tag::HtmlBlock => return ("p", json!({ "class": "verbatim" })),
            Tag::Heading { level, .. } => {
                return ("p", json!({ "class": format!("heading {level}") }));
            }
            Tag::TableCell => {
                let row = self.open.last().map_or((false, 0), |row| {
                    (row.attributes["class"] == "head", row.children.len())
                });
                let class = match self.columns.get(row.1) {
                    Some(Alignment::Right) => "right",
                    Some(Alignment::Center) => "centre",
                    _ => "",
                };
                return (if row.0 { "th" } else { "td" }, json!({ "class": class }));
            }
            Tag::TableHead => return ("tr", json!({ "class": "head" })),
            Tag::Table(columns) => {
                self.columns = columns;
                "table"
            }
            Tag::TableRow => "tr",
            Tag::CodeBlock(_) => "pre",
            Tag::Paragraph => "p",
            Tag::BlockQuote(_) => "blockquote",
            Tag::List(None) => "ul",
            Tag::Item => "li",
            Tag::Emphasis => "em",
            Tag::Strong => "strong",
            Tag::Strikethrough => "del",
            _ => "span",
        };
        (plain, json!({}))
    }

    fn close(&mut self) {
        let Some(Element { tag, attributes, children }) = self.open.pop() else { return };
        match tag {
            _ if self.open.len() >= MAX_DEPTH => {}
            "pre" => self.push(code(
                attributes.as_str().unwrap_or_default(),
                &children.iter().filter_map(Value::as_str).collect::<String>(),
            )),
            "a" if children.is_empty() => self.push(json!([tag, attributes, attributes["href"]])),
            _ => self.push([tag.into(), attributes].into_iter().chain(children).collect()),
        }
    }

    fn push(&mut self, node: Value) {
        let depth = self.open.len().min(MAX_DEPTH);
        self.open[..depth]
            .last_mut()
            .map_or(&mut self.nodes, |parent| &mut parent.children)
            .push(node);
    }
}
