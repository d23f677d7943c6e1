//! Reads what the user types while output is still arriving. The line editor cannot be used then,
//! because it cannot share the screen with an unfinished line of output or be interrupted for a
//! question. The only editing supported here is deletion. Text that has not been entered is carried
//! over to the editor's next prompt.

use std::{
    future::pending,
    io::{self, ErrorKind},
    mem,
    os::fd::AsFd,
    sync::Arc,
    time::Duration,
};

use anstyle_parse::{Params, Parser, Perform};
use rustix::termios::{LocalModes, OptionalActions, SpecialCodeIndex, Termios, tcsetattr};
use tokio::{io::Interest, net::unix::pipe::Receiver, time::sleep};

use super::{Console, escape::escape};

/// A question is shown only after the user has stopped typing for this long, so that the rest of a
/// half-typed sentence is not taken as the answer.
const PAUSE: Duration = Duration::from_secs(1);
const START_PASTE_MARKS: &str = "\x1b[?2004h";
pub(super) const STOP_PASTE_MARKS: &str = "\x1b[?2004l";

impl Console {
    /// Reads keys whenever nothing else wants the input, until the future is dropped.
    pub(super) async fn read_type_ahead(self: Arc<Self>, prompt: String) -> io::Result<()> {
        let Some(settings) = &self.settings else { return Ok(()) };
        let stdin = Receiver::from_owned_fd_unchecked(io::stdin().as_fd().try_clone_to_owned()?)?;
        let mut wanted = self.wanted.subscribe();
        loop {
            let _ = wanted.wait_for(|questions| *questions == 0).await;
            let mut input = self.input.lock().await;
            if input.is_reading() {
                let _ = wanted.wait_for(|questions| *questions > 0).await;
                continue;
            }
            let _raw = Raw::enter(&self, settings)?;
            let (mut parser, mut pasting) = (<Parser>::default(), false);
            loop {
                let draft = &mut input.draft;
                let shown = if draft.is_empty() { "" } else { &prompt }.to_owned() + &escape(draft);
                self.output.then(|screen| screen.draft = shown);
                let pause = if draft.is_empty() { Duration::ZERO } else { PAUSE };
                let bytes = tokio::select! {
                    biased;
                    bytes = read(&stdin) => bytes?,
                    () = async {
                        let _ = wanted.wait_for(|questions| *questions > 0).await;
                        sleep(pause).await;
                    } => break,
                };
                let mut keys = Keys { draft, pasting: &mut pasting, entered: Vec::new() };
                bytes.into_iter().for_each(|byte| parser.advance(&mut keys, byte));
                for line in keys.entered.into_iter().filter(|line| !line.trim().is_empty()) {
                    self.output.echo(format!("{prompt}{}\n", escape(&line)));
                    self.unread.send_modify(|unread| unread.push_back(line));
                }
            }
        }
    }
}

/// Reads only the bytes that are already available. Standard input cannot be made non-blocking,
/// because the shell shares it.
async fn read(stdin: &Receiver) -> io::Result<Vec<u8>> {
    loop {
        if stdin.ready(Interest::READABLE).await?.is_read_closed() {
            return pending().await;
        }
        let read = stdin.try_io(|| {
            if rustix::io::ioctl_fionread(stdin)? == 0 {
                return Err(ErrorKind::WouldBlock.into());
            }
            let mut bytes = [0; 4096];
            let length = rustix::io::read(stdin, &mut bytes)?;
            Ok(bytes[..length].into())
        });
        if !read.as_ref().is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
            return read;
        }
    }
}

/// Keeps the terminal in raw mode until dropped: keys arrive one by one and are not echoed. Ctrl-C
/// still raises a signal.
struct Raw<'a>(&'a Console, &'a Termios);

impl<'a> Raw<'a> {
    fn enter(terminal: &'a Console, usual: &'a Termios) -> io::Result<Self> {
        let mut raw = usual.clone();
        raw.local_modes -= LocalModes::ICANON | LocalModes::ECHO;
        raw.special_codes[SpecialCodeIndex::VMIN] = 1;
        tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        terminal.output.control(START_PASTE_MARKS);
        Ok(Self(terminal, usual))
    }
}

impl Drop for Raw<'_> {
    fn drop(&mut self) {
        let _ = tcsetattr(io::stdin(), OptionalActions::Now, self.1);
        self.0.output.control(STOP_PASTE_MARKS);
        self.0.output.then(|screen| screen.draft.clear());
    }
}

struct Keys<'a> {
    draft: &'a mut String,
    pasting: &'a mut bool,
    entered: Vec<String>,
}

impl Perform for Keys<'_> {
    fn print(&mut self, c: char) {
        if c == '\x7f' { self.execute(0x08) } else { self.draft.push(c) }
    }

    fn execute(&mut self, byte: u8) {
        match byte {
            b'\n' | b'\r' if *self.pasting => self.draft.push('\n'),
            b'\n' | b'\r' => self.entered.push(mem::take(self.draft)),
            b'\t' => self.draft.push('\t'),
            // Backspace, Ctrl-U and Ctrl-W.
            0x08 | 0x7f => drop(self.draft.pop()),
            0x15 => self.draft.clear(),
            0x17 => self.draft.truncate(self.draft.trim_end().rfind(' ').map_or(0, |at| at + 1)),
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, params: &Params, _: &[u8], _: bool, action: u8) {
        if let (Some(&[mark @ (200 | 201)]), b'~') = (params.iter().next(), action) {
            *self.pasting = mark == 200;
        }
    }
}
