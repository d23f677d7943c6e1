//! Compiles a component in a child process, with a cap on its memory and CPU time.
//!
//! A few kilobytes of WebAssembly can cost Cranelift gigabytes of memory and minutes of time, and a
//! compilation cannot be interrupted except by killing its process. The child runs this same
//! executable, which may be any program that embeds the library. The child does its work and exits
//! before `main` runs, so an embedding program needs no code to support it.

use std::{
    env,
    io::{self, BufRead, Read, Write},
    os::unix::process::ExitStatusExt,
    path::PathBuf,
    process::{self, Stdio},
    thread,
    time::Duration,
};

use anyhow::{Context as _, Result, anyhow, bail};
use bytesize::ByteSize;
use rustix::process::{Resource, Rlimit, Signal, getppid, setrlimit};
use tokio::{io::AsyncWriteExt, process::Command};
use wasmparser::{CanonicalFunction, CanonicalOption, Parser, Payload};

use super::{address_space, cache::Facts, compiler, docs};

/// The environment variable that tells a process to act as the compiler child.
const WORKER: &str = "CORDIS_COMPILE_WORKER";
/// The child's exit code when it has gone over its memory.
const OUT_OF_MEMORY: i32 = 99;
/// How often the child looks at its memory.
const SAMPLE: Duration = Duration::from_millis(10);

/// The resources that compiling one binary may use. The output of real toolchains needs only a
/// small part of this budget.
struct Budget {
    memory: ByteSize,
    /// The CPU time of all threads together. A limit on elapsed time would depend on what else the
    /// machine is doing.
    cpu: Duration,
}

impl Budget {
    fn of(binary: &[u8]) -> Self {
        let mib = binary.len() as u64 >> 20;
        Self {
            memory: ByteSize::mib((1024 + 32 * mib).min(4096)),
            cpu: Duration::from_secs((10 + 10 * mib).min(600)),
        }
    }
}

/// Returns the machine code, and all facts but the manifest. Dropping the future kills the child.
pub(super) async fn compile(binary: &[u8]) -> Result<(Vec<u8>, Facts)> {
    let mut child = Command::new(this_executable()?)
        // If the executable does not contain this library, its `main` runs instead. This unknown
        // flag makes it exit with an error before it reads the binary as input.
        .arg("--cordis-compile-worker")
        .env_clear()
        .env(WORKER, "1")
        .envs(env::vars_os().filter(|(name, _)| name.to_string_lossy().ends_with("LIBRARY_PATH")))
        // Give the child its own process group. Ctrl-C in the chat is meant to cancel the current
        // turn, and must not kill the compiler.
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .context("cannot start the compiler")?;
    if let Some(mut input) = child.stdin.take() {
        // If the child has died, its status says why.
        let _ = input.write_all(binary).await;
    }
    let output = child.wait_with_output().await?;
    let Budget { memory, cpu } = Budget::of(binary);
    let advice = "Build it with optimisation, or split its largest functions";
    match (output.status.code(), output.status.signal()) {
        (Some(0), _) => {}
        (Some(OUT_OF_MEMORY), _) => bail!("compiling it takes over {memory} of memory. {advice}"),
        (_, Some(signal)) if signal == Signal::XCPU.as_raw() => {
            bail!("compiling it takes over {cpu:?} of CPU. {advice}")
        }
        (Some(1), _) => bail!("{}", String::from_utf8_lossy(&output.stderr)),
        _ => bail!(
            "the compiler ended with {}: {}",
            output.status,
            String::from_utf8_lossy(&output.stderr).trim()
        ),
    }
    let (mut code, mut facts) = (&output.stdout[..], String::new());
    code.read_line(&mut facts)?;
    Ok((code.to_vec(), serde_json::from_str(&facts)?))
}

fn this_executable() -> io::Result<PathBuf> {
    // On Linux this works even after an upgrade has replaced the file.
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { env::current_exe() }
}

// SAFETY: the function takes no arguments, and needs nothing that `main` would set up.
#[expect(unsafe_code, reason = "Rust has no safe way to run code before `main`")]
#[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
#[used]
static BEFORE_MAIN: extern "C" fn() = run_if_worker;

extern "C" fn run_if_worker() {
    if env::var_os(WORKER).is_some() {
        let failed = work().inspect_err(|error| _ = write!(io::stderr(), "{error:#}")).is_err();
        process::exit(failed.into());
    }
}

/// Reads a binary from standard input. Writes one line of JSON with the facts, and then the code.
fn work() -> Result<()> {
    let mut binary = Vec::new();
    io::stdin().read_to_end(&mut binary)?;
    enforce(Budget::of(&binary))?;
    let engine =
        wasmtime::Engine::new(&address_space::settings()).map_err(|error| anyhow!("{error:#}"))?;
    if Parser::is_core_wasm(&binary) {
        wasmtime::Module::validate(&engine, &binary)
            .map_err(|error| anyhow!("it is not a whole, valid module: {error:#}"))?;
    }
    let component = compiler::componentize(&binary)?;
    let code = engine
        .precompile_component(&component)
        .map_err(|error| anyhow!("it is not a valid component: {error:#}"))?;
    let (blocking, docs) = (is_blocking(&component)?, docs::read(&component));
    let facts = serde_json::to_string(&Facts { manifest: String::new(), blocking, docs })?;
    let mut output = io::stdout().lock();
    writeln!(output, "{facts}")?;
    output.write_all(&code)?;
    Ok(output.flush()?)
}

/// Applies the budget to this process. Memory is sampled by a thread instead of being limited by
/// `setrlimit`, which would also count address space that allocators reserve but never use.
fn enforce(Budget { memory, cpu }: Budget) -> io::Result<()> {
    setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
    let maximum = rustix::process::getrlimit(Resource::Cpu).maximum;
    let current = Some(cpu.as_secs().min(maximum.unwrap_or(u64::MAX)));
    setrlimit(Resource::Cpu, Rlimit { current, maximum })?;
    let parent = getppid();
    thread::Builder::new().spawn(move || {
        while resident_bytes().is_none_or(|used| used <= memory.as_u64()) && getppid() == parent {
            thread::sleep(SAMPLE);
        }
        process::exit(OUT_OF_MEMORY);
    })?;
    Ok(())
}

/// Returns this process's resident memory, or `None` on a system without `/proc`.
fn resident_bytes() -> Option<u64> {
    let sizes = std::fs::read_to_string("/proc/self/statm").ok()?;
    Some(sizes.split(' ').nth(1)?.parse::<u64>().ok()? * rustix::param::page_size() as u64)
}

/// Whether the component can only wait for its imports by blocking.
fn is_blocking(bytes: &[u8]) -> Result<bool> {
    for payload in Parser::new(0).parse_all(bytes) {
        let Payload::ComponentCanonicalSection(functions) = payload? else { continue };
        for function in functions {
            if let CanonicalFunction::Lower { options, .. } = function?
                && options.contains(&CanonicalOption::Async)
            {
                return Ok(false);
            }
        }
    }
    Ok(true)
}
