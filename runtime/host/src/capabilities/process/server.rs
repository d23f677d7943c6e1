//! A program that an entry names, and that native code talks to. It has all of the user's rights.

use std::{
    io,
    process::{Command, Stdio},
};

use rustix::process::Pid;
use tokio::process::Child;

use super::{confine::in_session, session};

/// Dropping it kills the program, and all that it started.
pub struct Server {
    /// Its three streams are pipes.
    pub child: Child,
    leader: Pid,
}

impl Server {
    /// It gets a session of its own, so Ctrl-C in the chat does not reach it.
    pub fn spawn(command: Command) -> io::Result<Self> {
        let mut command = tokio::process::Command::from(in_session(command, || Ok(())));
        let child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        Ok(Self { leader: session::leader(&child)?, child })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        session::kill(self.leader);
    }
}
