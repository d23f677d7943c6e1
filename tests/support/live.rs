//! A running `runtime`, and what it has printed.

use std::{
    fs::File,
    io::{Read, Write},
    num::NonZero,
    os::{fd::OwnedFd, unix::process::CommandExt},
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use nix::pty::{OpenptyResult, Winsize, openpty};
use rustix::{
    io::{FdFlags, fcntl_setfd},
    process::{Pid, Signal, ioctl_tiocsctty, kill_process, setsid},
};

use super::{assert_has, http::Api};

/// Only a test that is failing waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

const ROWS: NonZero<u16> = NonZero::new(24).unwrap();
const COLUMNS: NonZero<u16> = NonZero::new(80).unwrap();

/// Polls `ready` until it has a value. None means that it never had one.
pub fn eventually<T>(ready: impl FnMut() -> Option<T>) -> Option<T> {
    within(PATIENCE, ready)
}

fn within<T>(patience: Duration, mut ready: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    while start.elapsed() < patience {
        if let Some(value) = ready() {
            return Some(value);
        }
        thread::sleep(Duration::from_millis(3));
    }
    None
}

struct Stream {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: Option<JoinHandle<()>>,
    /// How much of it `expect` has passed.
    seen: usize,
}

impl Stream {
    fn follow(mut source: impl Read + Send + 'static) -> Self {
        let bytes = Arc::new(Mutex::new(Vec::new()));
        let (sink, mut chunk) = (bytes.clone(), [0; 8192]);
        let reader = thread::spawn(move || {
            while let Ok(length @ 1..) = source.read(&mut chunk) {
                sink.lock().unwrap().extend(&chunk[..length]);
            }
        });
        Self { bytes, reader: Some(reader), seen: 0 }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().unwrap()).into()
    }

    fn pass(&mut self, text: &str) -> Option<()> {
        self.seen += self.text().get(self.seen..)?.find(text)? + text.len();
        Some(())
    }
}

pub struct Live {
    child: Child,
    input: Option<File>,
    streams: [Stream; 2],
    patience: Duration,
}

pub struct Ended {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Live {
    pub fn start(command: Command) -> Self {
        Self::with_input(command, Stdio::piped())
    }

    pub fn with_input(mut command: Command, input: Stdio) -> Self {
        let mut child =
            command.stdin(input).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let streams = [
            Stream::follow(child.stdout.take().unwrap()),
            Stream::follow(child.stderr.take().unwrap()),
        ];
        Self {
            input: child.stdin.take().map(|input| OwnedFd::from(input).into()),
            child,
            streams,
            patience: PATIENCE,
        }
    }

    /// Runs on a terminal of its own, whose screen is the first stream.
    pub fn on_terminal(mut command: Command) -> Self {
        let size =
            Winsize { ws_row: ROWS.get(), ws_col: COLUMNS.get(), ws_xpixel: 0, ws_ypixel: 0 };
        let OpenptyResult { master, slave } = openpty(&size, None).unwrap();
        [&master, &slave].into_iter().for_each(|end| fcntl_setfd(end, FdFlags::CLOEXEC).unwrap());
        command.env("TERM", "xterm");
        command.stdin(slave.try_clone().unwrap()).stdout(slave.try_clone().unwrap()).stderr(slave);
        let take_terminal = || Ok(setsid().and_then(|_| ioctl_tiocsctty(rustix::stdio::stdin()))?);
        // SAFETY: the hook only makes system calls.
        #[expect(unsafe_code, reason = "std has no safe way to act between fork and exec")]
        let child = unsafe { command.pre_exec(take_terminal) }.spawn().unwrap();
        let master = File::from(master);
        let streams =
            [Stream::follow(master.try_clone().unwrap()), Stream::follow(std::io::empty())];
        Self { child, input: Some(master), streams, patience: PATIENCE }
    }

    /// For a program that compiles something large.
    pub fn slow(mut self) -> Self {
        self.patience = Duration::from_secs(900);
        self
    }

    /// Waits for `text` on either stream, after what was last expected there.
    #[track_caller]
    pub fn expect(&mut self, text: &str) -> &mut Self {
        let found = within(self.patience, || {
            let over =
                self.streams.iter().all(|s| s.reader.as_ref().is_none_or(JoinHandle::is_finished));
            let found = self.streams.iter_mut().find_map(|stream| stream.pass(text)).is_some();
            (found || over).then_some(found)
        });
        assert!(
            found == Some(true),
            "expected {text:?} in:\n{}\n{}",
            self.streams[0].text(),
            self.streams[1].text()
        );
        self
    }

    /// Waits for `start` on either stream, and returns the rest of that line.
    #[track_caller]
    pub fn line_after(&mut self, start: &str) -> String {
        let before = self.streams[0].seen;
        self.expect(start);
        let stream = &self.streams[usize::from(self.streams[0].seen == before)];
        eventually(|| Some(stream.text()[stream.seen..].split_once('\n')?.0.to_owned())).unwrap()
    }

    /// Waits until its server is up.
    #[track_caller]
    pub fn api(&mut self) -> Api {
        let line = self.line_after("listening on ");
        let mut api = Api::at(&line);
        if let Some((_, file)) = line.split_once("with the token in /") {
            api.token = std::fs::read_to_string(format!("/{file}")).unwrap().trim().into();
        }
        api
    }

    pub fn close_input(&mut self) -> &mut Self {
        self.input = None;
        self
    }

    /// Waits until the terminal shows something, and returns how it then looks.
    #[track_caller]
    pub fn until(&self, shows: impl Fn(&str) -> bool) -> vt100::Screen {
        let screen = || {
            let mut terminal = vt100::Parser::new(ROWS, COLUMNS, 0);
            terminal.process(&self.streams[0].bytes.lock().unwrap());
            terminal.screen().clone()
        };
        let found = eventually(|| Some(screen()).filter(|screen| shows(&screen.contents())));
        found.unwrap_or_else(|| panic!("the screen stayed:\n{}", screen().contents()))
    }

    pub fn type_in(&mut self, text: &str) -> &mut Self {
        // A program that has already given up shows that in its exit code.
        let _ = self.input.as_ref().unwrap().write_all(text.as_bytes());
        self
    }

    pub fn say(&mut self, line: &str) -> &mut Self {
        self.type_in(&format!("{line}\n"))
    }

    pub fn signal(&mut self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// The most memory that it has had, in MiB.
    pub fn peak_mib(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        line.trim_end_matches("kB").trim().parse::<u64>().unwrap() / 1024
    }

    /// Closes the input, and waits for the exit.
    #[track_caller]
    pub fn end(&mut self) -> Ended {
        self.close_input().wait()
    }

    #[track_caller]
    pub fn wait(&mut self) -> Ended {
        let status = within(self.patience, || self.child.try_wait().unwrap());
        assert!(
            status.is_some(),
            "it did not exit:\n{}\n{}",
            self.streams[0].text(),
            self.streams[1].text()
        );
        self.streams
            .iter_mut()
            .filter_map(|stream| stream.reader.take())
            .for_each(|r| r.join().unwrap());
        Ended {
            code: status.unwrap().code(),
            stdout: self.streams[0].text(),
            stderr: self.streams[1].text(),
        }
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Ended {
    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.code, Some(0), "{}\n{}", self.stdout, self.stderr);
        self
    }

    /// Checks that it failed, and said all of `parts`.
    #[track_caller]
    pub fn fails_with(self, parts: &[&str]) -> Self {
        assert_eq!(self.code, Some(1), "{}\n{}", self.stdout, self.stderr);
        for part in parts {
            assert_has(&self.stderr, part);
        }
        self
    }

    pub fn json_lines(&self) -> Vec<serde_json::Value> {
        self.stdout.lines().map(|line| line.parse().unwrap()).collect()
    }

    /// The messages that plugins logged, in order.
    pub fn plugin_logs(&self) -> Vec<&str> {
        let ours = |line: &&str| {
            ["[tool]", "[result]", "[error]"].iter().any(|label| line.starts_with(label))
        };
        self.stderr.lines().filter(|line| line.starts_with('[') && !ours(line)).collect()
    }
}
