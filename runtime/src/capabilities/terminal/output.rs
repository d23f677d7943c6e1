//! Standard output and standard error. One thread writes both, so they stay in order, and a slow
//! reader at the end of a pipe holds up no plugin.

use std::{
    io::{self, IsTerminal, Write},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc,
    },
    thread,
};

use parking_lot::Mutex;
use rustyline::ExternalPrinter;

use super::{Channel, Style};
use crate::kernel::{Error, Result};

/// The bytes that may wait to be written.
const MAX_BACKLOG: usize = 256 << 20;

/// Set while a prompt is on the screen. It prints above the prompt, and draws that again.
pub(super) type Printer = Arc<Mutex<Option<Box<dyn ExternalPrinter + Send>>>>;

pub(super) struct Output {
    jobs: mpsc::Sender<Box<dyn FnOnce() + Send>>,
    backlog: Arc<AtomicUsize>,
    pub printer: Printer,
    /// Whether each channel is a terminal.
    screens: [bool; 2],
    colour: bool,
}

impl Output {
    pub fn start() -> io::Result<Self> {
        let (jobs, queue) = mpsc::channel::<Box<dyn FnOnce() + Send>>();
        thread::Builder::new()
            .name("output".into())
            .spawn(|| queue.into_iter().for_each(|job| job()))?;
        Ok(Self {
            jobs,
            backlog: Arc::default(),
            printer: Printer::default(),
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
        let text = match style {
            Style::Dim if on_screen && self.colour => format!("\x1b[2m{text}\x1b[0m"),
            Style::Alert if on_screen && self.colour => format!("\x1b[31m{text}\x1b[0m"),
            _ => text.to_owned(),
        };
        let (backlog, printer, size) = (self.backlog.clone(), self.printer.clone(), text.len());
        backlog.fetch_add(size, Relaxed);
        self.then(move || {
            let written = match (printer.lock().as_mut().filter(|_| on_screen), channel) {
                (Some(printer), _) => printer.print(end_line(&text)).map_err(io::Error::other),
                (None, Channel::Stdout) => put(io::stdout(), &text),
                (None, Channel::Stderr) => put(io::stderr(), &text),
            };
            backlog.fetch_sub(size, Relaxed);
            written.unwrap_or_else(broken);
        });
        Ok(())
    }

    /// Runs `job` once all that is queued has been written.
    pub fn then(&self, job: impl FnOnce() + Send + 'static) {
        let _ = self.jobs.send(Box::new(job));
    }
}

fn put(mut stream: impl Write, text: &str) -> io::Result<()> {
    stream.write_all(text.as_bytes())?;
    stream.flush()
}

/// The editor adds a line break unless the text ends with one, and a style's end would hide it.
fn end_line(text: &str) -> String {
    text.strip_suffix("\n\x1b[0m")
        .map_or_else(|| text.to_owned(), |line| format!("{line}\x1b[0m\n"))
}
