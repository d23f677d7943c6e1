//! The policy that says what a program may access, and the choice of the sandbox that enforces it.

use std::{io, os::unix::process::CommandExt, path::PathBuf, process::Command};

use serde::{Deserialize, Serialize};

/// The `sandbox` of a `process` grant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    /// bubblewrap where it works, else Landlock, else none.
    #[default]
    Auto,
    /// Use bubblewrap, and fail if it does not work on this machine.
    Bubblewrap,
    /// Use Landlock with seccomp, and fail if they do not work on this machine.
    Landlock,
    /// No sandbox.
    Off,
}

/// What a sandboxed program may access. All paths are absolute and have their links resolved. Paths
/// that are not listed here are read-only.
#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux has a sandbox"))]
pub(super) struct Policy {
    pub workdir: PathBuf,
    pub writable: Vec<PathBuf>,
    /// The folders that this or another tool can write to, from which the host runs no program.
    pub untrusted: Vec<PathBuf>,
    /// Paths that can be neither read nor written, even inside a writable folder. Each of them must
    /// exist.
    pub hidden: Vec<PathBuf>,
    pub scratch: PathBuf,
    pub network: bool,
}

impl Method {
    /// Resolves `Auto` to the strongest method that works on this machine, for programs that can
    /// write to `writable`. Any other method is returned unchanged.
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
        let method = method.chosen(&self.untrusted);
        if !works(method, &self.untrusted) {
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

/// Makes `command` start in a new session. That detaches it from the terminal, and lets the host
/// find all of its descendants by their session id. `restrict` then runs between fork and exec, so
/// it must not allocate or take a lock.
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
