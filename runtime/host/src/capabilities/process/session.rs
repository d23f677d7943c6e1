//! Finds and kills all the processes that a program started. The program leads its own session, so
//! they are identified by their session id.

use std::{
    fs, io, thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

/// How long to wait for killed processes to exit. One that is stuck in a driver may never exit.
const PATIENCE: Duration = Duration::from_secs(1);

pub(super) fn leader(child: &tokio::process::Child) -> io::Result<Pid> {
    child.id().and_then(|id| Pid::from_raw(id.cast_signed())).ok_or(io::ErrorKind::NotFound.into())
}

pub(crate) fn is_alive(leader: Pid) -> bool {
    members(leader).next().is_some()
}

/// Kills every process in the session, and blocks until they are gone or [`PATIENCE`] runs out.
/// Killing the leader's process group is not enough, because job control and `timeout` move
/// processes to other groups.
pub(super) fn kill(leader: Pid) {
    let _ = kill_process_group(leader, Signal::KILL);
    let start = Instant::now();
    while let found @ [_, ..] = &members(leader).collect::<Vec<_>>()[..]
        && start.elapsed() < PATIENCE
    {
        for member in found {
            let _ = kill_process(*member, Signal::KILL);
        }
        thread::sleep(Duration::from_micros(200));
    }
}

/// Lists the live processes in the session. The list is empty on systems that have no `/proc`.
fn members(leader: Pid) -> impl Iterator<Item = Pid> {
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = processes.filter_map(|item| Pid::from_raw(item.file_name().to_str()?.parse().ok()?));
    pids.filter(move |pid| session_of(*pid) == Some(leader.as_raw_pid()))
}

/// Returns the session id of a process, or `None` if the process has ended.
fn session_of(pid: Pid) -> Option<i32> {
    let stat = fs::read(format!("/proc/{}/stat", pid.as_raw_pid())).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    // The fields after the command name are the state (0), parent (1), process group (2) and
    // session (3). Field 17 is the number of threads.
    let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
    let ended = matches!(*fields.first()?, "Z" | "X") && *fields.get(17)? == "1";
    fields.get(3).filter(|_| !ended)?.parse().ok()
}
