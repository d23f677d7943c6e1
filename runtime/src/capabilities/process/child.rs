//! A running program: its output, its deadline, and the end of all that it started.

use std::{
    io,
    os::unix::process::ExitStatusExt,
    process::{Command, Stdio},
    sync::Arc,
    time::Duration,
};

use rustix::process::Pid;
use tempfile::TempDir;
use tokio::{
    io::AsyncReadExt,
    net::unix::pipe,
    sync::{Mutex, SetOnce, oneshot},
    time::{sleep, timeout},
};

use super::session;
use crate::{
    capabilities::{
        bindings::process::{Exit, Progress},
        sandbox::Opening,
        trust::Window,
    },
    kernel::{Error, Result, Scope},
};

const CHUNK: usize = 64 << 10;
/// How long to wait for the rest of the output after the program has ended. Without a sandbox, a
/// process can get away and hold the pipe open for ever.
const LINGER: Duration = Duration::from_millis(100);

/// A handle to a program. When the last clone is dropped, the program is killed.
#[derive(Clone)]
pub struct Child(Arc<Running>);

struct Running {
    output: Mutex<pipe::Receiver>,
    exit: Arc<SetOnce<io::Result<Exit>>>,
    _wanted: oneshot::Sender<()>,
}

/// What a program needs for as long as any of its processes lives.
pub(super) struct Lease {
    pub window: Window,
    pub _scratch: Arc<TempDir>,
    pub _opening: Opening,
}

/// Dropping this kills the session, and only then gives up the lease.
struct Session {
    leader: Pid,
    lease: Lease,
}

impl Drop for Session {
    fn drop(&mut self) {
        session::kill(self.leader);
    }
}

impl Child {
    /// Starts `command`, which must make a session of its own. It ends with `scope` at the latest.
    pub(super) fn spawn(
        mut command: Command,
        limit: Duration,
        scope: &Scope,
        lease: Lease,
    ) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        let output = Mutex::new(pipe::Receiver::from_owned_fd(reader.into())?);
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        let mut process = tokio::process::Command::from(command).spawn()?;
        let session = Session { leader: session::leader(&process)?, lease };
        session.lease.window.follow(session.leader)?;

        let (exit, (wanted, unwanted)) = (Arc::new(SetOnce::new()), oneshot::channel());
        let child = Self(Arc::new(Running { output, exit: exit.clone(), _wanted: wanted }));
        scope.spawn(async move {
            let status = tokio::select! {
                status = timeout(limit, process.wait()) => status,
                _ = unwanted => return,
            };
            drop(session);
            let _ = exit.set(status.map_or(Ok(Exit::TimedOut), |status| {
                let status = status?;
                Ok(status
                    .code()
                    .map_or_else(|| Exit::Signal(status.signal().unwrap_or(0)), Exit::Code))
            }));
        });
        Ok(child)
    }

    pub(super) async fn next(&self) -> Result<Progress> {
        let Running { output, exit, .. } = &*self.0;
        let failed =
            |error: &io::Error| Error::Failed(format!("lost track of the program: {error}"));
        let (mut output, mut chunk) = (output.lock().await, Vec::with_capacity(CHUNK));
        tokio::select! {
            biased;
            read = output.read_buf(&mut chunk) => { read.map_err(|error| failed(&error))?; }
            () = async { exit.wait().await; sleep(LINGER).await } => {}
        }
        if !chunk.is_empty() {
            return Ok(Progress::Output(chunk));
        }
        exit.wait().await.as_ref().map(|exit| Progress::Exited(*exit)).map_err(failed)
    }
}
