//! Manages a running program: reads its output, enforces its timeout, and kills every process that
//! it started when it ends.

use std::{
    io,
    os::unix::process::ExitStatusExt,
    process::{Command, Stdio},
    sync::Arc,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;
use tokio::{
    io::AsyncReadExt,
    net::unix::pipe,
    sync::{Mutex, SetOnce, mpsc, oneshot},
    task::JoinHandle,
    time::{sleep, timeout},
};

use super::session;
use crate::capabilities::{
    bindings::process::{Exit, Progress},
    git::Guard,
    sandbox::Opening,
    trust::Window,
};
use cordis_kernel::{Error, Result, Scope};

const CHUNK: usize = 64 << 10;
/// How long to wait for the rest of the output after the program has ended. The wait is limited
/// because, without a sandbox, a process can leave the session and hold the pipe open forever.
const LINGER: Duration = Duration::from_millis(100);

/// The least time between two checks of Git's files while a program runs. In a large tree the pause
/// is longer, so that checking takes a tenth of the time at most.
const CHECK_PAUSE: Duration = Duration::from_millis(250);

/// A handle to a program. When the last clone is dropped, the program is killed.
#[derive(Clone)]
pub struct Child(Arc<Running>);

struct Running {
    output: Mutex<pipe::Receiver>,
    exit: Arc<SetOnce<io::Result<Exit>>>,
    /// Messages from the Git guard, which are inserted into the program's output.
    notices: Mutex<mpsc::UnboundedReceiver<String>>,
    _wanted: oneshot::Sender<()>,
}

/// The resources that must be held for as long as any of a program's processes is alive.
pub(super) struct Lease {
    pub git: Guard,
    pub window: Window,
    pub _scratch: Arc<TempDir>,
    pub _opening: Opening,
}

/// The processes of one program. Dropping this value kills them.
struct Session {
    leader: Pid,
    scope: Scope,
    /// None once the session has ended.
    lease: Arc<parking_lot::Mutex<Option<Lease>>>,
    notices: mpsc::UnboundedSender<String>,
}

impl Session {
    /// Checks Git's files periodically. This future never completes.
    async fn keep_checking(&self) {
        let mut pause = CHECK_PAUSE;
        loop {
            sleep(pause).await;
            let (lease, notices, began) =
                (self.lease.clone(), self.notices.clone(), Instant::now());
            let check = move || {
                let found =
                    lease.lock().iter_mut().flat_map(|lease| lease.git.check()).collect::<Vec<_>>();
                found.into_iter().for_each(|notice| _ = notices.send(notice));
            };
            let _ = self.scope.spawn_blocking(check).await;
            pause = CHECK_PAUSE.max(began.elapsed() * 10);
        }
    }

    /// Kills the processes, makes the final check of Git's files, and only then releases the lease.
    /// The work continues whether or not the returned handle is awaited.
    fn end(&self) -> JoinHandle<()> {
        let (leader, lease, notices) = (self.leader, self.lease.clone(), self.notices.clone());
        self.scope.spawn_blocking(move || {
            if let Some(mut lease) = lease.lock().take() {
                session::kill(leader);
                lease.git.finish().into_iter().for_each(|notice| _ = notices.send(notice));
            }
        })
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if self.lease.try_lock().is_none_or(|lease| lease.is_some()) {
            // Kill the process group right away, because `end` has to wait for any Git check that
            // is in progress.
            let _ = kill_process_group(self.leader, Signal::KILL);
            self.end();
        }
    }
}

impl Child {
    /// Starts `command`, which must be set up to create its own session. The program is killed
    /// after `limit`, or when `scope` ends.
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
        let (leader, (notices, noticed)) = (session::leader(&process)?, mpsc::unbounded_channel());
        let followed = lease.window.follow(leader);
        let session =
            Session { leader, scope: scope.clone(), lease: Arc::new(Some(lease).into()), notices };
        followed?;

        let (exit, (wanted, unwanted)) = (Arc::new(SetOnce::new()), oneshot::channel());
        let child = Self(Arc::new(Running {
            output,
            exit: exit.clone(),
            notices: noticed.into(),
            _wanted: wanted,
        }));
        scope.spawn(async move {
            let status = tokio::select! {
                status = timeout(limit, process.wait()) => status,
                _ = unwanted => return,
                () = session.keep_checking() => return,
            };
            let _ = session.end().await;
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
        let Running { output, exit, notices, .. } = &*self.0;
        let show = |notice| Ok(Progress::Output(format!("\n[{notice}]\n").into()));
        let failed =
            |error: &io::Error| Error::Failed(format!("lost track of the program: {error}"));
        let (mut output, mut chunk) = (output.lock().await, Vec::with_capacity(CHUNK));
        let mut notices = notices.lock().await;
        tokio::select! {
            biased;
            read = output.read_buf(&mut chunk) => { read.map_err(|error| failed(&error))?; }
            Some(notice) = notices.recv() => return show(notice),
            () = async { exit.wait().await; sleep(LINGER).await } => {}
        }
        if !chunk.is_empty() {
            return Ok(Progress::Output(chunk));
        }
        let exit = exit.wait().await.as_ref().map_err(failed)?;
        notices.try_recv().map_or(Ok(Progress::Exited(*exit)), show)
    }
}
