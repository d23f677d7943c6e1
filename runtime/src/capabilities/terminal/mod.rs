//! The user's terminal, or the pipes that stand in for it. All that the program shows goes through
//! here, the log included, so that nothing can put a control sequence on the screen.

mod escape;
mod input;
mod output;

use std::{
    future::pending,
    io::{self, IsTerminal},
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc,
    },
};

use parking_lot::Mutex;
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcsetattr};
use tokio::sync::SetOnce;
use wasmtime::component::{Accessor, Resource};

use self::{
    escape::{escape, escape_invisible},
    input::{Input, Prompt},
    output::Output,
};
pub use super::bindings::terminal::{Channel, Style};
use super::{
    Home, Sandbox,
    bindings::terminal,
    sandbox::{Api, with},
};
use crate::{
    kernel::{Entered, Result, Scope, Wait},
    wasm::{
        ask,
        bindings::{Reply, reply},
    },
};

/// The process's standard streams. Make only one.
pub struct Terminal {
    output: Output,
    input: tokio::sync::Mutex<Input>,
    /// The settings to go back to, if the input is a terminal.
    settings: Option<Termios>,
    acting_on: Mutex<Weak<Typed>>,
    exit: Arc<SetOnce<u8>>,
    broken: Arc<AtomicBool>,
    withheld: AtomicBool,
}

/// A line of input that a plugin is acting on.
pub struct Line(Arc<Typed>);

struct Typed {
    text: String,
    hold: Entered,
    interrupted: AtomicBool,
}

impl Terminal {
    /// Takes charge of the standard streams. Nothing is read until someone asks.
    pub fn open(home: &Home) -> io::Result<Arc<Self>> {
        let settings = io::stdin().is_terminal().then(|| tcgetattr(io::stdin())).transpose()?;
        Ok(Arc::new(Self {
            output: Output::start()?,
            input: Input::new(settings.as_ref().map(|_| home.data.join("history"))).into(),
            settings,
            acting_on: Mutex::default(),
            exit: Arc::default(),
            broken: Arc::default(),
            withheld: AtomicBool::new(false),
        }))
    }

    /// Whether a person is typing the input.
    pub fn is_interactive(&self) -> bool {
        self.settings.is_some()
    }

    /// Writes `text` with its control characters escaped. If the stream has closed, the program is
    /// asked to exit.
    pub fn write(&self, channel: Channel, style: Style, text: &str) -> Result<()> {
        let (exit, broken) = (self.exit.clone(), self.broken.clone());
        self.output.write(channel, style, &escape(text), move |error| {
            let _ = exit.set(1);
            if !broken.swap(true, Relaxed) && error.kind() != io::ErrorKind::BrokenPipe {
                tracing::error!("cannot write the output: {error}");
            }
        })
    }

    /// Keeps a chat waiting for its first line, for a command that wants the plugins up and idle.
    pub fn withhold_input(&self) {
        self.withheld.store(true, Relaxed);
    }

    /// Whether some output could not be written.
    pub fn is_broken(&self) -> bool {
        self.broken.load(Relaxed)
    }

    /// Shows `question` in full and reads the answer. None means that nobody answered.
    pub async fn ask(&self, question: &str) -> Option<String> {
        let question = escape_invisible(question);
        let mut input = self.input.lock().await;
        let (above, last) = question.split_at(question.rfind('\n').map_or(0, |at| at + 1));
        let prompt = Prompt { text: last.to_owned(), is_question: true };
        let editing = self.is_interactive() && !input.shows_other_than(&prompt);
        self.write(Channel::Stderr, Style::Plain, if editing { above } else { &question }).ok()?;
        let answer = input.read(prompt, &self.output).await;
        if !self.is_interactive() {
            // Nothing has echoed it.
            let echo = format!("{}\n", answer.as_deref().unwrap_or("(no answer)"));
            self.write(Channel::Stderr, Style::Plain, &echo).ok()?;
        }
        answer
    }

    /// Cancels what a plugin is doing about the line last typed. Returns false if there is no such
    /// line, or if this has been tried already.
    pub fn interrupt(&self) -> bool {
        let typed = self.acting_on.lock().upgrade().filter(|_| self.is_interactive());
        let Some(typed) = typed.filter(|typed| !typed.interrupted.swap(true, Relaxed)) else {
            return false;
        };
        typed.hold.scope().cancel_calls();
        true
    }

    /// Waits until a plugin asks the program to exit, and returns the code.
    pub async fn exit_requested(&self) -> u8 {
        *self.exit.wait().await
    }

    /// Blocks until all output is written.
    pub fn flush(&self) {
        let (written, wait) = mpsc::channel::<()>();
        self.output.then(|| drop(written));
        let _ = wait.recv();
    }

    /// Flushes, and undoes what a line editor that is still waiting has done to the terminal.
    pub fn close(&self) {
        self.flush();
        if let (Some(settings), Some(_)) = (&self.settings, self.output.printer.lock().take()) {
            let _ = tcsetattr(io::stdin(), OptionalActions::Now, settings);
            // Ends bracketed paste, and the prompt's line.
            let _ = io::Write::write_all(&mut io::stderr(), b"\x1b[?2004l\n");
        }
    }

    async fn read_line(&self, scope: &Scope, prompt: &str) -> Option<Line> {
        let prompt = Prompt { text: escape(prompt).into(), is_question: false };
        scope.started().await;
        if scope.hold().is_some() && !self.withheld.load(Relaxed) {
            let mut input = self.input.lock().await;
            let is_editing = self.output.printer.lock().is_some();
            if is_editing && input.shows_other_than(&prompt) {
                let _ = self.write(
                    Channel::Stderr,
                    Style::Dim,
                    "The question below is void. Type a message there.\n",
                );
            }
            let text = input.read(prompt, &self.output).await?;
            if let Some(hold) = scope.hold() {
                let typed = Arc::new(Typed { text, hold, interrupted: AtomicBool::new(false) });
                *self.acting_on.lock() = Arc::downgrade(&typed);
                return Some(Line(typed));
            }
            input.unread = Some(text);
        }
        // The plugin is about to be unloaded, and its next life will read on.
        pending().await
    }
}

impl Sandbox {
    fn terminal(&self) -> Result<Arc<Terminal>> {
        if !self.granted.terminal {
            return Err(self.deny("use the terminal", "terminal: true"));
        }
        Ok(self.granted.machine.terminal.clone())
    }
}

impl terminal::Host for Sandbox {
    fn is_interactive(&mut self) -> wasmtime::Result<bool> {
        Ok(self.terminal().is_ok_and(|terminal| terminal.is_interactive()))
    }

    fn write(&mut self, channel: Channel, style: Style, text: String) -> Reply<()> {
        reply(self.terminal().and_then(|terminal| terminal.write(channel, style, &text)))
    }

    fn exit(&mut self, code: u8) -> Reply<()> {
        // The first request decides the code.
        reply(self.terminal().map(|terminal| terminal.exit.set(code).unwrap_or(())))
    }
}

impl terminal::HostWithStore<Sandbox> for Api {
    async fn read_line(
        accessor: &Accessor<Sandbox, Self>,
        prompt: String,
    ) -> Reply<Option<Resource<Line>>> {
        let line = async {
            let (terminal, call) = (with(accessor, |s| s.terminal())?, ask(accessor, Wait::Idle)?);
            call.cancellable(terminal.read_line(call.scope(), &prompt)).await
        };
        match line.await.transpose() {
            Some(line) => Ok(with(accessor, |sandbox| sandbox.hand_out(line))?.map(Some)),
            None => reply(Ok(None)),
        }
    }

    async fn ask(accessor: &Accessor<Sandbox, Self>, question: String) -> Reply<Option<String>> {
        let answer = async {
            let (terminal, call) =
                (with(accessor, |s| s.terminal())?, ask(accessor, Wait::Working)?);
            let _excuse = call.excuse();
            call.cancellable(terminal.ask(&question)).await
        };
        reply(answer.await)
    }
}

impl terminal::HostLine for Sandbox {
    fn text(&mut self, line: Resource<Line>) -> wasmtime::Result<String> {
        Ok(self.guest.table.get(&line)?.0.text.clone())
    }

    fn drop(&mut self, line: Resource<Line>) -> wasmtime::Result<()> {
        self.release(line)
    }
}
