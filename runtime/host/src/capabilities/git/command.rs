//! Runs the `git` program on the host's behalf. The host asks Git to read its own files, because a
//! separate parser could interpret them differently from Git.

use std::{
    ffi::OsStr,
    io::{Seek, Write},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::OnceLock,
};

use crate::capabilities::program;

/// The `git` on the `PATH`, which is looked up on first use.
pub(in crate::capabilities) struct Git {
    writable: Vec<PathBuf>,
    program: OnceLock<Option<PathBuf>>,
}

/// The repository may be untrusted, so these options and variables stop Git from running programs
/// that the repository's config names.
const SETTINGS: [&str; 5] =
    ["--no-pager", "-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null"];
const ENVIRONMENT: [(&str, &str); 5] = [
    ("GIT_CONFIG_NOSYSTEM", "1"),
    ("GIT_CONFIG_GLOBAL", "/dev/null"),
    ("GIT_ALLOW_PROTOCOL", ""),
    ("GIT_NO_LAZY_FETCH", "1"),
    ("GIT_OPTIONAL_LOCKS", "0"),
];
/// Limits on Git's time and memory. A malicious repository can make Git block forever, for example
/// on a named pipe, or decompress a huge object.
const MAX_SECONDS: u32 = 20;
const MAX_ALLOCATION: &str = "256m";

impl Git {
    /// Uses the first `git` on the `PATH` that is outside the `writable` folders, where a tool
    /// could have planted its own.
    pub fn outside(writable: &[PathBuf]) -> Self {
        Self { writable: writable.into(), program: OnceLock::new() }
    }

    /// Runs Git in `folder` with `input` as its standard input, and blocks until it ends. Returns
    /// its standard output, or `None` if it failed or could not be started.
    pub fn run(&self, folder: &Path, args: &[impl AsRef<OsStr>], input: &[u8]) -> Option<Vec<u8>> {
        let program = self.program.get_or_init(|| program::find("git", &self.writable)).as_ref()?;
        let mut stdin = tempfile::tempfile().ok()?;
        stdin.write_all(input).and_then(|()| stdin.rewind()).ok()?;
        let mut command = Command::new(program);
        command.args(SETTINGS).args(args).current_dir(folder).process_group(0);
        command.env_clear().envs(ENVIRONMENT).env("GIT_ALLOC_LIMIT", MAX_ALLOCATION);
        command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::null());
        let child = command.spawn().ok()?;
        let (pid, (finished, timeout)) =
            (rustix::process::Pid::from_child(&child), std::sync::mpsc::channel::<()>());
        std::thread::spawn(move || {
            let limit = std::time::Duration::from_secs(MAX_SECONDS.into());
            if timeout.recv_timeout(limit) == Err(std::sync::mpsc::RecvTimeoutError::Timeout) {
                let _ = rustix::process::kill_process_group(pid, rustix::process::Signal::KILL);
            }
        });
        let output = child.wait_with_output().ok();
        drop(finished);
        output.filter(|output| output.status.success()).map(|output| output.stdout)
    }
}
