//! A plugin's ways to the world outside: `wit/host` and WASI.
//!
//! Each capability has the same shape: a `Grant` as it is written in an entry, a check, and the
//! host functions. Without a grant the functions are still linked, and refuse.

mod bindings;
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

use std::{collections::HashSet, path::PathBuf, sync::Arc};

use parking_lot::RwLock;

pub use self::home::write_private;
pub use self::{home::Home, sandbox::Sandbox};
use self::{terminal::Terminal, trust::Trust};

/// What all plugins share of this machine.
pub struct Machine {
    /// The folder that the program works in. It is absolute.
    pub workspace: PathBuf,
    /// Where the program keeps its own state.
    pub home: Home,
    /// The user's terminal.
    pub terminal: Arc<dyn Terminal>,
    /// Which configs the user has agreed to.
    pub trust: Arc<Trust>,
    clients: http::Clients,
    index: index::Index,
    git_configs: git::Parser,
    /// The variables that hold a credential. A name stays here after its entry is gone.
    secrets: RwLock<HashSet<String>>,
}

impl Machine {
    /// `workspace` must be absolute.
    pub fn new(workspace: PathBuf, home: Home, terminal: Arc<dyn Terminal>) -> Arc<Self> {
        let (clients, index, git_configs, secrets) = Default::default();
        Arc::new(Self {
            trust: Trust::new(home.trust()),
            workspace,
            home,
            terminal,
            clients,
            index,
            git_configs,
            secrets,
        })
    }

    /// Keeps the variable `name` out of every guest and command from now on.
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

/// The capabilities of one entry. Paths in it are absolute.
pub struct Granted {
    /// Where they apply.
    pub machine: Arc<Machine>,
    /// Folders.
    pub fs: Vec<fs::Grant>,
    /// URLs.
    pub http: Vec<http::Grant>,
    /// Running programs.
    pub process: Option<process::Grant>,
    /// Names of environment variables.
    pub env: Vec<String>,
    /// Reading and writing the terminal, and ending the program.
    pub terminal: bool,
    /// Seeing the other plugins.
    pub graph: bool,
    /// Mounting children.
    pub mount: Option<Arc<dyn mount::Grant>>,
    /// The script that the entry names.
    pub source: Option<Arc<source::File>>,
}

impl Granted {
    /// No capability at all.
    pub fn nothing(machine: Arc<Machine>) -> Self {
        let (fs, http, process, env, terminal, graph, mount, source) = Default::default();
        Self { machine, fs, http, process, env, terminal, graph, mount, source }
    }
}
