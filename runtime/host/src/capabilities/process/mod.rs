//! The `process` capability: running programs on this machine inside an operating system sandbox.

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

use std::{
    collections::{HashMap, hash_map::Entry},
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use wasmtime::component::{Access, Accessor, Resource};

pub use self::{child::Child, confine::Method, server::Server};
use self::{child::Lease, confine::Policy};
use super::{
    Sandbox,
    bindings::process,
    credentials,
    folder::{Pinned, resolve},
    git::{Area, Guard},
    sandbox::{Api, share},
    workspace::{self, Workspace},
};
use crate::wasm::{
    ask,
    bindings::{Reply, reply},
};
use cordis_kernel::{Error, Result, Wait};

/// The variables that every program gets: who and where the user is, and where toolchains live.
const ENVIRONMENT: &str = "PATH HOME USER LOGNAME SHELL TZ LANG LANGUAGE LC_ALL LC_CTYPE \
    CARGO_HOME RUSTUP_HOME RUSTUP_TOOLCHAIN GOPATH GOROOT JAVA_HOME NVM_DIR PYENV_ROOT VIRTUAL_ENV CONDA_PREFIX";

/// Makes Git run its automatic garbage collection in the foreground. By default Git detaches that
/// process. The Landlock sandbox refuses the detaching, so Git prints a "fatal" message, and a
/// detached process would be killed halfway when the command ends.
const GIT_IN_FOREGROUND: [(&str, &str); 3] = [
    ("GIT_CONFIG_COUNT", "1"),
    ("GIT_CONFIG_KEY_0", "gc.autoDetach"),
    ("GIT_CONFIG_VALUE_0", "false"),
];

/// An entry's `process` grant. The default is the most restrictive, and each field can allow more.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Grant {
    /// How programs are confined.
    pub sandbox: Method,
    /// Whether programs may use the network.
    pub network: bool,
    /// Folders that programs may write to, in addition to the workspace.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub write: Vec<Pinned>,
    /// Credential files and folders that programs may read, although they are hidden by default.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub read: Vec<Pinned>,
    /// Environment variables that programs receive, in addition to standard ones such as `PATH` and
    /// `HOME`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub env: Vec<String>,
}

impl Grant {
    /// Makes the paths absolute by expanding `~` or joining them to `base`, and checks that each
    /// `write` folder exists.
    pub fn settle(&mut self, base: &Path) -> Result<(), String> {
        self.write.iter_mut().chain(&mut self.read).for_each(|path| path.settle(base));
        self.write.iter().try_for_each(Pinned::require_folder)
    }
}

/// The private temporary folders of one plugin instance, by the realm of each workspace. Each is
/// created on first use, and a restarted plugin gets new ones.
pub(super) type Scratch = HashMap<Option<Arc<str>>, Arc<TempDir>>;

impl Sandbox {
    fn process_grant(&self) -> Result<Grant> {
        self.granted.process.clone().ok_or_else(|| self.deny("run programs", "process: {}"))
    }

    /// The folders that programs can write to, without links.
    fn writable(&self, workspace: Option<&Workspace>, grant: &Grant) -> io::Result<Vec<PathBuf>> {
        let unmoved = |folder: &Pinned| folder.unmoved().map(Path::to_owned);
        let workspace = workspace.map_or_else(
            || Ok(resolve(&self.granted.machine.workspace)),
            |own| unmoved(&own.folder),
        );
        [workspace].into_iter().chain(grant.write.iter().map(unmoved)).collect()
    }

    fn hidden(&self, grant: &Grant) -> Vec<PathBuf> {
        let home = &self.granted.machine.home;
        let credentials = credentials::places()
            .filter(|path| !grant.read.iter().any(|open| path.starts_with(&open.path)));
        let hidden = credentials.chain([home.data.clone(), home.cache.clone()]);
        hidden.filter_map(|path| path.canonicalize().ok()).collect()
    }

    /// If an earlier runtime process was killed while a program was running, makes the final check
    /// of Git's files that it never got to.
    pub(super) fn check_after_crash(&self) {
        let Some(grant) = &self.granted.process else { return };
        let (machine, writable) =
            (&self.granted.machine, self.writable(None, grant).unwrap_or_default());
        if Guard::was_abandoned(machine, &writable) {
            let (machine, area) =
                (machine.clone(), Area { writable, hidden: self.hidden(grant), scratch: None });
            self.guest.scope.spawn_blocking(move || {
                if let Err(error) = Guard::begin(&machine, area) {
                    tracing::warn!("cannot check Git's files after a crash: {error}");
                }
            });
        }
    }

    fn policy(
        &mut self,
        workspace: Option<&Workspace>,
        grant: &Grant,
        workdir: &Path,
    ) -> io::Result<(Policy, Arc<TempDir>)> {
        let scratch = match self.scratch.entry(workspace.map(|own| own.realm.clone())) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => new.insert(TempDir::with_prefix("cordis-")?.into()).clone(),
        };
        let writable = self.writable(workspace, grant)?;
        let policy = Policy {
            workdir: resolve(workdir),
            untrusted: self.granted.machine.with_workspaces(&writable),
            writable,
            hidden: self.hidden(grant),
            scratch: resolve(scratch.path()),
            network: grant.network,
        };
        Ok((policy, scratch))
    }

    async fn start_program(
        &mut self,
        workspace: Option<&Workspace>,
        command: process::Command,
    ) -> Result<Child> {
        let (grant, opening) = (self.process_grant()?, self.openings.take()?);
        let (machine, scope) = (self.granted.machine.clone(), self.guest.scope.clone());
        let name = command.program.clone();
        let failed = |error| Error::Failed(format!("cannot run {name}: {error}"));
        let workdir =
            self.workspace_path(workspace).join(command.workdir.as_deref().unwrap_or("."));
        if !workdir.is_dir() {
            return Err(Error::Failed(format!(
                "the working folder {} does not exist",
                workdir.display()
            )));
        }
        let (policy, scratch) = self.policy(workspace, &grant, &workdir).map_err(failed)?;
        let limit = Duration::from_millis(command.timeout_ms);
        let prepare = move || {
            let mut program = policy.command(grant.sandbox, &command.program)?;
            let names = ENVIRONMENT.split_whitespace().chain(grant.env.iter().map(String::as_str));
            program
                .env_clear()
                .envs(names.filter_map(|name| Some((name, machine.variable(name)?))));
            program
                .env("TMPDIR", &policy.scratch)
                .env("TERM", "dumb")
                .envs(GIT_IN_FOREGROUND)
                .args(&command.args);
            let is_confined = grant.sandbox.chosen(&policy.untrusted) != Method::Off;
            let Policy { writable, hidden, scratch: folder, .. } = policy;
            let window = machine.trust.open_window(if is_confined {
                writable.clone()
            } else {
                vec!["/".into()]
            })?;
            let git = Guard::begin(&machine, Area { writable, hidden, scratch: Some(folder) })?;
            io::Result::Ok((program, Lease { git, window, _scratch: scratch, _opening: opening }))
        };
        let prepared =
            scope.spawn_blocking(prepare).await.unwrap_or_else(|error| Err(error.into()));
        // Spawn from this thread and not from the blocking one. bubblewrap is killed when the
        // thread that started it exits, and idle blocking threads do exit.
        prepared
            .and_then(|(program, lease)| Child::spawn(program, limit, &scope, lease))
            .map_err(failed)
    }
}

impl process::Host for Sandbox {
    fn is_unconfined(&mut self) -> Reply<bool> {
        reply(self.process_grant().map(|grant| {
            let writable = self.writable(None, &grant).unwrap_or_default();
            let untrusted = self.granted.machine.with_workspaces(&writable);
            grant.sandbox == Method::Auto && Method::Auto.chosen(&untrusted) == Method::Off
        }))
    }
}

impl process::HostWithStore<Sandbox> for Api {
    async fn spawn(
        mut access: Access<'_, Sandbox, Self>,
        command: process::Command,
    ) -> Reply<Resource<Child>> {
        let workspace = workspace::current(&mut access);
        let child = access.get().start_program(workspace.as_deref(), command).await;
        access.get().hand_out(child)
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
