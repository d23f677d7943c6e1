//! An HTTP server on loopback, which stands in for a model's endpoint or for any site.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex, mpsc},
    thread,
};

use serde_json::{Value, json};

#[derive(Clone)]
pub struct Request {
    /// The request line and the headers.
    pub head: String,
    pub body: String,
}

impl Request {
    pub fn path(&self) -> &str {
        self.head.split(' ').nth(1).unwrap()
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

pub struct Server {
    pub port: u16,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    /// `answer` gets the request's number and writes the whole response.
    pub fn start(answer: impl Fn(usize, &Request, &mut TcpStream) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), requests: Arc::default() };
        let (requests, answer) = (Arc::downgrade(&server.requests), Arc::new(answer));
        thread::spawn(move || {
            let mut numbers = 0..;
            for mut stream in listener.incoming().flatten() {
                stream.set_nodelay(true).unwrap();
                let (Some(request), answer) = (read(&stream), answer.clone()) else { continue };
                requests
                    .upgrade()
                    .inspect(|requests| requests.lock().unwrap().push(request.clone()));
                let number = numbers.next().unwrap();
                thread::spawn(move || answer(number, &request, &mut stream));
            }
        });
        server
    }

    /// A model that gives these replies in turn, and then the last again.
    pub fn model(replies: Vec<String>) -> Self {
        Self::start(move |number, _, stream| send(stream, &replies[number.min(replies.len() - 1)]))
    }

    /// A model whose reply depends on what it is asked.
    pub fn thinking(reply: impl Fn(&Request) -> String + Send + Sync + 'static) -> Self {
        Self::start(move |_, request, stream| send(stream, &reply(request)))
    }

    /// Like [`Server::thinking`], for more requests than are worth keeping.
    pub fn forgetful(reply: impl Fn(&Request) -> String + Send + Sync + 'static) -> Self {
        let mut server = Self::thinking(reply);
        server.requests = Arc::default();
        server
    }

    /// Like [`Server::model`], but its first reply waits until the sender is dropped.
    pub fn held_model(replies: Vec<String>) -> (Self, mpsc::Sender<()>) {
        let (release, held) = mpsc::channel();
        let held = Mutex::new(held);
        let server = Self::start(move |number, _, stream| {
            if number == 0 {
                let _ = held.lock().unwrap().recv();
            }
            send(stream, &replies[number.min(replies.len() - 1)]);
        });
        (server, release)
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

/// None if the client went away first.
pub fn read(stream: &TcpStream) -> Option<Request> {
    let (mut reader, mut head) = (BufReader::new(stream), String::new());
    while reader.read_line(&mut head).ok()? > 2 {}
    let length = head
        .to_lowercase()
        .lines()
        .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body).ok()?;
    head.ends_with("\r\n\r\n").then(|| Request { head, body: String::from_utf8(body).unwrap() })
}

/// The client may have gone, which is for the test to judge.
pub fn send(stream: &mut TcpStream, text: &str) {
    let _ = stream.write_all(text.as_bytes());
}

/// `headers` is empty or ends with a line break. The body ends when the connection does.
pub fn response(status: u16, headers: &str, body: &str) -> String {
    format!("HTTP/1.1 {status} Status\r\nconnection: close\r\n{headers}\r\n{body}")
}

pub fn stream(events: &[Value]) -> String {
    let events: String = events.iter().map(|event| format!("data: {event}\n\n")).collect();
    response(200, "content-type: text/event-stream\r\n", &events)
}

pub fn delta(delta: Value) -> Value {
    json!({ "choices": [{ "index": 0, "delta": delta, "finish_reason": null }] })
}

pub fn finish(reason: &str) -> Value {
    json!({ "choices": [{ "index": 0, "delta": {}, "finish_reason": reason }] })
}

pub fn says(text: &str) -> String {
    stream(&[delta(json!({ "content": text })), finish("stop")]) + "data: [DONE]\n\n"
}

/// A reply that asks for all of `calls` at once.
pub fn calls(calls: &[(&str, Value)]) -> String {
    let call = |(index, (name, arguments)): (usize, &(&str, Value))| {
        let function = json!({ "name": name, "arguments": arguments.to_string() });
        json!({ "index": index, "id": format!("c{index}"), "type": "function", "function": function })
    };
    let calls: Value = calls.iter().enumerate().map(call).collect();
    stream(&[delta(json!({ "tool_calls": calls })), finish("tool_calls")]) + "data: [DONE]\n\n"
}

pub fn wait_for_hangup(stream: &mut TcpStream) {
    let _ = stream.read(&mut [0]);
}
