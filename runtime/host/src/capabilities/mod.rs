//! The capabilities through which a plugin reaches the outside world: the interfaces in `wit/host`,
//! and WASI.
//!
//! Each capability has the same parts: a `Grant` as it is written in an entry, a check against that
//! grant, and the host functions. The functions are linked even for a plugin that lacks the grant,
//! and refuse its calls.

mod bindings;
pub mod blocking;
mod credentials;
mod env;
pub mod folder;
pub mod fs;
mod git;
pub mod graph;
mod home;
pub mod http;
mod index;
pub mod mount;
pub mod process;
mod program;
mod sandbox;
pub mod source;
pub mod terminal;
pub mod trust;
mod wasi;
mod workspace;

use std::{collections::HashSet, path::PathBuf, sync::Arc};

use parking_lot::RwLock;

pub use self::home::write_private;
pub use self::{home::Home, sandbox::Sandbox};
use self::{terminal::Terminal, trust::Trust};

/// The resources of this machine that all plugins share.
pub struct Machine {
    /// The folder that the program works in, unless a call has another. It is absolute.
    pub workspace: PathBuf,
    /// Where the program keeps its own state.
    pub home: Home,
    /// The user's terminal.
    pub terminal: Arc<dyn Terminal>,
    /// The record of which configs and plugin files the user trusts.
    pub trust: Arc<Trust>,
    /// `workspace` with its links resolved.
    real_workspace: PathBuf,
    workspaces: workspace::Workspaces,
    clients: http::Clients,
    index: index::Index,
    git_configs: git::Parser,
    /// The names of the environment variables that hold a credential. A name stays in the set even
    /// after the entry that declared it is removed.
    secrets: RwLock<HashSet<String>>,
}

impl Machine {
    /// Creates the shared state for one runtime. `workspace` must be absolute.
    pub fn new(workspace: PathBuf, home: Home, terminal: Arc<dyn Terminal>) -> Arc<Self> {
        let (clients, index, git_configs, secrets, workspaces) = Default::default();
        Arc::new(Self {
            trust: Trust::new(home.trust()),
            real_workspace: folder::resolve(&workspace),
            workspace,
            workspaces,
            home,
            terminal,
            clients,
            index,
            git_configs,
            secrets,
        })
    }

    /// Marks the environment variable `name` as a credential, which hides it from every guest and
    /// command from now on.
    pub fn keep_secret(&self, name: &str) {
        self.secrets.write().insert(name.to_owned());
    }

    /// Whether the variable `name` holds a credential.
    pub fn is_secret(&self, name: &str) -> bool {
        self.secrets.read().contains(name)
    }

    /// The value of an environment variable, unless it holds a credential.
    pub fn variable(&self, name: &str) -> Option<String> {
        std::env::var(name).ok().filter(|_| !self.is_secret(name))
    }
}

/// The capabilities granted to one entry. All paths are absolute.
pub struct Granted {
    /// The machine that the grants apply to.
    pub machine: Arc<Machine>,
    /// The folders that the plugin may read or write.
    pub fs: Vec<fs::Grant>,
    /// The folders in which the plugin may open workspaces.
    pub workspaces: Vec<folder::Pinned>,
    /// The URLs that the plugin may request.
    pub http: Vec<http::Grant>,
    /// If set, the plugin may run programs, under these restrictions.
    pub process: Option<process::Grant>,
    /// The names of the environment variables that the plugin may read.
    pub env: Vec<String>,
    /// Whether the plugin may read and write the terminal, and end the program.
    pub terminal: bool,
    /// Whether the plugin may inspect the other plugins.
    pub graph: bool,
    /// If set, the plugin may mount child plugins.
    pub mount: Option<Arc<dyn mount::Grant>>,
    /// The script that the entry names.
    pub source: Option<Arc<source::File>>,
}

impl Granted {
    /// Returns a value that grants no capabilities.
    pub fn nothing(machine: Arc<Machine>) -> Self {
        let (fs, workspaces, http, process, env, terminal, graph, mount, source) =
            Default::default();
        Self { machine, fs, workspaces, http, process, env, terminal, graph, mount, source }
    }
}
