//! `runtime serve` and `runtime run`: mount the config, and wait for a reason to stop.

use std::{future::pending, sync::Arc};

use anyhow::{Result, bail};
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::args::FRONT_END;
use crate::{
    capabilities::Machine,
    kernel::{Kernel, State},
    loader::Sources,
};

/// Runs until the chat ends or a signal comes. A later save may take the chat away and bring it back.
pub(super) async fn serve(sources: Sources, machine: Arc<Machine>) -> Result<u8> {
    mounted(sources, &machine, async |kernel| {
        if kernel.status(FRONT_END).is_some_and(|status| status.state != State::Active) {
            bail!("the chat cannot start");
        }
        pending().await
    })
    .await
}

/// Runs until the front end has done its one job, or cannot.
pub(super) async fn run(sources: Sources, machine: Arc<Machine>) -> Result<u8> {
    mounted(sources, &machine, async |kernel| {
        kernel.down(FRONT_END).await;
        bail!("there is nothing to run this, because `{FRONT_END}` is down")
    })
    .await
}

/// Mounts `sources` and runs `work` on the settled tree. Shuts down when it returns, when a plugin
/// asks to exit, or on a signal.
async fn mounted(
    sources: Sources,
    machine: &Arc<Machine>,
    work: impl AsyncFnOnce(&Kernel) -> Result<u8>,
) -> Result<u8> {
    let (loader, config) = super::load(sources, machine).await?;
    let (kernel, mut signals) = (Kernel::default(), Signals::new()?);
    let mounted = loader.mount(config, &kernel).await?;
    let work = async {
        kernel.settled().await;
        kernel.report_pending();
        work(&kernel).await
    };
    let outcome = tokio::select! {
        biased;
        code = machine.terminal.exit_requested() => Ok(code),
        code = signals.next(|| machine.terminal.interrupt()) => Ok(code),
        outcome = work => outcome,
    };
    tokio::select! {
        () = mounted.shutdown() => outcome,
        code = signals.next(|| false) => Ok(code),
    }
}

struct Signals {
    interrupt: Signal,
    terminate: Signal,
    hangup: Signal,
}

impl Signals {
    fn new() -> Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hangup: signal(SignalKind::hangup())?,
        })
    }

    /// Returns the exit code for the next signal, passing over each Ctrl-C that is `absorbed`.
    async fn next(&mut self, absorbed: impl Fn() -> bool) -> u8 {
        loop {
            tokio::select! {
                _ = self.interrupt.recv() => if !absorbed() { return 130 },
                _ = self.terminate.recv() => return 143,
                _ = self.hangup.recv() => return 129,
            }
        }
    }
}
