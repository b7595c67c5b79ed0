//! `clat serve`, through its HTTP API.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::Value;

use crate::{Exec, Running, eventually};

impl Exec {
    /// Returns once it listens.
    pub fn serve(self) -> Running {
        self.serve_with(&[])
    }

    pub fn serve_with(self, flags: &[&str]) -> Running {
        let clat =
            self.args(["serve", "--trust", "--port", "0", "--token", "t"]).args(flags).spawn();
        eventually("it listens", || clat.stdout().ends_with('\n'));
        clat
    }
}

impl Running {
    /// The value of a call that has to succeed.
    #[track_caller]
    pub fn api(&self, method: &str, body: &Value) -> Value {
        let mut socket =
            TcpStream::connect(self.stdout().trim().trim_start_matches("http://")).unwrap();
        let (body, mut response) = (body.to_string(), String::new());
        let head =
            format!("POST /api/{method} HTTP/1.0\r\nHost: localhost\r\nAuthorization: Bearer t");
        write!(socket, "{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
        socket.read_to_string(&mut response).unwrap();
        let mut answer: Value =
            serde_json::from_str(response.split_once("\r\n\r\n").unwrap().1).unwrap();
        assert_eq!(answer["ok"], true, "{method}: {answer}");
        answer["value"].take()
    }
}
