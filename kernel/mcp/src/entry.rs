//! One server's entry, in any of the dialects that agents write.

use std::collections::BTreeMap;
use std::ops::Not;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

/// The keys under which agents keep the table of their servers.
const WRAPPERS: [&str; 4] = ["mcpServers", "servers", "mcp_servers", "mcp"];

/// A server's name, with its entry or what is wrong with that.
pub(crate) type Parsed = (String, Result<Entry, String>);

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Entry {
    pub command: Option<String>,
    pub args: Vec<String>,
    /// People write numbers and booleans here too.
    #[serde(alias = "environment")]
    pub env: BTreeMap<String, Value>,
    pub env_file: Option<String>,
    pub cwd: Option<String>,
    #[serde(alias = "serverUrl", alias = "httpUrl")]
    pub url: Option<String>,
    #[serde(alias = "http_headers")]
    pub headers: BTreeMap<String, String>,
    pub oauth: Option<OAuth>,
    pub host_tools: Option<Vec<String>>,
    /// With any, the model gets only these of its tools.
    #[serde(alias = "enabled_tools")]
    pub include_tools: Vec<String>,
    #[serde(alias = "disabled_tools", alias = "disabledTools")]
    pub exclude_tools: Vec<String>,
    pub startup_seconds: Option<u32>,
    pub call_seconds: Option<u32>,
    #[serde(skip_serializing_if = "Not::not")]
    pub disabled: bool,
    #[serde(rename = "type", skip_serializing)]
    pub transport: Option<String>,
}

/// For a server that does not register clients by itself.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OAuth {
    #[serde(alias = "client_id")]
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    pub client_metadata_url: Option<String>,
    pub callback_port: Option<u16>,
    pub scopes: Vec<String>,
}

/// Those of a file's table. A mistake in one entry costs only that one.
pub fn entries_in(document: &Map<String, Value>) -> Vec<Parsed> {
    let table = table_key(document).and_then(|key| document[key].as_object()).unwrap_or(document);
    let named = table.iter().filter(|(name, _)| !name.starts_with('$'));
    named.map(|(name, fields)| (name.clone(), Entry::parse(name, fields))).collect()
}

/// None if the document is the table itself.
pub(crate) fn table_key(document: &Map<String, Value>) -> Option<&'static str> {
    let is_table =
        |it: &Value| it.is_object() && !it["command"].is_string() && !it["url"].is_string();
    WRAPPERS.into_iter().find(|key| document.get(*key).is_some_and(is_table))
}

impl Entry {
    pub fn parse(name: &str, fields: &Value) -> Result<Self, String> {
        if !fields.is_object() {
            return Err("it is not an object".into());
        } else if fields["headersHelper"].is_string() {
            return Err("CLAT runs no `headersHelper`; put the key in `headers`, as ${NAME}".into());
        }
        let mut plain = without_blanks(fields.clone());
        from_other_dialects(&mut plain);
        let entry = Self::deserialize(plain).map_err(|error| error.to_string())?;
        entry.check(name).map(|()| entry)
    }

    pub(crate) fn check(&self, name: &str) -> Result<(), String> {
        let problem = match self {
            _ if name.is_empty() || name.len() > 64 || name.contains(char::is_control) => {
                "a server's name is one line of at most 64 bytes"
            }
            Self { disabled: true, .. } => return Ok(()),
            Self { command: Some(_), url: Some(_), .. } => {
                "a server has a `command` or a `url`, not both"
            }
            Self { command: None, url: None, .. } => "a server needs a `command` or a `url`",
            Self { transport: Some(kind), .. } if kind == "sse" => {
                "CLAT does not speak the old SSE transport, so it needs the server's Streamable HTTP address"
            }
            _ => return Ok(()),
        };
        Err(problem.into())
    }

    /// With only the keys that say something.
    pub fn fields(&self) -> Map<String, Value> {
        without_blanks(json!(self)).as_object().cloned().unwrap_or_default()
    }
}

/// Rewrites what differs by more than a key's name.
fn from_other_dialects(fields: &mut Value) {
    if fields["enabled"] == false {
        fields["disabled"] = true.into();
    }
    // OpenCode has the program and its arguments in one list, and writes a variable as `{env:NAME}`.
    if let Some((program, arguments)) = fields["command"].as_array().and_then(|it| it.split_first())
    {
        (fields["command"], fields["args"]) = (program.clone(), json!(arguments));
    }
    let text = fields.to_string().replace("${env:", "{env:").replace("{env:", "${env:");
    *fields = serde_json::from_str(&text).unwrap_or_default();
    if fields["oauth"].is_boolean() {
        fields["oauth"] = Value::Null;
    } else if let Some(scopes) = fields["oauth"]["scopes"].as_str() {
        fields["oauth"]["scopes"] = scopes.split_whitespace().collect();
    }
    // Codex names the variables that hold headers.
    let key = if fields.get("http_headers").is_some() { "http_headers" } else { "headers" };
    let mut by_variable = fields["env_http_headers"].as_object().cloned().unwrap_or_default();
    by_variable
        .values_mut()
        .for_each(|it| *it = json!(format!("${{{}}}", it.as_str().unwrap_or_default())));
    if let Some(name) = fields["bearer_token_env_var"].as_str() {
        by_variable.insert("Authorization".into(), json!(format!("Bearer ${{{name}}}")));
    }
    by_variable.extend(fields[key].as_object().cloned().unwrap_or_default());
    if !by_variable.is_empty() {
        fields[key] = by_variable.into();
    }
    for (theirs, ours) in
        [("startup_timeout_sec", "startupSeconds"), ("tool_timeout_sec", "callSeconds")]
    {
        let number = |value: &Value| value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
        if let Some(seconds) = number(&fields[ours]).or(number(&fields[theirs])) {
            fields[ours] = (seconds.ceil() as u32).into();
        }
    }
}

fn without_blanks(mut value: Value) -> Value {
    if let Value::Object(fields) = &mut value {
        fields.values_mut().for_each(|field| *field = without_blanks(field.take()));
        fields.retain(|key, field| !is_blank(key, field));
    }
    value
}

fn is_blank(key: &str, field: &Value) -> bool {
    match field {
        Value::Null => true,
        // An empty list of host tools grants none, where no list at all may grant every one.
        Value::Array(items) => items.is_empty() && key != "hostTools",
        Value::Object(fields) => fields.is_empty(),
        _ => false,
    }
}
