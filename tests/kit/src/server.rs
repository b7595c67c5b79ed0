//! The scripted model's server. It is as strict about a request's shape as the
//! strictest real one, so every test also checks the history that CLAT sends.

use std::collections::{HashMap, HashSet, VecDeque};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Instant;

use serde_json::{Value, json};

use crate::script::{Part, Responder};
use crate::{Script, Step};

pub struct Server {
    address: SocketAddr,
    shared: Arc<Mutex<Shared>>,
}

#[derive(Default)]
struct Shared {
    steps: VecDeque<Responder>,
    requests: Vec<Request>,
    stopped: bool,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub path: String,
    /// By lower-case name.
    pub headers: HashMap<String, String>,
    pub body: Value,
    pub arrived: Instant,
}

impl Server {
    pub fn start(script: Script) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let shared = Arc::new(Mutex::new(Shared { steps: script.0.into(), ..Shared::default() }));
        let server = Self { address: listener.local_addr().unwrap(), shared: Arc::clone(&shared) };
        thread::spawn(move || {
            for connection in listener.incoming().take_while(|_| !shared.lock().unwrap().stopped) {
                let shared = Arc::clone(&shared);
                thread::spawn(move || serve(connection?, &shared));
            }
        });
        server
    }

    pub fn url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.shared.lock().unwrap().requests.clone()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Ok(mut shared) = self.shared.lock() {
            shared.stopped = true;
        }
        let _ = TcpStream::connect(self.address);
    }
}

impl Request {
    pub fn messages(&self) -> &[Value] {
        self.body["messages"].as_array().map_or(&[], Vec::as_slice)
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
    fn check_shape(&self) -> Result<(), String> {
        if !self.headers.get("user-agent").is_some_and(|agent| agent.starts_with("clat/")) {
            return Ok(());
        }
        let require = |holds: bool, rule: &str| if holds { Ok(()) } else { Err(rule.to_owned()) };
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
            require(has_text.unwrap_or(!calls.is_empty()), "a message is blank")?;
            let answers = (message["role"] == "tool").then(|| &message["tool_call_id"]);
            require(unanswered.pop_front() == answers, "calls and results do not pair up")?;
            unanswered.extend(calls.iter().map(|call| &call["id"]));
        }
        require(unanswered.is_empty(), "the last call has no result")
    }
}

fn serve(connection: TcpStream, shared: &Mutex<Shared>) -> io::Result<()> {
    connection.set_nodelay(true)?;
    let mut reader = BufReader::new(&connection);
    loop {
        let request = read_request(&mut reader)?;
        let responder = {
            let mut shared = shared.lock().unwrap();
            shared.requests.push(request.clone());
            (request.check_shape())
                .and_then(|()| shared.steps.pop_front().ok_or("the script has ended".into()))
        };
        let step = match responder {
            Ok(responder) => responder(&request),
            Err(message) => Step::status(400, json!({ "error": { "message": message } })),
        };
        respond(&connection, step)?;
    }
}

fn read_request(reader: &mut impl BufRead) -> io::Result<Request> {
    let mut lines =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let start = lines.next().ok_or(io::ErrorKind::UnexpectedEof)?;
    let headers: HashMap<String, String> = lines
        .filter_map(|line| {
            line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.into()))
        })
        .collect();
    let mut body = vec![0; headers.get("content-length").and_then(|n| n.parse().ok()).unwrap_or(0)];
    reader.read_exact(&mut body)?;
    let path = start.split(' ').nth(1).unwrap_or_default().into();
    Ok(Request { path, headers, body: serde_json::from_slice(&body)?, arrived: Instant::now() })
}

fn respond(mut connection: &TcpStream, step: Step) -> io::Result<()> {
    let headers: Vec<_> =
        step.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let head = format!("HTTP/1.1 {} Scripted\r\ntransfer-encoding: chunked\r\n", step.status);
    connection.write_all((head + &headers.concat() + "\r\n").as_bytes())?;
    for part in step.parts {
        match part {
            Part::Bytes(bytes) if bytes.is_empty() => {}
            Part::Bytes(bytes) => {
                connection.write_all(
                    &[format!("{:x}\r\n", bytes.len()).as_bytes(), &bytes, b"\r\n"].concat(),
                )?;
            }
            Part::Pause(pause) => thread::sleep(pause),
            Part::Hang => drop(connection.read_to_end(&mut Vec::new())?),
            Part::Break => return Err(io::ErrorKind::ConnectionAborted.into()),
        }
    }
    connection.write_all(b"0\r\n\r\n")
}
