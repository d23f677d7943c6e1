//! Figures, and the table that they are printed in.

use std::{
    fmt, fs,
    time::{Duration, Instant},
};

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Figure {
    Seconds(f64),
    Bytes(f64),
}

impl From<Duration> for Figure {
    fn from(time: Duration) -> Self {
        Self::Seconds(time.as_secs_f64())
    }
}

impl Figure {
    fn value(self) -> f64 {
        let (Self::Seconds(value) | Self::Bytes(value)) = self;
        value
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let units: &[(f64, &str)] = match self {
            Self::Seconds(_) => &[(1e-6, "µs"), (1e-3, "ms"), (1., "s")],
            Self::Bytes(_) => &[(1024., "KiB"), (1024. * 1024., "MiB")],
        };
        let (size, unit) =
            units.iter().rfind(|(size, _)| self.value() >= *size).unwrap_or(&units[0]);
        write!(f, "{} {unit}", rounded(self.value() / size))
    }
}

fn rounded(value: f64) -> String {
    format!("{value:.*}", if value < 1. { 2 } else { usize::from(value < 10.) })
}

pub fn head() {
    println!("| Work | Here | Peer | Peer ÷ here | Target | |\n|---|---|---|---|---|---|");
}

fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "**missed**" }
}

/// The target is the least that the ratio to each peer should be.
pub fn beside(work: &str, ours: impl Into<Figure>, peers: &[(&str, Figure)], target: f64) {
    let ours = ours.into();
    let ratios = peers.iter().map(|(_, theirs)| theirs.value() / ours.value());
    let is_met = ratios.clone().all(|ratio| ratio >= target);
    let named: Vec<String> =
        peers.iter().map(|(peer, figure)| format!("{peer} {figure}")).collect();
    let ratios: Vec<String> = ratios.map(rounded).collect();
    println!(
        "| {work} | {ours} | {} | {} | {} | {} |",
        named.join(", "),
        ratios.join(", "),
        rounded(target),
        verdict(is_met)
    );
}

pub fn under(work: &str, ours: impl Into<Figure>, limit: Figure) {
    let ours = ours.into();
    println!("| {work} | {ours} | | | under {limit} | {} |", verdict(ours < limit));
}

pub fn alone(work: &str, ours: impl fmt::Display) {
    println!("| {work} | {ours} | | | | |");
}

pub fn median<T: PartialOrd>(values: impl IntoIterator<Item = T>) -> T {
    let mut values: Vec<T> = values.into_iter().collect();
    values.sort_by(|a, b| a.partial_cmp(b).unwrap());
    values.swap_remove(values.len() / 2)
}

pub fn timed(work: impl FnOnce()) -> Duration {
    let began = Instant::now();
    work();
    began.elapsed()
}

/// A line of a process's status: `VmRSS` for the memory that it has, or `VmHWM` for its peak.
pub fn memory(process: u32, key: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with(key)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() * 1024.
}
