//! `fetch`.

use clat_plugin::http::{Request, Response};
use clat_plugin::{Error, Reply, Result, approve, excerpt, json, tool};
use encoding_rs::{Encoding, UTF_8};
use htmd::HtmlToMarkdown;
use htmd::options::{BulletListMarker, Options};

clat_plugin::export!(tools: [fetch]);

const MAX_DOWNLOAD_BYTES: u32 = 4 << 20;
const PAGE_BYTES: usize = 24 << 10;
const NOT_CONTENT: [&str; 9] =
    ["head", "script", "style", "noscript", "template", "svg", "iframe", "nav", "footer"];

/// Read a web page or a text file by its URL. HTML comes as Markdown, and a long one in pages.
#[tool(effect = Network)]
fn fetch(url: String, #[arg(default = 1, min = 1)] page: usize) -> Result<Reply> {
    let request =
        Request::get(url.trim()).header("accept", "text/markdown, text/html;q=0.9, */*;q=0.5");
    let response = approve(request)?.send(MAX_DOWNLOAD_BYTES)?;
    let (text, Response { url, status, is_cut, .. }) = (readable(&response), response);
    if !(200..300).contains(&status) {
        return Err(Error::Failed(format!(
            "{url} answered HTTP {status}.\n{}",
            excerpt(&text.unwrap_or_default(), 500)
        )));
    }
    let text = text?;
    let pages = paged(text.trim());
    let count = pages.len();
    let body = pages
        .get(page - 1)
        .ok_or_else(|| Error::Invalid(format!("There is no page {page}. The last is {count}.")))?;
    let ending = match () {
        () if page < count => {
            format!("\n[Page {page} of {count}. Ask for page {} to go on.]", page + 1)
        }
        () if is_cut => "\n[The rest is past the limit of 4 MiB.]".into(),
        () if body.is_empty() => "[It has no text. A script may draw it.]".into(),
        () => String::new(),
    };
    let summary = if count > 1 {
        format!("page {page} of {count}")
    } else {
        format!("{} KiB", body.len().div_ceil(1024))
    };
    Ok(Reply::text(format!("{url}\n\n{body}{ending}"))
        .summary(summary)
        .facts(json!({ "url": url, "pages": count })))
}

fn readable(response: &Response) -> Result<String> {
    let kind = response.header("content-type").unwrap_or("text/plain").to_lowercase();
    let charset = kind
        .split_once("charset=")
        .and_then(|(_, label)| Encoding::for_label(label.trim_matches(['"', ' ', ';']).as_bytes()));
    let kind = kind.split(';').next().unwrap_or_default().trim();
    let is_text = kind.starts_with("text/")
        || ["json", "xml", "javascript", "yaml", "toml"]
            .iter()
            .any(|format| kind.ends_with(format));
    if !is_text {
        return Err(Error::Invalid(format!(
            "{} is {kind}, not text. Download it with a command.",
            response.url
        )));
    }
    let (text, ..) = charset.unwrap_or(UTF_8).decode(&response.body);
    if !kind.contains("html") {
        return Ok(text.into());
    }
    let options = Options {
        bullet_list_marker: BulletListMarker::Dash,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        ..Options::default()
    };
    // An image's address can be its whole data, and tells a model nothing.
    let converter = HtmlToMarkdown::builder()
        .options(options)
        .skip_tags([&NOT_CONTENT[..], &["img"]].concat())
        .build();
    converter
        .convert(&text)
        .map_err(|error| Error::Failed(format!("Cannot read {}: {error}.", response.url)))
}

/// At least one, each ending with a line where it can.
fn paged(mut text: &str) -> Vec<&str> {
    let mut pages = Vec::new();
    while text.len() > PAGE_BYTES {
        let most = text.floor_char_boundary(PAGE_BYTES);
        let end =
            text[..most].rfind('\n').filter(|&end| end > most / 2).map_or(most, |end| end + 1);
        pages.push(&text[..end]);
        text = &text[end..];
    }
    pages.push(text);
    pages
}
