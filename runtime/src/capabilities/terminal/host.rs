//! The host's side of `cordis:host/terminal`.

use std::sync::Arc;

use tokio::sync::oneshot;
use wasmtime::component::{Accessor, Resource};

use super::{Channel, Line, Span, Style, Terminal, escape::escape};
use crate::{
    capabilities::{
        Sandbox,
        bindings::terminal,
        sandbox::{Api, share, with},
    },
    kernel::{Result, Wait},
    wasm::{
        ask,
        bindings::{Reply, reply},
    },
};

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

    fn status(&mut self, label: Option<String>) -> Reply<()> {
        let label = label.map(|label| escape(&label).into_owned());
        reply(
            self.terminal().map(|terminal| terminal.output.then(|screen| screen.set_label(label))),
        )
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
            let (written, wait) = oneshot::channel::<()>();
            terminal.output.then(|_| drop(written));
            let _excuse = call.excuse();
            call.cancellable(wait).await.map(drop)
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
            let _excuse = call.excuse();
            call.cancellable(terminal.ask(&details, &prompt)).await
        };
        reply(answer.await)
    }
}

impl terminal::HostLine for Sandbox {
    fn text(&mut self, line: Resource<Line>) -> wasmtime::Result<String> {
        Ok(self.guest.table.get(&line)?.0.text.clone())
    }

    fn skip(&mut self, _: Resource<Line>) -> wasmtime::Result<()> {
        self.granted.machine.terminal.unread.send_modify(|unread| drop(unread.pop_front()));
        Ok(())
    }

    fn drop(&mut self, line: Resource<Line>) -> wasmtime::Result<()> {
        self.release(line)
    }
}

impl terminal::HostLineWithStore<Sandbox> for Api {
    async fn peek(accessor: &Accessor<Sandbox, Self>, line: Resource<Line>) -> Reply<String> {
        let (line, terminal) = (share(accessor, &line)?, with(accessor, |s| s.terminal()));
        reply(async { ask(accessor, Wait::Idle)?.cancellable(terminal?.peek(&line)).await }.await)
    }
}
