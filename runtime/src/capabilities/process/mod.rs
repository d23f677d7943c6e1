//! Programs on this machine, confined by the operating system.

#[cfg(target_os = "linux")]
mod bubblewrap;
mod child;
mod confine;
#[cfg(target_os = "linux")]
mod landlock;
#[cfg(target_os = "linux")]
mod seccomp;
mod server;
pub(super) mod session;

use std::{path::Path, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use wasmtime::component::{Accessor, Resource};

pub use self::{child::Child, confine::Method, server::Server};
use self::{child::Lease, confine::Policy};
use super::{
    Sandbox,
    bindings::process,
    credentials,
    folder::{Pinned, resolve},
    sandbox::{Api, share},
};
use crate::{
    kernel::{Error, Result, Wait},
    wasm::{
        ask,
        bindings::{Reply, reply},
    },
};

/// The variables that every program gets: who and where the user is, and where toolchains live.
const ENVIRONMENT: &str = "PATH HOME USER LOGNAME SHELL TZ LANG LANGUAGE LC_ALL LC_CTYPE \
    CARGO_HOME RUSTUP_HOME RUSTUP_TOOLCHAIN GOPATH GOROOT JAVA_HOME NVM_DIR PYENV_ROOT VIRTUAL_ENV CONDA_PREFIX";

/// An entry's `process` grant. Each field widens the default.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Grant {
    /// How programs are confined.
    pub sandbox: Method,
    /// Whether they may open sockets.
    pub network: bool,
    /// Folders that they may write to, beside the workspace.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub write: Vec<Pinned>,
    /// Credential files and folders that they may read after all.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub read: Vec<Pinned>,
    /// Variables that they get, beside the usual few.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub env: Vec<String>,
}

impl Grant {
    /// Makes the paths absolute, from `base` or from `~`, and checks the grant without using it.
    pub fn settle(&mut self, base: &Path) -> Result<(), String> {
        self.write.iter_mut().chain(&mut self.read).for_each(|path| path.settle(base));
        self.write.iter().try_for_each(Pinned::require_folder)
    }
}

/// The private temporary folder of one life of a plugin, made on first use.
pub(super) type Scratch = Option<Arc<TempDir>>;

impl Sandbox {
    fn process_grant(&self) -> Result<Grant> {
        self.granted.process.clone().ok_or_else(|| self.deny("run programs", "process: {}"))
    }

    fn start_program(&mut self, command: &process::Command) -> Result<Child> {
        let (grant, opening) = (self.process_grant()?, self.openings.take()?);
        let failed = |error| Error::Failed(format!("cannot run {}: {error}", command.program));
        let scratch = match &self.scratch {
            Some(scratch) => scratch.clone(),
            None => {
                self.scratch.insert(TempDir::with_prefix("cordis-").map_err(failed)?.into()).clone()
            }
        };
        let machine = &self.granted.machine;
        let workdir = machine.workspace.join(command.workdir.as_deref().unwrap_or("."));
        if !workdir.is_dir() {
            return Err(Error::Failed(format!(
                "the working folder {} does not exist",
                workdir.display()
            )));
        }
        let credentials = credentials::places()
            .filter(|path| !grant.read.iter().any(|open| path.starts_with(&open.path)));
        let hidden = credentials.chain([machine.home.data.clone(), machine.home.cache.clone()]);
        let workspace = resolve(&machine.workspace);
        let writable = [Ok(&*workspace)].into_iter().chain(grant.write.iter().map(Pinned::unmoved));
        let policy = Policy {
            workdir: resolve(&workdir),
            writable: writable
                .map(|path| path.map(Path::to_owned))
                .collect::<Result<_, _>>()
                .map_err(failed)?,
            hidden: hidden.filter_map(|path| path.canonicalize().ok()).collect(),
            scratch: resolve(scratch.path()),
            network: grant.network,
        };
        let mut program = policy.command(grant.sandbox, &command.program).map_err(failed)?;
        let names = ENVIRONMENT.split_whitespace().chain(grant.env.iter().map(String::as_str));
        program.env_clear().envs(names.filter_map(|name| Some((name, machine.variable(name)?))));
        program.env("TMPDIR", &policy.scratch).env("TERM", "dumb").args(&command.args);
        let reach =
            if grant.sandbox.chosen() == Method::Off { vec!["/".into()] } else { policy.writable };
        let window = machine.trust.open_window(reach).map_err(failed)?;
        let lease = Lease { window, _scratch: scratch, _opening: opening };
        Child::spawn(program, Duration::from_millis(command.timeout_ms), &self.guest.scope, lease)
            .map_err(failed)
    }
}

impl process::Host for Sandbox {
    fn is_unconfined(&mut self) -> Reply<bool> {
        reply(
            self.process_grant()
                .map(|grant| grant.sandbox == Method::Auto && Method::Auto.chosen() == Method::Off),
        )
    }

    fn spawn(&mut self, command: process::Command) -> Reply<Resource<Child>> {
        let child = self.start_program(&command);
        self.hand_out(child)
    }
}

impl process::HostChild for Sandbox {
    fn drop(&mut self, child: Resource<Child>) -> wasmtime::Result<()> {
        self.release(child)
    }
}

impl process::HostChildWithStore<Sandbox> for Api {
    async fn next(
        accessor: &Accessor<Sandbox, Self>,
        child: Resource<Child>,
    ) -> Reply<process::Progress> {
        let child = share(accessor, &child)?;
        reply(async { ask(accessor, Wait::Working)?.cancellable(child.next()).await? }.await)
    }
}
