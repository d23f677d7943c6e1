//! Finds and ends all that a program started, by the session that it leads.

use std::{
    fs, io, thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

/// How long a killed process may take to go. One that is stuck in a driver can take for ever.
const PATIENCE: Duration = Duration::from_secs(1);

pub(super) fn leader(child: &tokio::process::Child) -> io::Result<Pid> {
    child.id().and_then(|id| Pid::from_raw(id.cast_signed())).ok_or(io::ErrorKind::NotFound.into())
}

pub(crate) fn is_alive(leader: Pid) -> bool {
    members(leader).next().is_some()
}

/// Blocks until the session is gone. Job control and `timeout` move processes to other groups, so
/// killing the leader's group is not enough.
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

/// Finds none where there is no `/proc`.
fn members(leader: Pid) -> impl Iterator<Item = Pid> {
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = processes.filter_map(|item| Pid::from_raw(item.file_name().to_str()?.parse().ok()?));
    pids.filter(move |pid| session_of(*pid) == Some(leader.as_raw_pid()))
}

/// None for a process that has ended.
fn session_of(pid: Pid) -> Option<i32> {
    let stat = fs::read(format!("/proc/{}/stat", pid.as_raw_pid())).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    // After the name come the state, the parent, the group and the session, and later the threads.
    let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
    let ended = matches!(*fields.first()?, "Z" | "X") && *fields.get(17)? == "1";
    fields.get(3).filter(|_| !ended)?.parse().ok()
}
