//! A program that an entry names, and that native code talks to. It has all of the user's rights.

use std::{
    io,
    process::{Command, Stdio},
};

use cordis_kernel::Scope;
use rustix::process::Pid;
use tokio::process::Child;

use super::{confine::in_session, session};

/// Dropping it kills the program, and all that it started.
pub struct Server {
    /// Its three streams are pipes.
    pub child: Child,
    leader: Pid,
    scope: Scope,
}

impl Server {
    /// Starts the program in a session of its own, so that Ctrl-C in the chat does not reach it.
    /// The plugin of `scope` does not finish unloading until the program has been killed.
    pub fn spawn(scope: &Scope, command: Command) -> io::Result<Self> {
        let mut command = tokio::process::Command::from(in_session(command, || Ok(())));
        let child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        Ok(Self { leader: session::leader(&child)?, child, scope: scope.clone() })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Finding the session's processes means reading all of `/proc`, which blocks.
        let leader = self.leader;
        self.scope.spawn_blocking(move || session::kill(leader));
    }
}
