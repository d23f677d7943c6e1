//! A running program: its output, its deadline, and the end of all that it started.

use std::{
    collections::HashSet,
    fs, io,
    os::unix::process::ExitStatusExt,
    process::{Command, Stdio},
    sync::Arc,
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::{
    io::AsyncReadExt,
    net::unix::pipe,
    sync::{Mutex, SetOnce},
    time::timeout,
};

use crate::{
    capabilities::bindings::process::{Exit, Progress},
    kernel::{Error, Result},
};

const CHUNK: usize = 64 << 10;
/// How long to wait for the rest of the output after the program has ended. A process that got away
/// could hold the pipe open for ever.
const LINGER: Duration = Duration::from_millis(100);

/// A handle to a program. When the last clone is dropped, the program is killed.
#[derive(Clone)]
pub struct Child(Arc<Running>);

struct Running {
    output: Mutex<pipe::Receiver>,
    session: Arc<Session>,
}

struct Session {
    leader: Pid,
    /// Set once every process in the session has been killed.
    exit: SetOnce<io::Result<Exit>>,
}

impl Child {
    /// Starts `command`, which must make a session of its own. `held` is dropped after its end.
    pub(super) fn spawn(
        mut command: Command,
        limit: Duration,
        held: impl Send + 'static,
    ) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        let output = pipe::Receiver::from_owned_fd(reader.into())?;
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        let mut process = tokio::process::Command::from(command).spawn()?;
        let leader = process.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        let session = Arc::new(Session {
            leader: leader.ok_or(io::ErrorKind::NotFound)?,
            exit: SetOnce::new(),
        });
        let watched = session.clone();
        tokio::spawn(async move {
            let status = timeout(limit, process.wait()).await;
            watched.kill();
            let exit = status.map_or(Ok(Exit::TimedOut), |status| {
                let status = status?;
                Ok(status
                    .code()
                    .map_or_else(|| Exit::Signal(status.signal().unwrap_or(0)), Exit::Code))
            });
            let _ = process.wait().await;
            drop(held);
            let _ = watched.exit.set(exit);
        });
        Ok(Self(Arc::new(Running { output: Mutex::new(output), session })))
    }

    pub(super) async fn next(&self) -> Result<Progress> {
        let Running { output, session } = &*self.0;
        let failed =
            |error: &io::Error| Error::Failed(format!("lost track of the program: {error}"));
        let (mut output, mut chunk) = (output.lock().await, Vec::with_capacity(CHUNK));
        tokio::select! {
            biased;
            read = output.read_buf(&mut chunk) => drop(read.map_err(|error| failed(&error))?),
            () = async { session.exit.wait().await; tokio::time::sleep(LINGER).await } => {}
        }
        if !chunk.is_empty() {
            return Ok(Progress::Output(chunk));
        }
        session.exit.wait().await.as_ref().map(|exit| Progress::Exited(*exit)).map_err(failed)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if !self.session.exit.initialized() {
            self.session.kill();
        }
    }
}

impl Session {
    /// Job control and `timeout` move processes to other groups, so the group alone is not enough.
    fn kill(&self) {
        let _ = kill_process_group(self.leader, Signal::KILL);
        let mut killed = HashSet::new();
        // Until a pass finds nobody new, as a process may fork while it is being looked for.
        loop {
            let found = self.members().filter(|member| killed.insert(*member));
            if found.map(|member| kill_process(member, Signal::KILL)).count() == 0 {
                return;
            }
        }
    }

    /// Finds none where there is no `/proc`.
    fn members(&self) -> impl Iterator<Item = Pid> {
        let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
        let pids =
            processes.filter_map(|item| Pid::from_raw(item.file_name().to_str()?.parse().ok()?));
        pids.filter(|pid| session_of(*pid) == Some(self.leader.as_raw_pid()))
    }
}

fn session_of(pid: Pid) -> Option<i32> {
    // The fields after the name in parentheses are state, parent, group and session.
    let stat = fs::read(format!("/proc/{}/stat", pid.as_raw_pid())).ok()?;
    String::from_utf8_lossy(&stat).rsplit_once(") ")?.1.split(' ').nth(3)?.parse().ok()
}
