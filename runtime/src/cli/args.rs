//! The command line, and what its flags do to the config.

use std::path::{Path, PathBuf};

use clap::{Parser, Subcommand};
use serde_json::Value;

use crate::{
    capabilities::{Home, graph::Format},
    loader::{Base, CONFIG, Override, Patch, Sources},
};

/// The id of the entry that talks to the user.
pub(super) const FRONT_END: &str = "cli";

/// Runs a list of sandboxed WebAssembly plugins. The list that it ships with is an AI agent.
#[derive(Parser)]
#[command(name = "runtime", version)]
pub(super) struct Args {
    #[command(subcommand)]
    pub command: Command,
    /// Show each dispatch of an event: who ran, for how long, and what each did to it
    #[arg(long, global = true)]
    pub trace: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Drawing {
    Tree,
    Mermaid,
    Json,
}

impl From<Drawing> for Format {
    fn from(drawing: Drawing) -> Self {
        match drawing {
            Drawing::Tree => Self::Tree,
            Drawing::Mermaid => Self::Mermaid,
            Drawing::Json => Self::Json,
        }
    }
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Mount a config, apply each save of it, and chat if it has the `cli` entry
    Serve {
        /// The list of entries [default: ./cordis.yml, or else the built-in one]
        config: Option<PathBuf>,
        #[command(flatten)]
        agent: Agent,
    },
    /// Run one turn and print its answer. Exits with 0 only if the turn completed
    Run {
        /// What to ask
        prompt: String,
        /// The list of entries [default: ./cordis.yml, or else the built-in one]
        #[arg(long, value_name = "FILE")]
        config: Option<PathBuf>,
        /// Print the log's events, one a line, in place of the answer
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        agent: Agent,
    },
    /// Validate a config without starting it, and list each entry's services and grants
    Check {
        /// The list of entries [default: ./cordis.yml, or else the built-in one]
        config: Option<PathBuf>,
        #[command(flatten)]
        layers: Layers,
    },
    /// Print the entries that the config and its patches come to, and which file set each row
    Config {
        /// The list of entries [default: ./cordis.yml, or else the built-in one]
        config: Option<PathBuf>,
        #[command(flatten)]
        layers: Layers,
    },
    /// Start a config, and print its plugins with their states, services, listeners and effects
    Graph {
        /// The list of entries [default: ./cordis.yml, or else the built-in one]
        config: Option<PathBuf>,
        /// How to print them
        #[arg(long, value_enum, default_value_t = Drawing::Tree)]
        format: Drawing,
        #[command(flatten)]
        layers: Layers,
    },
    /// Start a config, call one function of a service, and print its result
    Call {
        /// The service, such as cordis:harness/prompt
        interface: String,
        /// Its function
        function: String,
        /// The arguments in WAVE, such as 7, some(true) or '{x: 1}'. A string needs no quotes
        #[arg(allow_negative_numbers = true)]
        args: Vec<String>,
        #[command(flatten)]
        mount: Mount,
    },
    /// List or call tools, through the same policies and sandbox, with no model
    #[command(subcommand)]
    Tool(Tool),
    /// Show what a component imports, exports and asks for, without mounting it
    Inspect {
        /// A .wasm file, or builtin:NAME
        plugin: String,
    },
    /// Agree to a config that was found in this folder, or that changed while a tool was running
    Trust {
        /// Configs, patches or plugins [default: ./cordis.yml, and all here that a tool has changed]
        files: Vec<PathBuf>,
    },
    /// Write the built-in config to ./cordis.yml
    Init,
}

#[derive(Subcommand)]
pub(super) enum Tool {
    /// Show each tool's name, description and parameters
    List {
        #[command(flatten)]
        mount: Mount,
    },
    /// Run one tool and print its result. Exits with 0 only if that is not an error
    Call {
        /// The tool
        name: String,
        /// Its arguments
        #[arg(value_name = "JSON", default_value = "{}")]
        arguments: String,
        /// Approve the call without asking
        #[arg(long)]
        yes: bool,
        #[command(flatten)]
        mount: Mount,
    },
}

#[derive(clap::Args)]
pub(super) struct Mount {
    /// The list of entries [default: ./cordis.yml, or else the built-in one]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    layers: Layers,
}

#[derive(clap::Args)]
pub(super) struct Layers {
    /// Apply the patch profiles/NAME.yml in CORDIS_HOME, before any other
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// Change or insert entries from a patch file. Repeatable
    #[arg(long, value_name = "FILE")]
    patch: Vec<PathBuf>,
    /// Mount a .wasm file with no grants. Repeatable
    #[arg(long, value_name = "FILE")]
    plugin: Vec<PathBuf>,
}

#[derive(clap::Args)]
pub(super) struct Agent {
    #[command(flatten)]
    layers: Layers,
    /// Go on with the conversation that has this id
    #[arg(long, value_name = "ID", conflicts_with = "continue")]
    resume: Option<String>,
    /// Go on with the last conversation in this folder
    #[arg(long)]
    r#continue: bool,
    /// Approve tool calls without asking
    #[arg(long)]
    yes: bool,
    /// Stop a turn after this many requests to the model
    #[arg(long, value_name = "N")]
    max_steps: Option<u32>,
    /// Use an OpenAI-compatible endpoint, such as https://api.deepseek.com/v1
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// The model to ask there
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// The environment variable that holds the endpoint's key, if it needs one
    #[arg(long, value_name = "VAR")]
    api_key_env: Option<String>,
}

impl Layers {
    pub fn sources(self, config: Option<PathBuf>, home: &Home) -> Sources {
        let base = match config {
            Some(file) => Base::Named(file),
            None if Path::new(CONFIG).symlink_metadata().is_ok() => Base::Found(CONFIG.into()),
            None => Base::Shipped,
        };
        let required = |path| Patch { path, optional: false };
        let profile =
            self.profile.map(|name| required(home.data.join(format!("profiles/{name}.yml"))));
        let user = Patch { path: home.data.join("patch.yml"), optional: true };
        let patches = profile.into_iter().chain([user]).chain(self.patch.into_iter().map(required));
        Sources { base, patches: patches.collect(), plugins: self.plugin, ..Sources::default() }
    }
}

impl Mount {
    pub fn sources(self, home: &Home) -> Sources {
        Sources { unwatched: true, ..self.layers.sources(self.config, home) }
    }
}

impl Tool {
    pub fn sources(self, home: &Home) -> Sources {
        let (mount, name, arguments, yes) = match self {
            Self::List { mount } => (mount, None, None, false),
            Self::Call { name, arguments, yes, mount } => (mount, Some(name), Some(arguments), yes),
        };
        let keys =
            [("name", Value::from(name)), ("arguments", arguments.into()), ("yes", yes.into())];
        let overrides = keys
            .into_iter()
            .filter_map(|(key, value)| set("`runtime tool`", FRONT_END, key, Some(value)));
        let overrides =
            overrides.map(|o| Override { name: Some("builtin:tool-cli"), ..o }).collect();
        Sources { overrides, ..mount.sources(home) }
    }
}

impl Agent {
    pub fn sources(self, config: Option<PathBuf>, home: &Home) -> Sources {
        let llm = |flag, key, value: Option<String>| {
            Some(Override { name: Some("builtin:llm-openai"), ..set(flag, "llm", key, value)? })
        };
        let overrides = [
            set("--resume", FRONT_END, "resume", self.resume),
            set("--continue", FRONT_END, "continue", self.r#continue.then_some(true)),
            set("--yes", FRONT_END, "yes", self.yes.then_some(true)),
            set("--max-steps", "loop", "maxSteps", self.max_steps),
            // The file's key was meant for the file's endpoint.
            llm("--base-url", "baseUrl", self.base_url)
                .map(|o| Override { voids: Some("apiKeyEnv"), ..o }),
            llm("--model", "model", self.model),
            llm("--api-key-env", "apiKeyEnv", self.api_key_env),
        ];
        Sources {
            overrides: overrides.into_iter().flatten().collect(),
            ..self.layers.sources(config, home)
        }
    }

    pub fn one_turn(
        self,
        config: Option<PathBuf>,
        prompt: String,
        json: bool,
        home: &Home,
    ) -> Sources {
        let mut sources = Sources { unwatched: true, ..self.sources(config, home) };
        sources.overrides.extend(set("`runtime run`", FRONT_END, "prompt", Some(prompt)));
        sources.overrides.extend(set("--json", FRONT_END, "json", json.then_some(true)));
        sources
    }
}

fn set(
    flag: &'static str,
    id: &'static str,
    key: &'static str,
    value: Option<impl Into<Value>>,
) -> Option<Override> {
    Some(Override { flag, id, name: None, key, value: value?.into(), voids: None })
}
