//! The acts that a limit has to stop.

use std::{hint::black_box, mem};

use cordis_sdk::{
    Result, Value, clock,
    fs::{self, Mode},
    harness::{Tool, tool_registry},
    json, log, mount, scope, spawn,
};
use futures::{TryStreamExt, future::pending, stream::FuturesUnordered};
use serde::Deserialize;

use crate::{later, tool};

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Act {
    Spin,
    /// Returns, and then spins.
    SpinLater,
    Hang,
    Panic,
    Overflow,
    Grow,
    /// Comes to a string of this many bytes.
    Bytes(usize),
    /// Registers this many tools, with descriptions of this many bytes.
    Describe(usize, usize),
    FloodLogs,
    FloodTimers,
    FloodTools,
    FloodHandles,
    FloodCalls,
    FloodEvents(String),
    FloodFiles(String),
    FloodChildren(String),
}

fn spin() -> ! {
    loop {
        black_box(());
    }
}

fn descend(depth: u64) -> u64 {
    if black_box(depth) == u64::MAX {
        0
    } else {
        black_box(descend as fn(u64) -> u64)(depth + 1) ^ depth
    }
}

impl Act {
    pub async fn perform(self) -> Result<Value> {
        for round in 0_u64.. {
            match &self {
                Self::Spin => spin(),
                Self::SpinLater => {
                    spawn(async { spin() });
                    break;
                }
                Self::Hang => pending().await,
                Self::Panic => assert_ne!(round, 0, "on purpose"),
                Self::Overflow => return Ok(descend(0).into()),
                Self::Grow => mem::forget(black_box(Vec::<u8>::with_capacity(1 << 20))),
                Self::Bytes(count) => return Ok("x".repeat(*count).into()),
                Self::Describe(count, _) if round == *count as u64 => break,
                Self::Describe(_, bytes) => {
                    let wordy =
                        Tool { description: "x".repeat(*bytes), ..tool(format!("wordy{round}")) };
                    tool_registry::register(&scope(), wordy, later(Vec::new())).await?;
                }
                Self::FloodLogs => log!(Debug, "flood"),
                Self::FloodTimers => drop(clock::set_interval(60_000, later(Vec::new()))?),
                Self::FloodTools => drop(
                    tool_registry::register(&scope(), tool(format!("t{round}")), later(Vec::new()))
                        .await?,
                ),
                Self::FloodHandles => mem::forget(scope()),
                Self::FloodCalls => {
                    let sleeps: FuturesUnordered<_> =
                        (0..1000).map(|_| clock::sleep(60_000)).collect();
                    sleeps.try_collect::<()>().await?;
                }
                Self::FloodEvents(event) => {
                    cordis_sdk::kernel::events::emit(event.clone(), "null".into()).await?
                }
                Self::FloodChildren(name) => {
                    drop(mount(json!({ "id": round, "name": name }).to_string()).await?)
                }
                Self::FloodFiles(path) => mem::forget(fs::open(path.clone(), Mode::Read).await?),
            }
        }
        Ok(Value::Null)
    }
}
