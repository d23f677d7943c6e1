//! A model on loopback that answers at once, keeps its connections as a real one does, and notes the time.

use std::{
    net::TcpListener,
    process::{Command, Stdio},
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use crate::{
    report::{Figure, median, memory},
    support::server::{Request, read, says, send},
};

/// Returns its URL. `reply` returns a whole response, as the tests' helpers write one.
pub fn serve(reply: impl Fn(Request) -> String + Send + Sync + 'static) -> String {
    let (listener, reply) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(reply));
    rustix::net::listen(&listener, 4096).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            stream.set_nodelay(true).unwrap();
            let reply = reply.clone();
            thread::spawn(move || {
                while let Some(request) = read(&stream) {
                    let response = reply(request);
                    let length = response.len() - response.find("\r\n\r\n").unwrap() - 4;
                    send(
                        &mut stream,
                        &response.replacen(
                            "connection: close",
                            &format!("content-length: {length}"),
                            1,
                        ),
                    );
                }
            });
        }
    });
    url
}

/// What one turn of a program came to.
pub struct Turn {
    /// From the start of the process to its first request.
    pub first: Duration,
    /// From each reply to the request after it.
    pub steps: Vec<Duration>,
    /// Up to its last request.
    pub peak: Figure,
    pub last: Request,
}

impl Turn {
    /// Runs the command that `program` makes for the model's URL. The model gives these `replies`,
    /// and then says that it is done.
    pub fn run(program: impl FnOnce(&str) -> Command, replies: Vec<String>) -> Self {
        let (asked, requests) = mpsc::channel();
        let url = serve(move |request| {
            // DeepSeek Harness also asks for a title.
            if !request.body.contains(r#""tools":["#) {
                return says("A title");
            }
            let (answer, answered) = mpsc::channel();
            asked.send((Instant::now(), request, answer)).unwrap();
            answered.recv().unwrap()
        });
        let (mut command, began) = (program(&url), Instant::now());
        let child = command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let (pid, ended) = (child.id(), thread::spawn(|| child.wait_with_output().unwrap()));
        let (mut waits, mut since) = (Vec::new(), began);
        let mut next = |reply: &mut dyn FnMut() -> String| {
            let (at, request, answer) = requests.recv_timeout(Duration::from_secs(120)).unwrap();
            waits.push(at - since);
            let reply = reply();
            since = Instant::now();
            answer.send(reply).unwrap();
            request
        };
        replies.into_iter().for_each(|mut reply| drop(next(&mut || std::mem::take(&mut reply))));
        let mut peak = 0.;
        let last = next(&mut || (peak = memory(pid, "VmHWM"), says("done")).1);
        let output = ended.join().unwrap();
        assert!(output.status.success() && output.stdout.trim_ascii().ends_with(b"done"));
        Self { first: waits.remove(0), steps: waits, peak: Figure::Bytes(peak), last }
    }

    pub fn step(&self) -> Figure {
        median(self.steps.iter().copied()).into()
    }
}
