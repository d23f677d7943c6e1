//! The `Runtime` API, and the kernel's laws through real components.

use std::sync::{Arc, Mutex};

use fastrand::Rng;
use runtime::{
    Runtime, Service, Val,
    capabilities::Home,
    kernel::{Node, State},
};

use crate::support::*;

const COUNTER: &str = "example:counter/counter";
const GREETER: &str = "test:greeter/greeter";

async fn start(world: &World, config: Option<&str>) -> Runtime {
    Runtime::start_in(world.path("."), Home::at(world.path("../home")), config.map(AsRef::as_ref))
        .await
        .unwrap()
}

fn counter(limits: Value, config: Value) -> Value {
    json!({ "id": "counter", "name": plugin("counter"), "grants": { "dispatch": ["counter/*"] }, "limits": limits, "config": config })
}

fn ok(value: Val) -> Option<Val> {
    Some(Val::Result(Ok(Some(Box::new(value)))))
}

/// Collects the payloads of `event`.
async fn collect(runtime: &Runtime, event: &str) -> Arc<Mutex<Vec<Value>>> {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let sink = heard.clone();
    runtime
        .listen(&event.replace('/', "-"), event, move |payload| sink.lock().unwrap().push(payload))
        .await
        .unwrap();
    heard
}

fn states(changes: &Mutex<Vec<Value>>, id: &str) -> String {
    let changes = changes.lock().unwrap();
    changes
        .iter()
        .filter(|change| change["id"] == id)
        .map(|change| change["state"].as_str().unwrap())
        .collect::<Vec<_>>()
        .join(" ")
}

#[tokio::test]
async fn mount_call_listen_and_unmount() {
    let runtime = start(&World::new(), None).await;
    let (totals, changes) =
        (collect(&runtime, "counter/changed").await, collect(&runtime, "internal/status").await);
    runtime.mount(json!({ "id": "ticker", "name": plugin("ticker"), "config": { "everyMs": 600_000 }, "grants": { "use": [COUNTER] } })).await.unwrap();
    runtime.mount(counter(json!({}), json!({}))).await.unwrap();
    assert_eq!(runtime.call(COUNTER, "add", vec![Val::U32(5)]).await, Ok(ok(Val::U64(6))));
    for (function, arguments, why) in [
        ("add", vec![Val::Bool(true)], "`amount` cannot be"),
        ("add", vec![], "takes 1"),
        ("sub", vec![], "It has add"),
    ] {
        assert_has(&runtime.call(COUNTER, function, arguments).await.unwrap_err().to_string(), why);
    }
    assert!(runtime.mount(json!({ "id": "bad", "name": "absent.wasm" })).await.is_err());
    assert!(runtime.unmount("bad").await.is_err());
    runtime.unmount("counter").await.unwrap();
    assert_has(
        &runtime.call(COUNTER, "add", vec![Val::U32(1)]).await.unwrap_err().to_string(),
        "no entry provides",
    );
    runtime.events().emit("counter/changed", "0".into()).await.unwrap();
    runtime.unmount("ticker").await.unwrap();
    runtime.shutdown().await;
    assert_eq!(*totals.lock().unwrap(), [json!({ "total": 1 }), json!({ "total": 6 }), json!(0)]);
    assert_eq!(states(&changes, "ticker"), "pending loading active unloading pending disposed");
    assert_eq!(states(&changes, "counter"), "loading active unloading disposed");
}

#[tokio::test]
async fn a_plugin_takes_a_config_change_in_place_and_reload_reads_the_file_again() {
    let world = World::new();
    world.write("c.yml", json!([counter(json!({}), json!({ "limit": 1 }))]).to_string());
    let runtime = start(&world, Some("c.yml")).await;
    let changes = collect(&runtime, "internal/status").await;
    let add = async || runtime.call(COUNTER, "add", vec![Val::U32(2)]).await.unwrap();
    assert!(matches!(add().await, Some(Val::Result(Err(_)))));
    world.edit("c.yml", r#""limit":1"#, r#""limit":9"#);
    runtime.reload().await.unwrap();
    assert_eq!(add().await, ok(Val::U64(2)));
    assert_eq!(states(&changes, "counter"), "");
}

#[tokio::test]
async fn a_native_service_is_provided_and_closed_like_any_other() {
    let runtime = start(&World::new(), None).await;
    let calls = Arc::new(Mutex::new(Vec::new()));
    let seen = calls.clone();
    let add = move |arguments| {
        seen.lock().unwrap().push(arguments);
        async { Ok(ok(Val::U64(7))) }
    };
    runtime
        .provide("native", Service::new("example:counter/counter@1.2.0").function("add", add))
        .await
        .unwrap();
    let mut ticker =
        json!({ "id": "ticker", "name": plugin("ticker"), "config": { "everyMs": 600_000 } });
    assert_has(
        &format!("{:#}", runtime.mount(ticker.clone()).await.unwrap_err()),
        "use: [example:counter/counter]",
    );
    ticker["grants"] = json!({ "use": [COUNTER] });
    runtime.mount(ticker).await.unwrap();
    assert_eq!(runtime.call(COUNTER, "add", vec![Val::U32(3)]).await, Ok(ok(Val::U64(7))));
    assert_eq!(*calls.lock().unwrap(), [[Val::U32(1)], [Val::U32(3)]]);
}

#[tokio::test(flavor = "multi_thread")]
async fn reloads_under_load_lose_no_call_and_no_dispatch() {
    let runtime = start(&World::new(), None).await;
    let version = |n: u64| counter(json!({ "effects": 100 + n }), json!({}));
    let guard = |n: u64| {
        probe(
            "guard",
            json!({ "guard": ["e"] }),
            json!([{ "say": n }, { "on": ["e", [{ "say": "vetted" }]] }]),
        )
    };
    for entry in [json!({ "id": "tools", "name": "builtin:tools" }), version(0), guard(0)] {
        runtime.mount(entry).await.unwrap();
    }
    let (done, calls) = (std::cell::Cell::new(false), std::cell::Cell::new(0));
    let load = async {
        while !done.get() {
            calls.set(calls.get() + 1);
            assert_eq!(
                runtime.call(COUNTER, "add", vec![Val::U32(1)]).await,
                Ok(ok(Val::U64(calls.get())))
            );
            assert_eq!(
                runtime.events().serial("e", "0".into()).await.unwrap().as_deref(),
                Some(r#""vetted""#)
            );
        }
    };
    let reloads = async {
        for n in 1..=15 {
            runtime.mount(version(n)).await.unwrap();
            runtime.mount(guard(n)).await.unwrap();
        }
        done.set(true);
    };
    tokio::join!(load, reloads);
    assert!(calls.get() > 1);
}

#[tokio::test]
async fn a_callback_and_a_scope_are_dead_once_their_owner_has_unloaded() {
    let runtime = start(&World::new(), None).await;
    let user = json!({ "id": "a", "name": plugin("greeter-user") });
    for entry in [
        json!({ "id": "tools", "name": "builtin:tools" }),
        json!({ "id": "g", "name": plugin("greeter") }),
        user,
    ] {
        runtime.mount(entry).await.unwrap();
    }
    let revisit = async || {
        runtime.call(GREETER, "revisit", Vec::new()).await.unwrap().unwrap().to_wave().unwrap()
    };
    assert_eq!(revisit().await, r#"["alive", "deferred"]"#);
    runtime.unmount("a").await.unwrap();
    assert_eq!(
        revisit().await,
        r#"["`a` was unloaded", "`a` is unloading and can add no effect"]"#
    );
}

fn random_entry(rng: &mut Rng) -> Value {
    let (id, name, grants, config) = match rng.u8(..8) {
        0 => ("tools", "builtin:tools".into(), json!(null), json!({})),
        1 | 2 => ("g", plugin("greeter"), json!(null), json!({})),
        3 => ("w", plugin("greeter-wrapper"), json!({ "provide": [GREETER] }), json!({})),
        4 => (
            "p",
            plugin("probe"),
            json!({ "listen": ["e"] }),
            json!({ "acts": [{ "on": ["e", []] }, { "every": [1, []] }] }),
        ),
        5 => (
            "fails",
            plugin("probe"),
            json!({ "listen": ["e"] }),
            json!({ "acts": [{ "on": ["e", []] }, { "fail": "no" }] }),
        ),
        n => (
            if n == 6 { "a" } else { "b" },
            plugin("greeter-user"),
            json!({ "use": [GREETER] }),
            json!({}),
        ),
    };
    json!({ "id": id, "name": name, "grants": grants, "config": config, "limits": { "effects": rng.u8(100..103) } })
}

#[tokio::test(flavor = "multi_thread")]
async fn the_laws_hold_through_real_components() {
    for seed in 0..5 {
        let (world, mut rng) = (World::new(), Rng::with_seed(seed));
        let (runtime, mut entries) = (start(&world, None).await, Vec::<Value>::new());
        let changes = collect(&runtime, "internal/status").await;
        let tools = json!({ "id": "tools", "name": "builtin:tools" });
        for entry in [tools]
            .into_iter()
            .chain((0..25).map(|_| random_entry(&mut rng.fork())))
            .collect::<Vec<_>>()
        {
            let at = entries.iter().position(|other| other["id"] == entry["id"]);
            match at {
                Some(at) if entry["id"] != "tools" && rng.u8(..4) == 0 => {
                    runtime.unmount(entries.remove(at)["id"].as_str().unwrap()).await.unwrap();
                }
                _ if runtime.mount(entry.clone()).await.is_err() => {
                    assert_eq!(entry["id"], "fails")
                }
                Some(at) => entries[at] = entry,
                None => entries.push(entry),
            }
            // Traps the provider, if there is one. Its consumers go and come back with it.
            if rng.u8(..12) == 0 {
                let greeted =
                    runtime.call(GREETER, "greet", vec![Val::String("trap".into())]).await;
                assert!(!matches!(greeted, Ok(Some(Val::Result(Ok(_))))));
                runtime.reload().await.unwrap();
            }
        }
        world.write("last.yml", json!(entries).to_string());
        let fresh = start(&world, Some("last.yml")).await;
        // What a plugin has been through is no part of its state.
        let forget = |node| Node { memory: 0, last_error: None, ..node };
        let view = |runtime: &Runtime| {
            json!(runtime.graph().into_iter().take(entries.len()).map(forget).collect::<Vec<_>>())
        };
        assert_eq!(view(&runtime), view(&fresh), "laws 1 and 2, seed {seed}");
        assert!(
            runtime
                .graph()
                .iter()
                .all(|node| matches!(node.status.state, State::Active | State::Pending)),
            "law 4, seed {seed}"
        );
        runtime.shutdown().await;

        let mut living = std::collections::BTreeSet::new();
        for change in changes.lock().unwrap().iter() {
            let id = change["id"].as_str().unwrap();
            match change["state"].as_str().unwrap() {
                "active" => _ = living.insert(id),
                "unloading" => {}
                _ => _ = living.remove(id),
            }
            let consumed = ["a", "b", "w"].iter().any(|consumer| living.contains(consumer));
            assert!(!consumed || living.contains("g"), "law 3, seed {seed}: {change}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_loaded_plugin_is_spawned_many_times_and_each_instance_is_new() {
    let world = World::new();
    let runtime =
        runtime::Runtime::start_in(world.path("."), Home::at(world.path("../home")), None)
            .await
            .unwrap();
    let grants = json!({ "dispatch": ["counter/changed"] });
    let counter =
        runtime.load(json!({ "name": plugin("counter"), "grants": grants })).await.unwrap();
    let ticker = json!({ "name": plugin("ticker"), "config": { "everyMs": 3_600_000 }, "grants": { "use": ["example:counter/counter"] } });
    let ticker = runtime.load(ticker).await.unwrap();
    let states = || {
        runtime
            .graph()
            .iter()
            .map(|node| format!("{} {}", node.status.id, node.status.state))
            .collect::<Vec<_>>()
    };
    let waiting = runtime.spawn(&ticker).await.unwrap();
    assert_eq!(states(), ["ticker/0 pending"]);
    // Often enough for both to move to the pool, where memory is used again.
    for round in 0..80 {
        let provider = runtime.spawn(&counter).await.unwrap();
        runtime.settled().await;
        let passing = runtime.spawn(&ticker).await.unwrap();
        assert_eq!((provider.id(), states().len()), (&*format!("counter/{round}"), 3));
        // Each ticker adds one when it starts.
        let total =
            runtime.call("example:counter/counter", "add", vec![Val::U32(0)]).await.unwrap();
        assert_eq!(total, Some(Val::Result(Ok(Some(Val::U64(2).into())))));
        passing.dispose().await;
        provider.dispose().await;
    }
    let _provider = runtime.spawn(&counter).await.unwrap();
    assert_has(&runtime.spawn(&counter).await.err().unwrap().to_string(), "both provide");
    waiting.dispose().await;
    runtime.reload().await.unwrap();
    assert_eq!(states(), ["counter/80 active"]);
    runtime.shutdown().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pooled_plugin_is_held_to_its_limits() {
    let world = World::new();
    let runtime = world.embed().await;
    for (act, limit) in [("spin", "limits.cpu"), ("grow", "limits.memory")] {
        let mut entry = probe("p", json!({}), json!([act]));
        entry["limits"] = json!({ "cpu": "20ms", "memory": "2MiB" });
        let plugin = runtime.load(entry).await.unwrap();
        for _ in 0..40 {
            assert_has(&runtime.spawn(&plugin).await.err().unwrap().to_string(), limit);
        }
    }
    runtime.shutdown().await;
}
