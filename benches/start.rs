//! How long `runtime run` takes to send its first request, and how much memory one turn needs.
//!
//! It runs the shipped config against a model on loopback that answers at once.

#![allow(clippy::unwrap_used, clippy::print_stdout, reason = "a benchmark reports, or stops")]

#[path = "../tests/support/server.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
mod server;

use std::{
    path::Path,
    process::{Command, Stdio},
    sync::mpsc,
    time::{Duration, Instant},
};

use nix::sys::resource::{UsageWho, getrusage};
use serde_json::json;

use self::server::{Server, calls, says, send};

const RUNS: usize = 50;

fn main() {
    let (arrivals, arrived) = mpsc::channel();
    let model = Server::start(move |number, _, stream| {
        if number % 2 == 0 {
            arrivals.send(Instant::now()).unwrap();
            send(stream, &calls(&[("bash", json!({ "command": "echo hi" }))]));
        } else {
            send(stream, &says("done"));
        }
    });
    // On the same disk as a real home, so that syncing the log costs what it really does.
    let root = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    if let Some(home) = std::env::var_os("WARM_HOME") {
        return warm(home.as_ref(), &model, &arrived);
    }
    let (first, _) = turn(root.path(), &model, &arrived);
    println!("empty cache, to first request  {:>8.1} ms", ms(first));
    // A process of its own, as the system only keeps the peak of all of one's children.
    let status =
        Command::new(std::env::current_exe().unwrap()).env("WARM_HOME", root.path()).status();
    assert!(status.unwrap().success());
}

fn warm(root: &Path, model: &Server, arrived: &mpsc::Receiver<Instant>) {
    let (mut first, mut whole): (Vec<_>, Vec<_>) =
        (0..RUNS).map(|_| turn(root, model, arrived)).unzip();
    for (label, times) in [("to first request", &mut first), ("whole turn", &mut whole)] {
        times.sort();
        let (median, worst) = (ms(times[RUNS / 2]), ms(times[RUNS - 1]));
        println!(
            "warm cache, {label:<18} {median:>8.1} ms (median of {RUNS}; worst {worst:.1} ms)"
        );
    }
    let peak = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap().max_rss();
    let unit = if cfg!(target_os = "macos") { 1 << 20 } else { 1 << 10 };
    println!(
        "warm cache, peak memory        {:>8.1} MiB (worst of {RUNS})",
        peak as f64 / f64::from(unit)
    );
}

/// The time from starting the program to its first request, and to its exit.
fn turn(root: &Path, model: &Server, arrived: &mpsc::Receiver<Instant>) -> (Duration, Duration) {
    std::fs::create_dir_all(root.join("work")).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_runtime"));
    command.args(["run", "--yes", "--base-url", &model.url("/v1"), "--model", "mock", "go"]);
    command
        .current_dir(root.join("work"))
        .env("CORDIS_HOME", root.join("home"))
        .stdin(Stdio::null());
    let start = Instant::now();
    let output = command.output().unwrap();
    let whole = start.elapsed();
    assert_eq!(output.stdout, b"done\n", "{}", String::from_utf8_lossy(&output.stderr));
    assert!(model.requests().last().unwrap().body.contains(r"hi\n[exit code: 0]"));
    (arrived.recv().unwrap() - start, whole)
}

fn ms(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}
