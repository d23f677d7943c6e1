//! The command line.

use std::path::PathBuf;

use clap::{Parser, Subcommand};
use serde_json::Value;

use super::model::Protocol;
use cordis_host::capabilities::graph::Format;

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
    /// Choose a model, check its key, and make it the default in all folders
    Setup(Setup),
    /// Mount a config, apply each save of it, and chat if it has the `cli` entry
    Serve {
        /// The list of entries [default: ./cordis.yml, or else the built-in one]
        config: Option<PathBuf>,
        #[command(flatten)]
        agent: Agent,
    },
    /// Run one turn and print its answer. Exits with 0 only if the turn completed
    Run {
        /// What to ask. With none, or with -, it is read from standard input
        prompt: Option<String>,
        /// The list of entries [default: ./cordis.yml, or else the built-in one]
        #[arg(long, value_name = "FILE")]
        config: Option<PathBuf>,
        /// Print the log's events, one a line, in place of the answer
        #[arg(long)]
        json: bool,
        /// Send an image with the prompt. Repeatable
        #[arg(long, value_name = "FILE")]
        attach: Vec<PathBuf>,
        #[command(flatten)]
        agent: Agent,
    },
    /// Serve the page and the HTTP API in the place of the chat, and apply each save of the config
    Web {
        /// The list of entries [default: ./cordis.yml, or else the built-in one]
        config: Option<PathBuf>,
        #[command(flatten)]
        server: Server,
        #[command(flatten)]
        model: Model,
    },
    /// Offer tools to an MCP client, through the same policies and sandbox, with no model
    Mcp {
        /// The list of entries. With none, there are only the tools of each --plugin
        config: Option<PathBuf>,
        /// Listen for streamable HTTP, and not on standard input. --port implies it
        #[arg(long)]
        http: bool,
        #[command(flatten)]
        server: Server,
    },
    /// Validate a config without starting it, and list each entry's services and grants
    Check {
        /// The list of entries [default: ./cordis.yml, or else the built-in one]
        config: Option<PathBuf>,
        #[command(flatten)]
        layers: Layers,
        #[command(flatten)]
        model: Model,
    },
    /// Print the entries that the config and its patches come to, and which file set each row
    Config {
        /// The list of entries [default: ./cordis.yml, or else the built-in one]
        config: Option<PathBuf>,
        #[command(flatten)]
        layers: Layers,
        #[command(flatten)]
        model: Model,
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
    /// Start a config, dispatch one event, and print its answer
    Dispatch {
        /// How
        #[arg(value_enum)]
        mode: Dispatch,
        /// Its name, such as tools/pre-execute
        event: String,
        /// Its payload
        #[arg(value_name = "JSON", default_value = "null", value_parser = |text: &str| text.parse::<Value>())]
        payload: Value,
        #[command(flatten)]
        mount: Mount,
    },
    /// List or call tools, through the same policies and sandbox, with no model
    #[command(subcommand)]
    Tool(Tool),
    /// List, show, fork or replay stored conversations
    #[command(subcommand)]
    Sessions(Sessions),
    /// Show what a component imports, exports and asks for, without mounting it
    Inspect {
        /// A .wasm or .js file, or builtin:NAME
        plugin: String,
    },
    /// Agree to a config that was found in this folder, or that changed while a tool was running
    Trust {
        /// Configs, patches or plugins [default: ./cordis.yml, and all here that a tool has changed]
        files: Vec<PathBuf>,
    },
    /// Write the built-in config to ./cordis.yml
    Init,
    /// Write a working plugin in a new folder
    New {
        /// The folder, whose name is also the plugin's
        name: PathBuf,
        /// Its language. js is a script, which needs no build
        #[arg(long, value_enum)]
        lang: Language,
    },
    /// Build a project that `new` wrote, into NAME.wasm in its folder
    Build {
        /// The project's folder
        #[arg(default_value = ".")]
        folder: PathBuf,
        /// Build again after each save. A running `serve` reloads the result
        #[arg(long)]
        watch: bool,
        /// For Rust: wasm32-unknown-unknown, or wasm32-wasip2 to use files and the clock through std
        #[arg(long, default_value = "wasm32-unknown-unknown")]
        target: String,
    },
    /// Show what a plugin asks for, and if you agree, append its entry to the config
    Add {
        /// A .wasm or .js file
        file: PathBuf,
        /// A key of its config. The value is JSON, or else text. Repeatable
        #[arg(long, value_name = "KEY=VALUE")]
        set: Vec<String>,
        /// Leave out its sha256, for a plugin that you are still changing
        #[arg(long)]
        no_pin: bool,
        #[command(flatten)]
        to: Destination,
    },
    /// Write a script that the model has mounted to plugins/NAME.js, and add it to the config
    Save {
        /// What the model called it
        name: String,
        /// Its conversation [default: the newest in this folder that has it]
        #[arg(long, value_name = "ID")]
        from: Option<String>,
        #[command(flatten)]
        to: Destination,
    },
    /// Print the script that completes this command in a shell
    Completions {
        /// Which one
        shell: clap_complete::Shell,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Dispatch {
    Emit,
    Parallel,
    Serial,
    Waterfall,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Language {
    Rust,
    Ts,
    Python,
    C,
    Js,
}

#[derive(clap::Args)]
pub(super) struct Destination {
    /// The config to append to [default: ./cordis.yml, which starts as the built-in one]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Agree without being asked
    #[arg(long)]
    pub yes: bool,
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

#[derive(Subcommand)]
pub(super) enum Sessions {
    /// List them, newest first
    List {
        /// Print one JSON object a line
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        mount: Mount,
    },
    /// Print one as a transcript
    Show {
        /// The conversation
        id: String,
        /// Print its events, one a line
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        mount: Mount,
    },
    /// Copy one, up to any damage, and print the id of the copy
    Fork {
        /// The conversation
        id: String,
        /// End the copy with this turn
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
        turn: Option<u32>,
        #[command(flatten)]
        mount: Mount,
    },
    /// Rebuild each request to the model from the log alone, and print it as a line of JSON
    Replay {
        /// The conversation
        id: String,
        /// Only those of this turn
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
        turn: Option<u32>,
        #[command(flatten)]
        mount: Mount,
    },
}

#[derive(clap::Args)]
pub(super) struct Mount {
    /// The list of entries [default: ./cordis.yml, or else the built-in one]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    #[command(flatten)]
    pub layers: Layers,
}

#[derive(Default, clap::Args)]
pub(super) struct Layers {
    /// Apply a profile before any patch: small, web, mcp, or profiles/NAME.yml in CORDIS_HOME
    #[arg(long, value_name = "NAME")]
    pub profile: Option<String>,
    /// Change or insert entries from a patch file. Repeatable
    #[arg(long, value_name = "FILE")]
    pub patch: Vec<PathBuf>,
    /// Mount a .wasm or .js file with no grants. Repeatable
    #[arg(long, value_name = "FILE")]
    pub plugin: Vec<PathBuf>,
}

#[derive(clap::Args)]
pub(super) struct Agent {
    #[command(flatten)]
    pub layers: Layers,
    /// Go on with the conversation that has this id
    #[arg(long, value_name = "ID", conflicts_with = "continue")]
    pub resume: Option<String>,
    /// Go on with the last conversation in this folder
    #[arg(long)]
    pub r#continue: bool,
    /// Give a new conversation the entries that have `realm: preset/NAME`
    #[arg(long, value_name = "NAME", conflicts_with_all = ["resume", "continue"])]
    pub preset: Option<String>,
    /// Approve tool calls without asking
    #[arg(long)]
    pub yes: bool,
    #[command(flatten)]
    pub model: Model,
}

#[derive(Default, clap::Args)]
pub(super) struct Model {
    /// Stop a turn after this many requests to the model
    #[arg(long, value_name = "N")]
    pub max_steps: Option<u32>,
    /// Use an OpenAI-compatible endpoint, such as https://api.deepseek.com/v1
    #[arg(long, value_name = "URL")]
    pub base_url: Option<String>,
    /// The API at --base-url, if it is not chat/completions
    #[arg(long, value_enum, requires = "base_url")]
    pub protocol: Option<Protocol>,
    /// PROVIDER/NAME, a model at the endpoint that is set, or `scripted`
    #[arg(long, value_name = "NAME")]
    pub model: Option<String>,
    /// The environment variable that holds the endpoint's key, if it needs one
    #[arg(long, value_name = "VAR")]
    pub api_key_env: Option<String>,
}

#[derive(clap::Args)]
pub(super) struct Setup {
    /// A hosted provider, such as anthropic or openai. With --base-url, the one behind that proxy
    #[arg(long, value_name = "ID")]
    pub provider: Option<String>,
    /// The model's name, or PROVIDER/NAME [default: the provider's usual model]
    #[arg(long, value_name = "NAME")]
    pub model: Option<String>,
    /// Use any other server, such as http://localhost:8080/v1
    #[arg(long, value_name = "URL")]
    pub base_url: Option<String>,
    /// The API there [default: the provider's, or else chat]
    #[arg(long, value_enum, requires = "base_url")]
    pub protocol: Option<Protocol>,
    /// Store only the name of this environment variable, which holds the key
    #[arg(long, value_name = "VAR", conflicts_with = "key_stdin")]
    pub api_key_env: Option<String>,
    /// Read the key from standard input, and store it in a private file
    #[arg(long)]
    pub key_stdin: bool,
    /// The model takes images, although the catalogue does not say so
    #[arg(long)]
    pub images: bool,
    /// The model's window [default: the catalogue's, or else 128000]
    #[arg(long, value_name = "TOKENS")]
    pub context_window: Option<u32>,
}

#[derive(clap::Args)]
pub(super) struct Server {
    #[command(flatten)]
    pub layers: Layers,
    /// Where to listen on 127.0.0.1. 0 is any port [default: 7130, or any if that is taken]
    #[arg(long, value_name = "N")]
    pub port: Option<u16>,
    /// Approve tool calls without asking
    #[arg(long)]
    pub yes: bool,
}
