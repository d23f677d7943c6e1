//! A client of the runtime's own servers. It speaks HTTP/1.0, whose bodies end with the connection.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    time::Duration,
};

use serde_json::{Value, json};

#[derive(Clone)]
pub struct Api {
    /// With the port.
    pub host: String,
    pub token: String,
}

pub struct Response {
    pub status: u16,
    pub head: String,
    body: BufReader<TcpStream>,
}

/// A server-sent event.
#[derive(Debug)]
pub struct Event {
    pub name: String,
    pub id: Option<u64>,
    pub data: Value,
}

impl Api {
    /// From the start-up URL.
    pub fn at(url: &str) -> Self {
        let (host, rest) = url.trim_start_matches("http://").split_once('/').unwrap();
        Self {
            host: host.into(),
            token: rest.split_once("token=").map_or("", |(_, token)| token).into(),
        }
    }

    /// With no header but these. `line` is the method and the path.
    pub fn bare(&self, line: &str, headers: &str, body: &str) -> Response {
        let mut stream = TcpStream::connect(&self.host).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        // The server may refuse it before it has all been sent.
        let _ = stream.write_all(format!("{line} HTTP/1.0\r\n{headers}\r\n{body}").as_bytes());
        let (mut body, mut head) = (BufReader::new(stream), String::new());
        while body.read_line(&mut head).unwrap() > 2 {}
        Response { status: head[9..12].parse().unwrap(), head, body }
    }

    /// With the host, the token and the length as well.
    pub fn send(&self, line: &str, headers: &str, body: &str) -> Response {
        let (Self { host, token }, length) = (self, body.len());
        self.bare(line, &format!("host: {host}\r\nauthorization: Bearer {token}\r\ncontent-length: {length}\r\n{headers}"), body)
    }

    pub fn get(&self, path: &str) -> Response {
        self.send(&format!("GET /api/{path}"), "", "")
    }

    pub fn post(&self, path: &str, body: Value) -> Response {
        self.send(&format!("POST /api/{path}"), "", &body.to_string())
    }

    /// Returns the path of a new conversation.
    pub fn conversation(&self) -> String {
        format!(
            "conversations/{}",
            self.post("conversations", json!({})).expect(201)["id"].as_str().unwrap()
        )
    }
}

impl Response {
    pub fn text(mut self) -> String {
        let mut text = String::new();
        self.body.read_to_string(&mut text).unwrap();
        text
    }

    /// Checks the status, and returns the body, which is null if it is not JSON.
    #[track_caller]
    pub fn expect(self, status: u16) -> Value {
        let (found, text) = (self.status, self.text());
        assert_eq!(found, status, "{text}");
        text.parse().unwrap_or_default()
    }

    /// The events of the log up to the first of this type, or to the end of the stream.
    pub fn until(&mut self, kind: &str) -> Vec<Value> {
        let mut logged = Vec::new();
        for Event { id, data, .. } in self.filter(|event| event.id.is_some()) {
            assert_eq!(id, data["seq"].as_u64());
            let is_last = data["type"] == kind;
            logged.push(data);
            if is_last {
                break;
            }
        }
        logged
    }
}

impl Iterator for Response {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        let mut event = Event { name: "message".into(), id: None, data: Value::Null };
        for line in self.body.by_ref().lines().map(Result::unwrap) {
            match line.split_once(": ") {
                Some(("event", name)) => event.name = name.into(),
                Some(("id", id)) => event.id = id.parse().ok(),
                Some(("data", data)) => event.data = data.parse().unwrap(),
                None if line.is_empty() && !event.data.is_null() => return Some(event),
                _ => {}
            }
        }
        None
    }
}
