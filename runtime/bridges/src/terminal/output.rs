//! Standard output and standard error. One thread writes both, so they stay in order, and a slow
//! reader at the end of a pipe holds up no plugin.

use std::{
    io::{self, IsTerminal, Write},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use rustyline::ExternalPrinter;

use super::{
    Channel, Style,
    screen::{self, Screen},
};
use cordis_kernel::{Error, Result};

/// The most output, in bytes, that may be queued. Writes fail beyond this.
const MAX_BACKLOG: usize = 256 << 20;

type Job = Box<dyn FnOnce(&mut Screen) + Send>;

#[derive(Clone)]
pub(super) struct Output {
    jobs: mpsc::Sender<Job>,
    backlog: Arc<AtomicUsize>,
    /// Set while the line editor shows a prompt. It prints above the prompt and then redraws it.
    pub printer: Arc<Mutex<Option<Box<dyn ExternalPrinter + Send>>>>,
    /// Whether each channel is a terminal.
    screens: [bool; 2],
    colour: bool,
}

impl Output {
    pub fn start() -> io::Result<Self> {
        let (jobs, queue) = mpsc::channel();
        thread::Builder::new().name("output".into()).spawn(move || serve(&queue))?;
        Ok(Self {
            jobs,
            backlog: Arc::default(),
            printer: Arc::default(),
            screens: [io::stdout().is_terminal(), io::stderr().is_terminal()],
            colour: std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
        })
    }

    /// Queues `text`, which must already be escaped. `broken` runs if it cannot be written.
    pub fn write(
        &self,
        channel: Channel,
        style: Style,
        text: &str,
        broken: impl FnOnce(io::Error) + Send + 'static,
    ) -> Result<()> {
        if self.backlog.load(Relaxed) > MAX_BACKLOG {
            return Err(Error::Limit(format!("{} MiB of output is unread", MAX_BACKLOG >> 20)));
        }
        let on_screen = self.screens[usize::from(channel == Channel::Stderr)];
        let code = match style {
            _ if !on_screen || !self.colour => None,
            Style::Plain => None,
            Style::Dim => Some(2),
            Style::Alert | Style::Removed => Some(31),
            Style::Added => Some(32),
        };
        let (backlog, printer, text) =
            (self.backlog.clone(), self.printer.clone(), text.to_owned());
        backlog.fetch_add(text.len(), Relaxed);
        self.then(move |screen| {
            backlog.fetch_sub(text.len(), Relaxed);
            let mut printer = printer.lock();
            if on_screen && printer.is_none() {
                screen.erase();
                screen.advance(&text);
            }
            let text = styled(text, code);
            let written = match (printer.as_mut().filter(|_| on_screen), channel) {
                (Some(printer), _) => printer.print(text).map_err(io::Error::other),
                (None, Channel::Stdout) => put(io::stdout(), &text),
                (None, Channel::Stderr) => put(io::stderr(), &text),
            };
            written.unwrap_or_else(broken);
        });
        Ok(())
    }

    /// Shows `line` on a row of its own. It must already be escaped and end with a line break.
    pub fn echo(&self, line: String) {
        self.then(move |screen| {
            screen.erase();
            screen::control(&if screen.is_mid_line() { format!("\n{line}") } else { line });
            screen.advance("\n");
        });
    }

    /// Sends a control sequence of our own to the terminal.
    pub fn control(&self, sequence: &'static str) {
        if self.screens[1] {
            self.then(|_| screen::control(sequence));
        }
    }

    /// Runs `job` once all that is queued has been written.
    pub fn then(&self, job: impl FnOnce(&mut Screen) + Send + 'static) {
        let _ = self.jobs.send(Box::new(job));
    }
}

fn serve(queue: &mpsc::Receiver<Job>) {
    let mut screen = Screen::new();
    loop {
        let patience = if screen.is_spinning() { screen::FRAME } else { Duration::MAX };
        match queue.recv_timeout(patience) {
            Ok(job) => [job].into_iter().chain(queue.try_iter()).for_each(|job| job(&mut screen)),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        screen.draw();
    }
}

/// Wraps `text` in an ANSI style. The reset code goes before any final line break, because the line
/// editor adds its own line break to text that does not end with one.
fn styled(text: String, code: Option<u8>) -> String {
    let Some(code) = code else { return text };
    let (line, end) = text.split_at(text.trim_end_matches('\n').len());
    format!("\x1b[{code}m{line}\x1b[0m{end}")
}

fn put(mut stream: impl Write, text: &str) -> io::Result<()> {
    stream.write_all(text.as_bytes())?;
    stream.flush()
}
