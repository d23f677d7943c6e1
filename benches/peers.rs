//! Runs the peers that `./x peers` has installed.

use std::{path::PathBuf, process::Command};

use crate::{
    report::{Figure, median},
    support::{guests::toolchain, *},
};

pub fn installed(path: &str) -> PathBuf {
    let path = toolchain::tools().join("peers").join(path);
    assert!(path.exists(), "there is no {}. Run ./x peers", path.display());
    path
}

fn output(command: &mut Command) -> Value {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

/// The median of three processes.
pub fn cordis(work: &str) -> (&'static str, Figure) {
    let run = |_| {
        output(Command::new(installed("node/bin/node")).arg(installed("cordis.js")).arg(work))
            .as_f64()
            .unwrap()
    };
    ("Cordis", Figure::Seconds(median((0..3).map(run))))
}

/// Returns the figure for each piece of work.
pub fn extism() -> impl Fn(&str) -> (&'static str, Figure) {
    let figures = output(Command::new(installed("time-extism")).arg(plugin("extism-echo")));
    move |work| ("Extism", Figure::Seconds(figures[work].as_f64().unwrap()))
}

/// One turn of DeepSeek Harness in `world`, with the model at `url`.
pub fn harness(world: &World, url: &str) -> Command {
    let mut command = Command::new(installed("node/bin/node"));
    command.arg(installed("harness/node_modules/@deepseek-ai/dsh/lib/bin.js")).args([
        "--profile",
        "headless",
        "go",
    ]);
    command.current_dir(world.path(".")).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    command.env("HOME", world.path("../user")).env("DSH_HOME", world.path("../user/.dsh"));
    command.envs([("DSH_TELEMETRY_DISABLED", "1"), ("DEEPSEEK_API_KEY", "mock")]);
    command.envs([("DEEPSEEK_BASE_URL", url), ("DEEPSEEK_SEARCH_BASE_URL", url)]);
    command
}
