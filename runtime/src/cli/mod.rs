//! The `runtime` command.

mod args;
mod logs;
mod progress;
mod report;
mod serve;

use std::{
    collections::BTreeSet, fs::File, io::Write, path::PathBuf, process::ExitCode, sync::Arc,
};

use anyhow::{Context as _, Result, ensure};
use clap::Parser;

use self::args::{Args, Command};
use crate::{
    Val,
    capabilities::{
        Home, Machine,
        folder::normalize,
        graph,
        terminal::{Channel, Style, Terminal},
    },
    kernel::Kernel,
    loader::{Base, CONFIG, Config, DEFAULT_CONFIG, Loader, Sources},
    wasm::{self, Arguments},
};

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    let Args { command, trace } = Args::parse();
    // Keeps other processes, such as a command without a sandbox, from reading our environment.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
    raise_file_limit();
    let machine = match machine() {
        Ok(machine) => machine,
        Err(error) => {
            let _ = writeln!(std::io::stderr(), "error: {error:#}");
            return ExitCode::FAILURE;
        }
    };
    logs::init(machine.terminal.clone(), trace);
    let code = block_on(run(command, machine.clone())).unwrap_or_else(|error| {
        tracing::error!("{error:#}");
        1
    });
    machine.terminal.close();
    ExitCode::from(if machine.terminal.is_broken() { code.max(1) } else { code })
}

/// The usual limit of 1024 would let a few plugins use up the descriptors of all.
fn raise_file_limit() {
    use rustix::process::{Resource::Nofile, Rlimit, getrlimit, setrlimit};
    let Rlimit { current, maximum } = getrlimit(Nofile);
    let wanted = maximum.unwrap_or(u64::MAX).min(1 << 16);
    let _ =
        setrlimit(Nofile, Rlimit { current: current.map(|current| current.max(wanted)), maximum });
}

fn machine() -> Result<Arc<Machine>> {
    let workspace = std::env::current_dir().context("cannot tell the current folder")?;
    let home = Home::from_env()?;
    let terminal = Terminal::open(&home)?;
    Ok(Machine::new(workspace, home, terminal))
}

fn block_on(work: impl Future<Output = Result<u8>>) -> Result<u8> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(work);
    // A compilation that is still going on is of no use now.
    runtime.shutdown_background();
    outcome
}

async fn run(command: Command, machine: Arc<Machine>) -> Result<u8> {
    let home = &machine.home;
    match command {
        Command::Serve { config, agent } => {
            serve::serve(agent.sources(config, home), &machine).await
        }
        Command::Run { prompt, config, json, agent } => {
            serve::run(agent.one_turn(config, prompt, json, home), &machine).await
        }
        Command::Tool(tool) => serve::run(tool.sources(home), &machine).await,
        Command::Graph { config, format, layers } => {
            let draw = async |kernel: &Kernel| {
                print(&machine, &graph::draw(&kernel.graph(), format.into())).map(|()| 0)
            };
            serve::idle(layers.sources(config, home), &machine, draw).await
        }
        Command::Call { interface, function, args, mount } => {
            let call = async |kernel: &Kernel| {
                let result =
                    wasm::call(&kernel.outside(), &interface, &function, Arguments::Wave(args))
                        .await?;
                let text = result
                    .iter()
                    .map(|value| value.to_wave().map(|text| text + "\n"))
                    .collect::<Result<String, _>>();
                print(&machine, &text.map_err(|error| anyhow::anyhow!("{error:#}"))?)?;
                Ok(u8::from(matches!(result, Some(Val::Result(Err(_))))))
            };
            serve::idle(mount.sources(home), &machine, call).await
        }
        Command::Check { config, layers } => {
            let (_, config) = load(layers.sources(config, home), &machine).await?;
            let (text, all_start) = report::check(&config);
            print(&machine, &text).map(|()| u8::from(!all_start))
        }
        Command::Config { config, layers } => {
            print(&machine, &Loader::new(layers.sources(config, home), machine.clone())?.show()?)
                .map(|()| 0)
        }
        Command::Inspect { plugin } => {
            let inspected =
                Loader::new(Sources::default(), machine.clone())?.inspect(&plugin).await?;
            print(&machine, &report::inspect(&plugin, &inspected))?;
            Ok(0)
        }
        Command::Trust { files } => trust(files, &machine).await,
        Command::Init => init(),
    }
}

async fn load(sources: Sources, machine: &Arc<Machine>) -> Result<(Loader, Config)> {
    let loader = Loader::new(sources, machine.clone())?;
    let config = loader.load(&progress::Line::default()).await?;
    Ok((loader, config))
}

fn print(machine: &Machine, text: &str) -> Result<()> {
    Ok(machine.terminal.write(Channel::Stdout, Style::Plain, text)?)
}

async fn trust(mut files: Vec<PathBuf>, machine: &Arc<Machine>) -> Result<u8> {
    let suspects =
        machine.trust.suspects(if files.is_empty() { &machine.workspace } else { "/".as_ref() })?;
    if files.is_empty() {
        files.extend(Some(machine.workspace.join(CONFIG)).filter(|file| file.exists()));
        files.extend(suspects.iter().cloned());
        ensure!(!files.is_empty(), "there is no {CONFIG} here. Name the files to trust");
    }
    let mut trusted = BTreeSet::new();
    for file in files {
        let path = normalize(&machine.workspace.join(&file));
        // A file that a tool has deleted is trusted as gone.
        ensure!(path.exists() || suspects.contains(&path), "there is no {}", file.display());
        let sources = Sources { base: Base::Named(file), ..Sources::default() };
        trusted.extend(
            Loader::new(sources, machine.clone())?.trust().await?.into_iter().chain([path]),
        );
    }
    trusted.iter().try_for_each(|path| print(machine, &format!("trusted {}\n", path.display())))?;
    Ok(0)
}

fn init() -> Result<u8> {
    let file = CONFIG;
    let written =
        File::create_new(file).and_then(|mut new| new.write_all(DEFAULT_CONFIG.as_bytes()));
    written.with_context(|| format!("cannot create {file}. If it exists, move it away first"))?;
    tracing::info!("wrote {file}");
    Ok(0)
}
