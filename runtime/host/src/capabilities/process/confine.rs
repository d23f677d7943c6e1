//! What a program may touch, and the choice of a way to hold it to that.

use std::{io, os::unix::process::CommandExt, path::PathBuf, process::Command};

use serde::{Deserialize, Serialize};

/// The `sandbox` of a `process` grant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    /// bubblewrap where it works, else Landlock, else none.
    #[default]
    Auto,
    /// bubblewrap, or an error.
    Bubblewrap,
    /// Landlock with seccomp, or an error.
    Landlock,
    /// No sandbox.
    Off,
}

/// All paths are absolute and free of links. Whatever is not named here can be read.
#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux has a sandbox"))]
pub(super) struct Policy {
    pub workdir: PathBuf,
    pub writable: Vec<PathBuf>,
    /// These exist, and can be neither read nor written, even inside a writable folder.
    pub hidden: Vec<PathBuf>,
    pub scratch: PathBuf,
    pub network: bool,
}

impl Method {
    /// What this comes to on this machine, for programs that can write to these folders.
    pub(super) fn chosen(self, writable: &[PathBuf]) -> Self {
        let strongest = || {
            [Self::Bubblewrap, Self::Landlock].into_iter().find(|method| works(*method, writable))
        };
        if self == Self::Auto { strongest().unwrap_or(Self::Off) } else { self }
    }
}

#[cfg_attr(not(target_os = "linux"), expect(unused_variables, reason = "only Linux has a sandbox"))]
fn works(method: Method, writable: &[PathBuf]) -> bool {
    match method {
        #[cfg(target_os = "linux")]
        Method::Bubblewrap => super::bubblewrap::program(writable).is_some(),
        #[cfg(target_os = "linux")]
        Method::Landlock => super::landlock::works(),
        other => other == Method::Off,
    }
}

impl Policy {
    /// A command that runs `program` under this policy, as the leader of a new session.
    pub fn command(&self, method: Method, program: &str) -> io::Result<Command> {
        let method = method.chosen(&self.writable);
        if !works(method, &self.writable) {
            let message = format!("{method:?} does not work on this machine. Set `sandbox: auto`");
            return Err(io::Error::other(message));
        }
        let mut command = match method {
            #[cfg(target_os = "linux")]
            Method::Bubblewrap => super::bubblewrap::command(self, program)?,
            #[cfg(target_os = "linux")]
            Method::Landlock => super::landlock::command(self, program)?,
            _ => in_session(Command::new(program), || Ok(())),
        };
        command.current_dir(&self.workdir);
        Ok(command)
    }
}

/// Gives the program a session of its own, which takes the terminal away from it and marks all that
/// it starts. `restrict` then runs between fork and exec, so it must not allocate or take a lock.
pub(super) fn in_session(
    mut command: Command,
    mut restrict: impl FnMut() -> io::Result<()> + Send + Sync + 'static,
) -> Command {
    // SAFETY: the hook only makes system calls.
    #[expect(unsafe_code, reason = "std has no safe way to act between fork and exec")]
    unsafe {
        command.pre_exec(move || {
            rustix::process::setsid()?;
            restrict()
        });
    }
    command
}
