//! The library with real components, beside Cordis and Extism.

use std::time::{Duration, Instant};

use futures::{FutureExt, future::try_join_all};
use runtime::{Runtime, capabilities::Home, kernel::State};

use crate::{
    peers::{cordis, extism},
    report::{Figure, alone, beside, median, memory, under},
    support::*,
};

/// Runs `work` as a task on tokio's default scheduler, with a runtime that has nothing mounted.
pub fn embedded<T: Send + 'static, W>(work: impl FnOnce(Runtime) -> W + Send + 'static) -> T
where
    W: Future<Output = T> + Send,
{
    let (world, tokio) = (World::new(), tokio::runtime::Runtime::new().unwrap());
    let started =
        tokio.block_on(Runtime::start_in(world.path("."), Home::at(world.path("../home")), None));
    tokio.block_on(tokio.spawn(async { work(started.unwrap()).await })).unwrap()
}

fn entry(id: &str, name: &str) -> Value {
    json!({ "id": id, "name": plugin(name) })
}

fn group(id: &str, entry: &Value, count: usize) -> Value {
    let numbered = |n| json!({ "id": format!("{id}{n}"), "name": entry["name"], "grants": entry["grants"], "config": entry["config"] });
    json!({ "id": id, "name": "cordis:group", "config": (0..count).map(numbered).collect::<Value>() })
}

/// Checks how many plugins are up, and how many effects they have between them.
#[track_caller]
fn check(runtime: &Runtime, active: usize, effects: usize) {
    let graph = runtime.graph();
    let up = graph.iter().filter(|node| node.status.state == State::Active).count();
    assert_eq!((up, graph.iter().map(|node| node.effects.len()).sum()), (active, effects));
}

pub fn cycle() {
    let ours = embedded(async |runtime| {
        let plugin = runtime.load(entry("plain", "bench-plain")).await.unwrap();
        let spawned = runtime.spawn(&plugin).await.unwrap();
        check(&runtime, 1, 1);
        spawned.dispose().await;
        let mut times = Vec::new();
        for _ in 0..7 {
            let began = Instant::now();
            for _ in 0..500 {
                runtime.spawn(&plugin).await.unwrap().dispose().await;
            }
            times.push(began.elapsed() / 500);
        }
        assert!(runtime.graph().is_empty());
        median(times)
    });
    beside("Mount and dispose one plugin", ours, &[cordis("cycle"), extism()("instance")], 3.);
}

pub fn replace() {
    let ours = embedded(async |runtime| {
        let (provider, consumer) =
            (entry("provider", "bench-provider"), entry("consumer", "bench-consumer"));
        let (provider, consumer) =
            (runtime.load(provider).await.unwrap(), runtime.load(consumer).await.unwrap());
        let mut current = runtime.spawn(&provider).await.unwrap();
        try_join_all((0..1000).map(|_| runtime.spawn(&consumer))).await.unwrap();
        let mut times = Vec::new();
        for _ in 0..7 {
            let began = Instant::now();
            current.dispose().await;
            current = runtime.spawn(&provider).await.unwrap();
            runtime.settled().await;
            times.push(began.elapsed());
            check(&runtime, 1001, 1000);
        }
        median(times)
    });
    beside("Replace a provider with 1,000 dependents", ours, &[cordis("replace")], 2.);
}

pub fn chain() {
    let wrapper = json!({ "name": plugin("greeter-wrapper"), "grants": { "provide": ["test:greeter/greeter"] } });
    let ours = embedded(async move |runtime| {
        runtime.mount(group("link", &wrapper, 999)).await.unwrap();
        let first = runtime.load(json!({ "name": plugin("greeter") })).await.unwrap();
        check(&runtime, 0, 0);
        let began = Instant::now();
        let spawned = runtime.spawn(&first).await.unwrap();
        runtime.settled().await;
        let up = began.elapsed();
        check(&runtime, 1000, 1);
        let began = Instant::now();
        spawned.dispose().await;
        let down = began.elapsed();
        check(&runtime, 0, 0);
        up + down
    });
    beside("A chain of 1,000, up and down", ours, &[cordis("chain")], 10.);
}

pub fn many() {
    let (time, bytes) = embedded(async |runtime| {
        runtime.mount(entry("provider", "bench-provider")).await.unwrap();
        let consumer = runtime.load(entry("consumer", "bench-consumer")).await.unwrap();
        let (before, began) = (memory(std::process::id(), "VmRSS"), Instant::now());
        for _ in 0..100 {
            try_join_all((0..100).map(|_| runtime.spawn(&consumer))).await.unwrap();
        }
        let figures = (began.elapsed(), memory(std::process::id(), "VmRSS") - before);
        check(&runtime, 10_001, 10_000);
        figures
    });
    beside("Mount 10,000 plugins", time, &[cordis("many")], 1.);
    under("Memory for each of them", Figure::Bytes(bytes / 10_000.), Figure::Bytes(64_000.));
}

/// The time that the driver takes for each of `times` pieces of `work`.
async fn drive(runtime: &Runtime, work: &str, size: usize, times: u32) -> Duration {
    let order = json!([work, size, times]).to_string();
    let mut took = Vec::new();
    for _ in 0..7 {
        let began = Instant::now();
        let done = runtime.events().serial("bench/run", order.as_str().into()).await.unwrap();
        took.push(began.elapsed() / times);
        assert_eq!(done.as_deref(), Some(&*times.to_string()));
    }
    median(took)
}

/// Gives every driver the same sum to work out.
async fn compute(runtime: &Runtime) -> Duration {
    let began = Instant::now();
    runtime
        .events()
        .parallel("bench/run", json!(["compute", 500_000_000, 1]).to_string().into())
        .await
        .unwrap();
    began.elapsed()
}

pub fn calls() {
    let [small, waiting, text, bytes, waterfall, one, two] = embedded(async |runtime| {
        let (mut driver, mut hop) =
            (entry("driver", "bench-consumer"), entry("hop", "bench-plain"));
        (driver["config"], hop["config"]) = (json!({ "driver": true }), json!({ "hop": true }));
        driver["grants"] =
            json!({ "guard": ["bench/run"], "listen": ["bench/run"], "dispatch": ["bench/flow"] });
        hop["grants"] = json!({ "guard": ["bench/flow"] });
        for entry in [entry("provider", "bench-provider"), driver.clone(), group("hop", &hop, 10)] {
            runtime.mount(entry).await.unwrap();
        }
        [
            drive(&runtime, "func", 16, 20_000).await,
            drive(&runtime, "async", 16, 20_000).await,
            drive(&runtime, "func", 1 << 20, 50).await,
            drive(&runtime, "bytes", 1 << 20, 50).await,
            drive(&runtime, "waterfall", 10, 1000).await,
            compute(&runtime).await,
            runtime
                .mount(group("second", &driver, 1))
                .then(|mounted| (mounted.unwrap(), compute(&runtime)).1)
                .await,
        ]
    });
    let extism = extism();
    beside("A small call between plugins, `func`", small, &[cordis("call"), extism("small")], 2.);
    beside("The same, `async func`", waiting, &[("Cordis in a worker", cordis("worker").1)], 10.);
    beside("1 MiB echoed between plugins, as `string`", text, &[extism("large")], 2.);
    beside("The same, as `list<u8>`", bytes, &[extism("large")], 2.);
    beside("`waterfall` through 10 plugins", waterfall, &[cordis("waterfall")], 1. / 3.);
    alone(
        "One plugin that computes, and two at once",
        format!("{}, {}", Figure::from(one), Figure::from(two)),
    );
}
