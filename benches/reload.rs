//! Through the library, with real components: 10,000 reloads under load, and long chains.

#![allow(clippy::unwrap_used, clippy::print_stdout, reason = "a benchmark reports, or stops")]

#[path = "../runtime/build/guests.rs"]
mod guests;

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
    time::Instant,
};

use runtime::{Runtime, Val, capabilities::Home, kernel::State};
use serde_json::{Value, json};

const COUNTER: &str = "example:counter/counter";
const RELOADS: u32 = 10_000;
const CALLERS: usize = 4;

#[tokio::main]
async fn main() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let built = guests::build(
        &source,
        &["tests/plugins", "examples/plugins"],
        env!("GUEST_TARGET_DIR").as_ref(),
    )
    .unwrap();
    let plugin = |name: &str| built.iter().find(|(built, _)| built == name).unwrap().1.clone();
    let root = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    soak(root.path(), plugin("counter"), plugin("ticker")).await;
    // The first length only fills the compile cache.
    for length in [2, 500, 5000] {
        chain(root.path(), length, plugin("greeter"), plugin("greeter-wrapper")).await;
    }
}

async fn start(root: &Path, config: Option<&Path>) -> Runtime {
    Runtime::start_in(root.into(), Home::at(root.join("home")), config).await.unwrap()
}

/// Restarts a provider and its dependent over and over, while other tasks keep calling it.
async fn soak(root: &Path, counter: PathBuf, ticker: PathBuf) {
    let runtime = Arc::new(start(root, None).await);
    let (calls, heard, stop) = (
        Arc::new(AtomicU64::new(0)),
        Arc::new(AtomicU64::new(0)),
        Arc::new(AtomicBool::new(false)),
    );
    let tally = heard.clone();
    runtime
        .listen("tally", "counter/changed", move |_| _ = tally.fetch_add(1, SeqCst))
        .await
        .unwrap();
    let version = |n: u32| json!({ "id": "counter", "name": counter, "grants": { "dispatch": ["counter/changed"] }, "limits": { "effects": 100 + n % 2 } });
    runtime.mount(version(0)).await.unwrap();
    let (config, grants) = (json!({ "everyMs": 3_600_000 }), json!({ "use": [COUNTER] }));
    runtime
        .mount(json!({ "id": "ticker", "name": ticker, "config": config, "grants": grants }))
        .await
        .unwrap();

    let caller = |_| {
        let (runtime, calls, stop) = (runtime.clone(), calls.clone(), stop.clone());
        tokio::spawn(async move {
            while !stop.load(SeqCst) {
                let total = runtime.call(COUNTER, "add", vec![Val::U32(1)]).await;
                assert!(
                    matches!(total, Ok(Some(Val::Result(Ok(_))))),
                    "a call was lost: {total:?}"
                );
                calls.fetch_add(1, SeqCst);
            }
        })
    };
    let (callers, began): (Vec<_>, _) = ((0..CALLERS).map(caller).collect(), Instant::now());
    println!("reloads     calls  memory KiB  descriptors  tasks  effects");
    for n in 1..=RELOADS {
        runtime.mount(version(n)).await.unwrap();
        if n % (RELOADS / 5) == 0 {
            let (descriptors, tasks) = (
                fs::read_dir("/proc/self/fd").unwrap().count(),
                tokio::runtime::Handle::current().metrics().num_alive_tasks(),
            );
            let effects: usize = runtime.graph().iter().map(|node| node.effects.len()).sum();
            println!(
                "{n:>7} {:>9} {:>11} {descriptors:>12} {tasks:>6} {effects:>8}",
                calls.load(SeqCst),
                resident_kib()
            );
        }
    }
    let each = began.elapsed() / RELOADS;
    stop.store(true, SeqCst);
    futures::future::try_join_all(callers).await.unwrap();

    // The ticker adds one each time that it starts.
    let expected = calls.load(SeqCst) + u64::from(RELOADS) + 1;
    let total = runtime.call(COUNTER, "add", vec![Val::U32(0)]).await.unwrap();
    assert_eq!(total, Some(Val::Result(Ok(Some(Box::new(Val::U64(expected)))))));
    Arc::into_inner(runtime).unwrap().shutdown().await;
    assert_eq!(heard.load(SeqCst), expected + 1);
    println!("no call or event was lost; a reload under load took {each:.1?}\n");
}

/// A provider under `length - 1` wrappers, each of which depends on the next.
async fn chain(root: &Path, length: usize, provider: PathBuf, wrapper: PathBuf) {
    let wrapper = |n| json!({ "id": format!("w{n}"), "name": wrapper, "grants": { "provide": ["test:greeter/greeter"] } });
    let entries: Value = (1..length).map(wrapper).chain([json!({ "name": provider })]).collect();
    fs::write(root.join("chain.yml"), format!("{entries:#}")).unwrap();
    let began = Instant::now();
    let runtime = start(root, Some("chain.yml".as_ref())).await;
    let up = began.elapsed();
    assert_eq!(
        runtime.graph().iter().filter(|node| node.status.state == State::Active).count(),
        length
    );
    let began = Instant::now();
    runtime.shutdown().await;
    if length > 2 {
        println!("a chain of {length:>4}: up in {up:.0?}, down in {:.0?}", began.elapsed());
    }
}

fn resident_kib() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    line.trim_end_matches("kB").trim().parse().unwrap()
}
