//! Restarts a provider and its dependent over and over, while other tasks keep calling it.

use std::{
    fs,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
    time::Instant,
};

use runtime::{Runtime, Val};

use crate::{
    plugins::embedded,
    report::{Figure, alone, memory},
    support::*,
};

const COUNTER: &str = "example:counter/counter";
const RELOADS: u32 = 10_000;
const CALLERS: usize = 4;

pub fn reloads() {
    embedded(soak);
}

async fn soak(runtime: Runtime) {
    let (runtime, counter, ticker) = (Arc::new(runtime), plugin("counter"), plugin("ticker"));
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
    let mut held = Vec::new();
    for n in 1..=RELOADS {
        runtime.mount(version(n)).await.unwrap();
        if n == RELOADS / 5 || n == RELOADS {
            let effects: usize = runtime.graph().iter().map(|node| node.effects.len()).sum();
            let resident = Figure::Bytes(memory(std::process::id(), "VmRSS"));
            held.push((resident, (fs::read_dir("/proc/self/fd").unwrap().count(), effects)));
        }
    }
    assert_eq!(held[0].1, held[1].1, "descriptors or effects were left behind");
    let each = began.elapsed() / RELOADS;
    stop.store(true, SeqCst);
    futures::future::try_join_all(callers).await.unwrap();

    // The ticker adds one each time that it starts.
    let expected = calls.load(SeqCst) + u64::from(RELOADS) + 1;
    let total = runtime.call(COUNTER, "add", vec![Val::U32(0)]).await.unwrap();
    assert_eq!(total, Some(Val::Result(Ok(Some(Box::new(Val::U64(expected)))))));
    Arc::into_inner(runtime).unwrap().shutdown().await;
    assert_eq!(heard.load(SeqCst), expected + 1);
    alone("A reload under load, mean of 10,000, with no call or event lost", Figure::from(each));
    alone("Memory after 2,000 of those, and after all", format!("{}, {}", held[0].0, held[1].0));
}
