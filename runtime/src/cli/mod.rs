//! The `runtime` command.

mod add;
mod args;
mod attach;
mod build;
mod flags;
mod logs;
mod model;
mod new;
mod probe;
mod progress;
mod report;
mod serve;
mod setup;
mod trust;

use std::{
    fs::File,
    io::{Read, Write},
    ops::Deref,
    process::ExitCode,
    sync::Arc,
};

use anyhow::{Context as _, Result, ensure};
use clap::{CommandFactory, Parser};

use self::{
    args::{Args, Command},
    flags::{FRONT_END, MCP, WEB},
    model::Notice,
};
use crate::catalog::{CATALOG, DEFAULT_CONFIG};
use cordis_bridges::terminal::Console;
use cordis_host::{
    capabilities::{
        Home, Machine, graph,
        terminal::{Channel, Style, Terminal},
    },
    loader::{CONFIG, Config, Loader, Sources},
};
use cordis_kernel::Kernel;

const MAX_PROMPT: u64 = 4 << 20;

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    let Args { command, trace } = Args::parse();
    // Keeps other processes, such as a command without a sandbox, from reading our environment.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
    raise_file_limit();
    let process = match process() {
        Ok(process) => process,
        Err(error) => {
            let _ = writeln!(std::io::stderr(), "error: {error:#}");
            return ExitCode::FAILURE;
        }
    };
    logs::init(process.terminal.clone(), trace);
    let code = block_on(run(command, &process)).unwrap_or_else(|error| {
        tracing::error!("{error:#}");
        1
    });
    process.terminal.close();
    ExitCode::from(if process.terminal.is_broken() { code.max(1) } else { code })
}

/// The usual limit of 1024 would let a few plugins use up the descriptors of all.
fn raise_file_limit() {
    use rustix::process::{Resource::Nofile, Rlimit, getrlimit, setrlimit};
    let Rlimit { current, maximum } = getrlimit(Nofile);
    let wanted = maximum.unwrap_or(u64::MAX).min(1 << 16);
    let _ =
        setrlimit(Nofile, Rlimit { current: current.map(|current| current.max(wanted)), maximum });
}

/// The machine that a command runs on, with its terminal as the type that the command line controls.
struct Process {
    machine: Arc<Machine>,
    terminal: Arc<Console>,
}

impl Deref for Process {
    type Target = Machine;

    fn deref(&self) -> &Machine {
        &self.machine
    }
}

fn process() -> Result<Process> {
    let workspace = std::env::current_dir().context("cannot tell the current folder")?;
    // Plugins are given paths as text.
    ensure!(
        workspace.to_str().is_some(),
        "the path {} is not UTF-8. Rename the folder",
        workspace.display()
    );
    let home = Home::from_env()?;
    let terminal = Console::open(&home)?;
    Ok(Process { machine: Machine::new(workspace, home, terminal.clone()), terminal })
}

fn block_on(work: impl Future<Output = Result<u8>>) -> Result<u8> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(work);
    // A compilation that is still going on is of no use now.
    runtime.shutdown_background();
    outcome
}

async fn run(command: Command, process: &Process) -> Result<u8> {
    let home = &process.home;
    match command {
        Command::Setup(flags) => setup::setup(flags, process).await,
        Command::Serve { config, agent } => {
            let notice = Notice::new(agent.preset.as_deref());
            serve::serve(agent.sources(config, home), FRONT_END, Some(&notice), process).await
        }
        Command::Web { config, server, model } => {
            let notice = Notice::new(None);
            serve::serve(server.web(config, model, home), WEB, Some(&notice), process).await
        }
        Command::Mcp { config, http, server } => {
            ensure!(
                config.is_some() || !server.layers.is_empty(),
                "there are no tools to offer. Name a config, or a plugin with --plugin FILE"
            );
            serve::serve(server.mcp(config, http, home), MCP, None, process).await
        }
        Command::Run { prompt, config, json, attach, agent } => {
            let images = attach::read(&attach)?;
            let prompt =
                prompt.filter(|prompt| prompt != "-").map_or_else(|| piped_prompt(process), Ok)?;
            let notice = Notice::new(agent.preset.as_deref());
            let sources = agent.one_turn(config, prompt, images, json, home);
            serve::run(sources, Some(&notice), process).await.map(|code| notice.exit_code(code))
        }
        Command::Tool(tool) => serve::run(tool.sources(home), None, process).await,
        Command::Sessions(action) => serve::run(action.sources(home), None, process).await,
        Command::Graph { config, format, layers } => {
            let draw = async |kernel: &Kernel| {
                print(process, &graph::draw(&kernel.graph(), format.into())).map(|()| 0)
            };
            serve::idle(layers.sources(config, home), process, draw).await
        }
        Command::Call { interface, function, args, mount } => {
            let call = async |kernel: &Kernel| {
                probe::call(kernel, process, &interface, &function, args).await
            };
            serve::idle(mount.sources(home), process, call).await
        }
        Command::Dispatch { mode, event, payload, mount } => {
            let dispatch = async |kernel: &Kernel| {
                probe::dispatch(kernel, process, mode, &event, payload).await
            };
            serve::idle(mount.sources(home), process, dispatch).await
        }
        Command::Check { config, layers, model } => {
            let (_, config) = load(model.over(layers.sources(config, home), home), process).await?;
            let (text, all_start) = report::check(&config);
            print(process, &text).map(|()| u8::from(!all_start))
        }
        Command::Config { config, layers, model } => {
            let sources = model.over(layers.sources(config, home), home);
            print(process, &loader(sources, process)?.show()?).map(|()| 0)
        }
        Command::Inspect { plugin } => {
            let inspected = loader(Sources::default(), process)?.inspect(&plugin).await?;
            print(process, &report::inspect(&plugin, &inspected))?;
            Ok(0)
        }
        Command::Trust { files } => trust::trust(files, process).await,
        Command::Init => init(),
        Command::New { name, lang } => new::new(&name, lang).map(|()| 0),
        Command::Build { folder, watch, target } => {
            build::build(&folder, watch, &target, process).await
        }
        Command::Add { file, set, no_pin, to } => {
            add::add(&file, &set, !no_pin, to, process).await.map(|()| 0)
        }
        Command::Save { name, from, to } => add::save(&name, from, to, process).await.map(|()| 0),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Args::command(), "runtime", &mut script);
            print(process, &String::from_utf8_lossy(&script)).map(|()| 0)
        }
    }
}

fn piped_prompt(process: &Process) -> Result<String> {
    ensure!(
        !process.terminal.is_interactive(),
        "there is no prompt. Give one, as in runtime run \"Say hello\", or pipe one in"
    );
    let mut bytes = Vec::new();
    std::io::stdin().take(MAX_PROMPT + 1).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= MAX_PROMPT,
        "the prompt is over {} MiB. Put it in a file, and ask the model to read that",
        MAX_PROMPT >> 20
    );
    let text =
        String::from_utf8(bytes).context("the prompt is not UTF-8. Convert it, as with iconv")?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").trim_end().into())
}

fn loader(sources: Sources, process: &Process) -> Result<Loader> {
    Loader::new(sources, process.machine.clone(), CATALOG)
}

async fn load(sources: Sources, process: &Process) -> Result<(Loader, Config)> {
    let loader = loader(sources, process)?;
    let config = loader.load(&progress::Line::default()).await?;
    Ok((loader, config))
}

fn print(process: &Process, text: &str) -> Result<()> {
    Ok(process.terminal.write(Channel::Stdout, Style::Plain, text)?)
}

fn init() -> Result<u8> {
    let file = CONFIG;
    let written =
        File::create_new(file).and_then(|mut new| new.write_all(DEFAULT_CONFIG.as_bytes()));
    written.with_context(|| format!("cannot create {file}. If it exists, move it away first"))?;
    tracing::info!("wrote {file}");
    Ok(0)
}
