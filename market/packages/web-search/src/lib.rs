//! `web_search`.

use clat_plugin::http::Request;
use clat_plugin::{Error, Reply, Result, View, approve, config, excerpt, tool};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::Value;

clat_plugin::export!(tools: [web_search]);

const MAX_BYTES: u32 = 4 << 20;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Engine {
    BraveKey(String),
    SearxngUrl(String),
}

/// Search the web. Each result has a title, a URL and an excerpt.
#[tool(effect = Network)]
fn web_search(query: String, #[arg(default = 8, min = 1, max = 20)] count: usize) -> Result<Reply> {
    let words = utf8_percent_encode(query.trim(), NON_ALPHANUMERIC);
    let (request, results, text) = match config::load()? {
        Engine::BraveKey(key) => {
            let url = format!(
                "https://api.search.brave.com/res/v1/web/search?q={words}&count={count}&text_decorations=false"
            );
            (Request::get(url).header("x-subscription-token", &key), "/web/results", "description")
        }
        Engine::SearxngUrl(url) => (
            Request::get(format!("{}/search?q={words}&format=json", url.trim_end_matches('/'))),
            "/results",
            "content",
        ),
    };
    let response = approve(request.header("accept", "application/json"))?.send(MAX_BYTES)?;
    let answer =
        serde_json::from_slice::<Value>(&response.body).ok().filter(|_| response.status == 200);
    let answer = answer.ok_or_else(|| {
        Error::Failed(format!(
            "The search engine answered HTTP {}: {}\nThe user should check this plugin's key, or that their SearXNG allows the json format.",
            response.status,
            excerpt(&String::from_utf8_lossy(&response.body), 300)
        ))
    })?;
    let entry = |result: &Value| {
        let [title, url, text] =
            ["title", "url", text].map(|key| result[key].as_str().unwrap_or_default());
        format!("{}\n{url}\n{}", excerpt(title, 200), excerpt(text, 500))
    };
    let entries: Vec<_> = answer
        .pointer(results)
        .and_then(Value::as_array)
        .into_iter()
        .flatten()
        .take(count)
        .map(entry)
        .collect();
    if entries.is_empty() {
        return Ok(Reply::text("Nothing was found. Try other words."));
    }
    let text = entries.join("\n\n");
    Ok(Reply::text(&text).summary(format!("{} found", entries.len())).view(View::text(text)))
}
