//! The user's terminal, or the pipes that stand in for it. All that the program shows goes through
//! here, the log included, so that nothing can put a control sequence on the screen.

mod escape;
mod input;
mod output;
mod screen;
mod secret;
mod type_ahead;

use std::{
    collections::VecDeque,
    future::pending,
    io::{self, IsTerminal},
    os::fd::{AsFd, OwnedFd},
    sync::{
        Arc, OnceLock, Weak,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
        mpsc,
    },
};

use parking_lot::Mutex;
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcsetattr};
use tokio::sync::{SetOnce, oneshot, watch};
use tokio_util::task::AbortOnDropHandle;

pub use self::escape::escape_invisible;
use self::{
    escape::escape,
    input::{Input, Prompt},
    output::Output,
};
use cordis_host::capabilities::{
    Home,
    terminal::{Channel, InputLine, Line, Span, Style, Terminal},
};
use cordis_kernel::{Entered, Result, Scope};
use futures::{FutureExt, future::BoxFuture};

/// The process's standard streams. Make only one.
pub struct Console {
    output: Output,
    input: tokio::sync::Mutex<Input>,
    /// Lines that were entered before anyone was ready for them.
    unread: watch::Sender<VecDeque<String>>,
    /// How many questions are being asked, or are waiting to be.
    wanted: watch::Sender<usize>,
    /// The settings to go back to, if the input is a terminal.
    settings: Option<Termios>,
    acting_on: Mutex<Weak<Typed>>,
    exit: Arc<SetOnce<u8>>,
    broken: Arc<AtomicBool>,
    withheld: AtomicBool,
    /// How many plugins need the program to keep running after its input has ended.
    servers: AtomicUsize,
}

/// A line of input that a plugin is acting on.
struct Typed {
    console: Arc<Console>,
    text: String,
    prompt: String,
    hold: Entered,
    interrupted: AtomicBool,
    /// The task that reads what the user types while the plugin is acting on this line.
    type_ahead: OnceLock<AbortOnDropHandle<io::Result<()>>>,
}

/// Keeps one question counted in `Console::wanted` until this guard is dropped.
struct Wanted<'a>(&'a watch::Sender<usize>);

impl Drop for Wanted<'_> {
    fn drop(&mut self) {
        self.0.send_modify(|questions| *questions -= 1);
    }
}

impl InputLine for Typed {
    fn text(&self) -> String {
        self.text.clone()
    }

    fn peek(&self) -> BoxFuture<'_, String> {
        let console = &self.console;
        let read = || tokio::spawn(console.clone().read_type_ahead(self.prompt.clone()));
        self.type_ahead.get_or_init(|| AbortOnDropHandle::new(read()));
        Box::pin(async {
            let mut unread = console.unread.subscribe();
            let waiting =
                unread.wait_for(|lines| !lines.is_empty() && console.is_interactive()).await;
            waiting.ok().and_then(|lines| lines.front().cloned()).unwrap_or_default()
        })
    }

    fn skip(&self) {
        self.console.unread.send_modify(|unread| drop(unread.pop_front()));
    }
}

impl Terminal for Console {
    fn is_interactive(&self) -> bool {
        self.settings.is_some()
    }

    /// If the stream has closed, the program is asked to exit.
    fn write(&self, channel: Channel, style: Style, text: &str) -> Result<()> {
        let (exit, broken) = (self.exit.clone(), self.broken.clone());
        self.output.write(channel, style, &escape(text), move |error| {
            let _ = exit.set(1);
            if !broken.swap(true, Relaxed) && error.kind() != io::ErrorKind::BrokenPipe {
                tracing::error!("cannot write the output: {error}");
            }
        })
    }

    fn set_status(&self, label: Option<&str>) {
        let label = label.map(|label| escape(label).into_owned());
        self.output.then(|screen| screen.set_label(label));
    }

    fn flushed(&self) -> BoxFuture<'_, ()> {
        let (written, wait) = oneshot::channel::<()>();
        self.output.then(|_| drop(written));
        wait.map(drop).boxed()
    }

    fn read_line<'a>(
        self: Arc<Self>,
        scope: &'a Scope,
        prompt: &'a str,
    ) -> BoxFuture<'a, Option<Line>> {
        self.next_line(scope, prompt).boxed()
    }

    fn ask<'a>(&'a self, details: &'a [Span], prompt: &'a str) -> BoxFuture<'a, Option<String>> {
        self.answer_to(details, prompt).boxed()
    }

    fn exit(&self, code: u8) {
        let _ = self.exit.set(code);
    }

    fn take_stdio(&self) -> io::Result<Option<OwnedFd>> {
        if self.withheld.swap(true, Relaxed) {
            return Ok(None);
        }
        let output = io::stdout().as_fd().try_clone_to_owned()?;
        rustix::stdio::dup2_stdout(io::stderr())?;
        Ok(Some(output))
    }

    fn outlast_input(self: Arc<Self>, server: &Scope) -> Result<()> {
        let console = self.clone();
        server.effect("listening", move || _ = console.servers.fetch_sub(1, Relaxed))?;
        self.servers.fetch_add(1, Relaxed);
        Ok(())
    }
}

impl Console {
    /// Takes charge of the standard streams. Nothing is read until someone asks.
    pub fn open(home: &Home) -> io::Result<Arc<Self>> {
        let settings = io::stdin().is_terminal().then(|| tcgetattr(io::stdin())).transpose()?;
        Ok(Arc::new(Self {
            output: Output::start()?,
            input: Input::new(settings.as_ref().map(|_| home.data.join("history"))).into(),
            unread: watch::Sender::default(),
            wanted: watch::Sender::default(),
            settings,
            acting_on: Mutex::default(),
            exit: Arc::default(),
            broken: Arc::default(),
            withheld: AtomicBool::new(false),
            servers: AtomicUsize::new(0),
        }))
    }

    /// Sets whether input is withheld from all plugins. While it is, a chat keeps waiting for its
    /// first line, and questions get no answer.
    pub fn withhold_input(&self, withheld: bool) {
        self.withheld.store(withheld, Relaxed);
    }

    /// Whether some output could not be written.
    pub fn is_broken(&self) -> bool {
        self.broken.load(Relaxed)
    }

    async fn answer_to(&self, details: &[Span], prompt: &str) -> Option<String> {
        if self.withheld.load(Relaxed) {
            return None;
        }
        self.wanted.send_modify(|questions| *questions += 1);
        let _wanted = Wanted(&self.wanted);
        let mut input = self.input.lock().await;
        for Span { style, text } in details {
            self.write(Channel::Stderr, *style, &escape_invisible(text)).ok()?;
        }
        let question = escape_invisible(prompt);
        let (above, last) = question.split_at(question.rfind('\n').map_or(0, |at| at + 1));
        let prompt = Prompt { text: last.to_owned(), is_question: true };
        let editing = self.is_interactive() && !input.shows_other_than(&prompt);
        self.write(Channel::Stderr, Style::Plain, if editing { above } else { &question }).ok()?;
        let answer = input.read(prompt, &self.output).await;
        if !self.is_interactive() {
            // No terminal has echoed the answer, so print it here.
            let echo = format!("{}\n", answer.as_deref().unwrap_or("(no answer)"));
            self.write(Channel::Stderr, Style::Plain, &echo).ok()?;
        }
        answer
    }

    /// Cancels the calls of the plugin that is acting on the last line typed. Returns false if no
    /// plugin is acting on a line, or if that line has already been interrupted once.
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
        self.output.then(|_| drop(written));
        let _ = wait.recv();
    }

    /// Flushes the output, and restores the terminal settings if an unfinished read has changed
    /// them.
    pub fn close(&self) {
        self.output.then(|screen| {
            screen.erase();
            screen.editing = true;
        });
        let is_editing = self.output.printer.lock().take().is_some();
        if let Some(settings) = &self.settings
            && (is_editing || self.acting_on.lock().strong_count() > 0)
        {
            let _ = tcsetattr(io::stdin(), OptionalActions::Now, settings);
            self.output.control(type_ahead::STOP_PASTE_MARKS);
            self.output.control("\n");
        }
        self.flush();
    }

    async fn next_line(self: Arc<Self>, scope: &Scope, prompt: &str) -> Option<Line> {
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
            let mut unread = None;
            self.unread.send_modify(|lines| unread = lines.pop_front());
            if unread.is_none() {
                unread = input.read(prompt.clone(), &self.output).await;
            }
            if unread.is_none() && !self.is_interactive() && self.servers.load(Relaxed) > 0 {
                drop(input);
                return pending().await;
            }
            let text = unread?;
            if let Some(hold) = scope.hold() {
                let (interrupted, type_ahead) = Default::default();
                let typed = Arc::new(Typed {
                    console: self.clone(),
                    text,
                    prompt: prompt.text,
                    hold,
                    interrupted,
                    type_ahead,
                });
                *self.acting_on.lock() = Arc::downgrade(&typed);
                return Some(typed);
            }
            self.unread.send_modify(|lines| lines.push_front(text));
        }
        // Never return: the plugin is about to be unloaded, and its next instance will continue
        // reading.
        pending().await
    }
}
