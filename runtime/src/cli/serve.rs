//! The commands that mount a config, and then wait for a reason to stop.

use crate::cli::Process;
use std::{
    future::pending,
    io::{IsTerminal, stdin},
};

use anyhow::{Result, bail};
use rustix::fs::{FileType, Stat, fstat};
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::{flags::FRONT_END, model::Notice, progress, report};
use cordis_host::{
    capabilities::terminal::{Terminal, is_yes},
    loader::{Requested, Sources, Untrusted},
};
use cordis_kernel::{Kernel, State};

/// Runs until the entry `front` ends the program or a signal comes. A later save may take that
/// entry away and bring it back.
pub(super) async fn serve(
    sources: Sources,
    front: &str,
    notice: Option<&Notice>,
    process: &Process,
) -> Result<u8> {
    mounted(sources, notice, process, front == FRONT_END && is_daemon(), async |kernel| {
        if kernel.status(front).is_some_and(|status| status.state != State::Active) {
            bail!("{} cannot start", if front == FRONT_END { "the chat" } else { "the server" });
        }
        pending().await
    })
    .await
}

/// Whether the input is neither a terminal nor anything that lines could come from, as under a
/// service manager.
fn is_daemon() -> bool {
    let is_device =
        |input: Stat| FileType::from_raw_mode(input.st_mode) == FileType::CharacterDevice;
    !stdin().is_terminal() && fstat(stdin()).is_ok_and(is_device)
}

/// Runs until the front end has done its one job, or cannot.
pub(super) async fn run(
    sources: Sources,
    notice: Option<&Notice>,
    process: &Process,
) -> Result<u8> {
    mounted(sources, notice, process, false, async |kernel| {
        kernel.down(FRONT_END).await;
        bail!("there is nothing to run this, because `{FRONT_END}` is down")
    })
    .await
}

/// Runs `work` beside a chat that is given no input.
pub(super) async fn idle(
    sources: Sources,
    process: &Process,
    work: impl AsyncFnOnce(&Kernel) -> Result<u8>,
) -> Result<u8> {
    mounted(sources, None, process, true, work).await
}

/// Runs `work`, which mounts nothing, until it ends or a signal comes. A signal gives an exit code.
pub(super) async fn until_signal<T>(
    work: impl Future<Output = Result<T>>,
) -> Result<Result<T, u8>> {
    let mut signals = Signals::new(false)?;
    tokio::select! {
        biased;
        code = signals.next(|| false) => Ok(Err(code)),
        outcome = work => outcome.map(Ok),
    }
}

/// Mounts `sources` and runs `work` on the settled tree. Shuts down when it returns, when a plugin
/// asks to exit, or on a signal.
async fn mounted(
    sources: Sources,
    notice: Option<&Notice>,
    process: &Process,
    is_idle: bool,
    work: impl AsyncFnOnce(&Kernel) -> Result<u8>,
) -> Result<u8> {
    let outlasts_terminal = !sources.one_job && is_daemon();
    let (loader, progress) = (super::loader(sources, process)?, progress::Line::default());
    let (kernel, mut signals) = (Kernel::default(), Signals::new(outlasts_terminal)?);
    let agree = async |entries: &[Requested], untrusted: &Untrusted| {
        agrees(&*process.terminal, entries, untrusted).await
    };
    let config = tokio::select! {
        config = loader.load_trusted(&progress, agree) => config?,
        code = signals.next(|| false) => return Ok(code),
    };
    drop(progress);
    notice.inspect(|notice| notice.give(&config));
    process.terminal.withhold_input(is_idle);
    let mounted = loader.mount(config, &kernel).await?;
    let work = async {
        kernel.settled().await;
        kernel.report_pending();
        work(&kernel).await
    };
    let outcome = tokio::select! {
        biased;
        code = process.terminal.exit_requested() => Ok(code),
        code = signals.next(|| process.terminal.interrupt()) => Ok(code),
        outcome = work => outcome,
    };
    tokio::select! {
        () = mounted.shutdown() => outcome,
        code = signals.next(|| false) => Ok(code),
    }
}

/// Only a person can agree. Piped input was written before the question was known.
async fn agrees(terminal: &dyn Terminal, entries: &[Requested], untrusted: &Untrusted) -> bool {
    let question = format!("{}\n{untrusted}\nTrust it? [y/N] ", report::requested(entries));
    terminal.is_interactive() && is_yes(terminal.ask(&[], &question).await)
}

struct Signals {
    interrupt: Signal,
    terminate: Signal,
    hangup: Signal,
    is_daemon: bool,
}

impl Signals {
    fn new(is_daemon: bool) -> Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hangup: signal(SignalKind::hangup())?,
            is_daemon,
        })
    }

    /// Returns the exit code for the next signal, passing over each Ctrl-C that is `absorbed`.
    async fn next(&mut self, absorbed: impl Fn() -> bool) -> u8 {
        loop {
            tokio::select! {
                _ = self.interrupt.recv() => if !absorbed() { return 130 },
                _ = self.terminate.recv() => return 143,
                // A daemon outlasts the terminal that it was started from.
                _ = self.hangup.recv() => if !self.is_daemon { return 129 },
            }
        }
    }
}
