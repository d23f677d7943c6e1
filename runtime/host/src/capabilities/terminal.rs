//! The host's side of `cordis:host/terminal`. The host only checks the grant. The embedding program
//! supplies the actual [`Terminal`].

use std::{io, os::fd::OwnedFd, sync::Arc};

use cordis_kernel::{Error, Scope};
use futures::future::{BoxFuture, FutureExt, ready};
use wasmtime::component::{Accessor, Resource};

pub use super::bindings::terminal::{Channel, Span, Style};
use crate::{
    capabilities::{
        Sandbox,
        bindings::terminal,
        sandbox::{Api, share, with},
    },
    wasm::{
        ask,
        bindings::{Reply, reply},
    },
};
use cordis_kernel::{Result, Wait};

/// The user's terminal, or a substitute for it. `wit/host` describes the behaviour that plugins
/// expect.
pub trait Terminal: Send + Sync {
    /// Whether a person is typing the input.
    fn is_interactive(&self) -> bool;
    /// Writes `text`, with its control characters escaped.
    fn write(&self, channel: Channel, style: Style, text: &str) -> Result<()>;
    /// Shows a spinner with this label, or removes the spinner if `label` is `None`.
    fn set_status(&self, label: Option<&str>);
    /// Completes once all earlier writes have been flushed.
    fn flushed(&self) -> BoxFuture<'_, ()>;
    /// Reads a line for the plugin in `scope`. Returns `None` at the end of the input.
    fn read_line<'a>(
        self: Arc<Self>,
        scope: &'a Scope,
        prompt: &'a str,
    ) -> BoxFuture<'a, Option<Line>>;
    /// Shows `details` and `prompt` in full, and reads the answer. None means that nobody answered.
    fn ask<'a>(&'a self, details: &'a [Span], prompt: &'a str) -> BoxFuture<'a, Option<String>>;
    /// Asks the program to shut down. The first request decides the exit code.
    fn exit(&self, code: u8);
    /// Reserves the standard streams for a protocol such as MCP. The terminal stops reading
    /// standard input, and the original standard output is returned. Anything else that is written
    /// to standard output goes to standard error from then on. Returns `None` if the streams are
    /// not available.
    fn take_stdio(&self) -> io::Result<Option<OwnedFd>>;
    /// Keeps the program running after piped input has ended, for as long as `server` lives.
    fn outlast_input(self: Arc<Self>, server: &Scope) -> Result<()>;
}

/// A line of input that a plugin is acting on.
pub type Line = Arc<dyn InputLine>;

/// What a plugin can do with a [`Line`].
pub trait InputLine: Send + Sync {
    /// What the user entered.
    fn text(&self) -> String;
    /// Waits for the user to enter another line, and returns the first unread one without consuming
    /// it.
    fn peek(&self) -> BoxFuture<'_, String>;
    /// Drops the line that `peek` returned.
    fn skip(&self);
}

/// The terminal of a program that has none. Writing fails, and questions get no answer.
pub struct Headless;

impl Terminal for Headless {
    fn is_interactive(&self) -> bool {
        false
    }

    fn write(&self, _: Channel, _: Style, _: &str) -> Result<()> {
        Err(Error::Unavailable("this program has no terminal".into()))
    }

    fn set_status(&self, _: Option<&str>) {}

    fn flushed(&self) -> BoxFuture<'_, ()> {
        ready(()).boxed()
    }

    fn read_line<'a>(self: Arc<Self>, _: &'a Scope, _: &'a str) -> BoxFuture<'a, Option<Line>> {
        ready(None).boxed()
    }

    fn ask<'a>(&'a self, _: &'a [Span], _: &'a str) -> BoxFuture<'a, Option<String>> {
        ready(None).boxed()
    }

    fn exit(&self, _: u8) {}

    fn take_stdio(&self) -> io::Result<Option<OwnedFd>> {
        Ok(None)
    }

    fn outlast_input(self: Arc<Self>, _: &Scope) -> Result<()> {
        Ok(())
    }
}

/// Whether the answer to a question is a yes.
pub fn is_yes(answer: Option<String>) -> bool {
    answer.is_some_and(|answer| matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

impl Sandbox {
    fn terminal(&self) -> Result<Arc<dyn Terminal>> {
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

    fn status(&mut self, label: Option<String>) -> Reply<()> {
        reply(self.terminal().map(|terminal| terminal.set_status(label.as_deref())))
    }

    fn exit(&mut self, code: u8) -> Reply<()> {
        reply(self.terminal().map(|terminal| terminal.exit(code)))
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

    async fn flush(accessor: &Accessor<Sandbox, Self>) -> Reply<()> {
        let flushed = async {
            let (terminal, call) =
                (with(accessor, |s| s.terminal())?, ask(accessor, Wait::Working)?);
            let _pause = call.pause_timeout();
            call.cancellable(terminal.flushed()).await
        };
        reply(flushed.await)
    }

    async fn ask(
        accessor: &Accessor<Sandbox, Self>,
        details: Vec<Span>,
        prompt: String,
    ) -> Reply<Option<String>> {
        let answer = async {
            let (terminal, call) =
                (with(accessor, |s| s.terminal())?, ask(accessor, Wait::Working)?);
            let _pause = call.pause_timeout();
            call.cancellable(terminal.ask(&details, &prompt)).await
        };
        reply(answer.await)
    }
}

impl terminal::HostLine for Sandbox {
    fn text(&mut self, line: Resource<Line>) -> wasmtime::Result<String> {
        Ok(self.guest.table.get(&line)?.text())
    }

    fn skip(&mut self, line: Resource<Line>) -> wasmtime::Result<()> {
        self.guest.table.get(&line)?.skip();
        Ok(())
    }

    fn drop(&mut self, line: Resource<Line>) -> wasmtime::Result<()> {
        self.release(line)
    }
}

impl terminal::HostLineWithStore<Sandbox> for Api {
    async fn peek(accessor: &Accessor<Sandbox, Self>, line: Resource<Line>) -> Reply<String> {
        let line = share(accessor, &line)?;
        reply(async { ask(accessor, Wait::Idle)?.cancellable(line.peek()).await }.await)
    }
}
