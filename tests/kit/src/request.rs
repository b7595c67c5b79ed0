//! A request that the scripted model got, and the rules that it holds requests to.

use std::collections::{HashMap, HashSet, VecDeque};
use std::io::{self, BufRead};
use std::time::Instant;

use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub path: String,
    /// By lower-case name.
    pub headers: HashMap<String, String>,
    /// A body that is no JSON, such as a form, is a string.
    pub body: Value,
    pub bytes: usize,
    pub arrived: Instant,
    /// The history of another protocol, as chat would have it.
    translated: Option<Vec<Value>>,
}

impl Request {
    pub(crate) fn read(reader: &mut impl BufRead) -> io::Result<Self> {
        let mut lines =
            reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let start = lines.next().ok_or(io::ErrorKind::UnexpectedEof)?;
        let header = |line: String| {
            line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.into()))
        };
        let headers: HashMap<String, String> = lines.filter_map(header).collect();
        let bytes = headers.get("content-length").and_then(|n| n.parse().ok()).unwrap_or(0);
        let mut body = vec![0; bytes];
        reader.read_exact(&mut body)?;
        let arrived = Instant::now();
        let [method, path] =
            [0, 1].map(|word| start.split(' ').nth(word).unwrap_or_default().to_owned());
        let body = serde_json::from_slice(&body).unwrap_or_else(|_| match bytes {
            0 => Value::Null,
            _ => String::from_utf8_lossy(&body).into(),
        });
        let mut request = Self { method, path, headers, body, bytes, arrived, translated: None };
        request.translated = match request.protocol() {
            "messages" => Some(from_messages(&request.body)),
            "responses" => Some(from_responses(&request.body)),
            _ => None,
        };
        Ok(request)
    }

    pub fn protocol(&self) -> &'static str {
        if self.path.ends_with(":streamRawPredict") {
            return "messages";
        }
        let path = self.path.split('?').next().unwrap_or_default();
        crate::PROTOCOLS.into_iter().find(|name| path.ends_with(name)).unwrap_or("chat")
    }

    /// In chat's form, whatever the protocol.
    pub fn messages(&self) -> &[Value] {
        self.translated.as_deref().unwrap_or(list(&self.body["messages"]))
    }

    /// A compaction's or a title's request offers none.
    pub fn has_tools(&self) -> bool {
        self.body["tools"].is_array()
    }

    /// The base64 of each image, in order.
    pub fn images(&self) -> Vec<&str> {
        fn collect<'a>(value: &'a Value, found: &mut Vec<&'a str>) {
            match value {
                Value::String(url) if url.starts_with("data:image/") => {
                    found.extend(url.split(',').nth(1))
                }
                Value::Object(source) if value["type"] == "base64" => {
                    found.extend(source["data"].as_str())
                }
                Value::Object(fields) => fields.values().for_each(|value| collect(value, found)),
                _ => list(value).iter().for_each(|value| collect(value, found)),
            }
        }
        let mut found = Vec::new();
        collect(&self.body, &mut found);
        found
    }

    /// The texts of the messages in a role.
    pub fn texts(&self, role: &str) -> Vec<&str> {
        let in_role = self.messages().iter().filter(|message| message["role"] == role);
        in_role.filter_map(|message| message["content"].as_str()).collect()
    }

    /// Each call in the history: its id, name and arguments.
    pub fn calls(&self) -> Vec<(&str, &str, Value)> {
        let calls = self.messages().iter().filter_map(|message| message["tool_calls"].as_array());
        (calls.flatten())
            .map(|call| {
                let text =
                    |pointer| call.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
                let arguments =
                    serde_json::from_str(text("/function/arguments")).unwrap_or_default();
                (text("/id"), text("/function/name"), arguments)
            })
            .collect()
    }

    /// Only CLAT is held to it.
    pub(crate) fn check_shape(&self) -> Result<(), String> {
        let is_clat = self.headers.get("user-agent").is_some_and(|it| it.starts_with("clat/"));
        // Ollama's own protocol has other rules, which its real server checks.
        if !is_clat || self.path == "/api/chat" {
            return Ok(());
        }
        let require = |holds: bool, rule: &str| if holds { Ok(()) } else { Err(rule.to_owned()) };
        if self.protocol() == "messages" {
            let turns = list(&self.body["messages"]);
            let alternates = turns
                .iter()
                .zip(["user", "assistant"].iter().cycle())
                .all(|(turn, role)| turn["role"] == *role);
            require(
                alternates && turns.len() % 2 == 1,
                "the roles do not alternate from user to user",
            )?;
            require(self.body["max_tokens"].is_u64(), "max_tokens is missing")?;
            let is_plain =
                |id: &str| id.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
            require(self.calls().iter().all(|(id, ..)| is_plain(id)), "a call's id is invalid")?;
        }
        let is_bare =
            |item: &Value| item["type"] == "reasoning" && item["encrypted_content"].is_null();
        require(!list(&self.body["input"]).iter().any(is_bare), "an item is not stored")?;
        let mut ids = HashSet::new();
        for (id, name, arguments) in self.calls() {
            require(!id.is_empty() && ids.insert(id), "a call's id is empty or used twice")?;
            let valid = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
            require(!name.is_empty() && name.chars().all(valid), "a call's name is invalid")?;
            require(
                arguments.is_object(),
                "a call's arguments are not a string with a JSON object",
            )?;
        }
        let mut unanswered: VecDeque<&Value> = VecDeque::new();
        for (index, message) in self.messages().iter().enumerate() {
            require(
                (index == 0) == (message["role"] == "system"),
                "only the first message is system",
            )?;
            let calls = message["tool_calls"].as_array().map_or(&[][..], Vec::as_slice);
            let has_text = message["content"].as_str().map(|text| !text.trim().is_empty());
            require(
                has_text.unwrap_or(!calls.is_empty() || message["content"].is_array()),
                "a message is blank",
            )?;
            let answers = (message["role"] == "tool").then(|| &message["tool_call_id"]);
            require(unanswered.pop_front() == answers, "calls and results do not pair up")?;
            unanswered.extend(calls.iter().map(|call| &call["id"]));
        }
        require(unanswered.is_empty(), "the last call has no result")
    }
}

fn from_messages(body: &Value) -> Vec<Value> {
    let mut messages = vec![json!({ "role": "system", "content": body["system"][0]["text"] })];
    for turn in list(&body["messages"]) {
        let mut reply = json!({ "role": "assistant", "content": null });
        for block in list(&turn["content"]) {
            match (turn["role"].as_str().unwrap(), block["type"].as_str().unwrap()) {
                ("user", "text") => {
                    messages.push(json!({ "role": "user", "content": block["text"] }))
                }
                ("user", "tool_result") => {
                    messages.push(result(&block["tool_use_id"], &block["content"]))
                }
                (_, "text") => add_text(&mut reply, &block["text"]),
                (_, "tool_use") => add_call(
                    &mut reply,
                    &block["id"],
                    &block["name"],
                    block["input"].to_string().into(),
                ),
                _ => {}
            }
        }
        messages.extend((turn["role"] == "assistant").then_some(reply));
    }
    messages
}

fn from_responses(body: &Value) -> Vec<Value> {
    let mut messages = vec![json!({ "role": "system", "content": body["instructions"] })];
    for item in list(&body["input"]) {
        if item["role"] == "user" {
            messages.push(json!({ "role": "user", "content": item["content"][0].get("text").unwrap_or(&"[image]".into()) }));
        } else if item.get("output").is_some() {
            messages.push(result(&item["call_id"], &item["output"]));
        } else {
            if messages.last().unwrap()["role"] != "assistant" {
                messages.push(json!({ "role": "assistant", "content": null }));
            }
            let reply = messages.last_mut().unwrap();
            match item["type"].as_str().unwrap() {
                "message" => add_text(reply, &item["content"][0]["text"]),
                "custom_tool_call" => {
                    let arguments = json!({ "input": item["input"] }).to_string();
                    add_call(reply, &item["call_id"], &item["name"], arguments.into())
                }
                "function_call" => {
                    add_call(reply, &item["call_id"], &item["name"], item["arguments"].clone())
                }
                _ => {}
            }
        }
    }
    messages
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn result(id: &Value, content: &Value) -> Value {
    json!({ "role": "tool", "tool_call_id": id, "content": content.pointer("/0/text").unwrap_or(content) })
}

fn add_text(reply: &mut Value, text: &Value) {
    reply["content"] =
        [reply["content"].as_str().unwrap_or_default(), text.as_str().unwrap()].concat().into();
}

fn add_call(reply: &mut Value, id: &Value, name: &Value, arguments: Value) {
    let call = json!({ "id": id, "function": { "name": name, "arguments": arguments } });
    reply["tool_calls"] = [list(&reply["tool_calls"]), &[call]].concat().into();
}
