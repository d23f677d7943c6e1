//! Plugins that misbehave. Each ends as an error that names the limit, and the rest goes on.

use crate::support::*;

/// Tight enough that the tests are quick.
fn limited(id: &str, grants: Value, acts: Value) -> Value {
    let mut entry = probe(id, grants, acts);
    entry["limits"] = json!({ "cpu": "300ms", "time": "3s", "lifecycle": "3s", "memory": "64MiB" });
    entry
}

fn acting(acts: Value) -> (&'static str, Value) {
    ("p", json!({ "acts": acts }))
}

/// One turn in which `p` performs `acts`, and is then called again.
#[track_caller]
fn assert_contained(world: World, acts: Value, limit: &str) {
    let world = world.calling(&[acting(acts), acting(json!([{ "say": "again" }]))]);
    let mut chat = world.start(&["serve"]);
    chat.say("go").expect("assistant> done");
    let results = world.logged("tool/result", "content");
    assert_has(&results[0], limit);
    assert_eq!(world.logged("tool/result", "isError"), ["true", "false"], "{results:?}");
    if cfg!(target_os = "linux") {
        assert!(chat.peak_mib() < 400, "the host grew to {} MiB", chat.peak_mib());
    }
    chat.end().ok();
}

fn alone() -> World {
    World::new().insert(limited("p", json!({}), json!([])))
}

#[test]
fn an_endless_loop_in_a_call() {
    assert_contained(alone(), json!(["spin"]), "`p` used more than 300ms of CPU (limits.cpu)");
}

#[test]
fn a_call_that_never_returns() {
    assert_contained(alone(), json!(["hang"]), "`p` did not finish a call within 3s (limits.time)");
    assert_contained(alone(), json!([{ "sleep": 600_000 }]), "(limits.time)");
}

#[test]
fn a_trap_and_a_stack_overflow() {
    assert_contained(alone(), json!(["panic"]), "`p` trapped: panicked at");
    assert_contained(alone(), json!(["overflow"]), "`p` overflowed its stack");
}

#[test]
fn memory_growth_under_the_default_limit() {
    let world = World::new().insert(probe("p", json!({}), json!([])));
    assert_contained(world, json!(["grow"]), "`p` needs more than 256.0 MiB (limits.memory)");
}

#[test]
fn a_huge_result_or_description() {
    let world = || World::new().insert(probe("p", json!({}), json!([])));
    assert_contained(
        world(),
        json!([{ "bytes": 20 << 20 }]),
        "`p` passed more than 8.0 MiB at once (limits.message)",
    );
    assert_contained(world(), json!([{ "describe": [1, 60 << 20] }]), "(limits.message)");
    assert_contained(
        world(),
        json!([{ "describe": [1, 7 << 20] }]),
        "the 64 KiB of descriptions and schemas that a tool",
    );
    assert_contained(
        world(),
        json!([{ "describe": [100, 60_000] }]),
        "the 512 KiB of descriptions and schemas that a plugin",
    );
}

#[test]
fn floods() {
    let grants = json!({ "fs": [{ "path": "work" }], "mount": true });
    for (act, limit) in [
        (json!("floodLogs"), "`p` logged more than 1.0 MiB in a minute (limits.log)"),
        (json!("floodTimers"), "`p` has 1024 effects (limits.effects)"),
        (json!("floodTools"), "`p` has 1024 effects (limits.effects)"),
        (json!("floodHandles"), "(limits.handles)"),
        (json!("floodCalls"), "`p` has 64 calls in flight (limits.calls)"),
        (json!({ "floodFiles": "date.wasm" }), "(limits.open)"),
        (json!({ "floodChildren": "date.wasm" }), "(limits.children)"),
    ] {
        let world = World::new().insert(probe("p", grants.clone(), json!([])));
        world.write("date.wasm", std::fs::read(plugin("tool-date")).unwrap());
        assert_contained(world, json!([act]), limit);
    }
}

#[test]
fn errors_are_no_way_to_flood_the_log() {
    let world = World::new().insert(probe(
        "p",
        json!({}),
        json!([{ "every": [1, [{ "fail": "x".repeat(100_000) }]] }]),
    ));
    let shown = world.start(&["serve"]).expect("keeps failing").end().ok().stderr;
    assert_eq!(shown.matches("a timer failed").count(), 100);
    assert!(shown.len() < 1 << 20);
}

#[test]
fn a_flood_of_events_stops_the_sender_and_not_the_listener() {
    let listener = probe(
        "q",
        json!({ "listen": ["e"] }),
        json!([{ "on": ["e", []] }, { "defer": [{ "log": "unharmed" }] }]),
    );
    let world = || {
        World::new()
            .insert(limited("p", json!({ "dispatch": ["e"] }), json!([])))
            .insert(listener.clone())
    };
    assert_contained(world(), json!([{ "floodEvents": "e" }]), "(limits.");
    let ended = world().call("p", json!({ "acts": [{ "floodEvents": "e" }] }));
    assert_eq!(ended.plugin_logs(), ["[q] unharmed"]);
}

#[test]
fn a_listener_that_never_empties_its_queue_is_crashed() {
    let stuck = probe("q", json!({ "listen": ["e"] }), json!([{ "on": ["e", ["hang"]] }]));
    let world =
        World::new().insert(probe("p", json!({ "dispatch": ["e"] }), json!([]))).insert(stuck);
    let ended = world.call("p", json!({ "acts": vec![json!({ "emit": ["e", 0] }); 1100] })).ok();
    assert_has(&ended.stderr, "`q` is not keeping up with its queue of `e` events");
}

#[test]
fn runaway_recursion() {
    let grants = json!({ "guard": ["ping", "pong"], "dispatch": ["ping", "pong"] });
    let bounce = |id, hears, sends| {
        probe(id, grants.clone(), json!([{ "on": [hears, [{ "serial": [sends, 0] }]] }]))
    };
    let world =
        || World::new().insert(bounce("p", "ping", "pong")).insert(bounce("q", "pong", "ping"));
    assert_contained(world(), json!([{ "serial": ["pong", 0] }]), "calls are nested 128 deep");
}

#[test]
fn a_blocking_guest_that_is_re_entered() {
    let grants = json!({ "guard": ["ping"], "dispatch": ["ping"] });
    let world = World::new().insert(json!({ "name": plugin("blocking"), "grants": grants }));
    let results =
        world.calling(&[("blocking", json!({ "ping": true })), ("blocking", json!({}))]).results();
    assert_eq!(
        results,
        [
            "deadlock: `blocking` is blocked in a call and cannot be re-entered (blocking)",
            "answered"
        ]
    );
}

#[test]
fn waiting_for_another_plugin_or_for_the_user_is_not_held_against_a_plugin() {
    let slow = probe("q", json!({ "guard": ["e"] }), json!([{ "on": ["e", [{ "sleep": 1500 }]] }]));
    let hasty = |id| json!({ "id": id, "limits": { "time": "700ms" } });
    let world =
        World::new().insert(probe("p", json!({ "dispatch": ["e"] }), json!([]))).insert(slow);
    let world = world.patch(hasty("p")).patch(hasty("approval")).patch(hasty("cli"));
    let world = world
        .patch(json!({ "id": "approval", "config": { "tools": ["p"] } }))
        .calling(&[acting(json!([{ "serial": ["e", 0] }]))]);
    let mut live = world.start(&["run", "go"]);
    live.expect("Allow p");
    std::thread::sleep(std::time::Duration::from_millis(1500));
    live.say("y").end().ok();
    assert_eq!(world.logged("tool/result", "content"), ["[null]"]);
}

#[test]
fn others_keep_answering_while_plugins_spin() {
    let spinner = |id: String| {
        let mut entry =
            probe(&id, json!({}), json!([{ "every": [1, [{ "log": "spinning" }, "spin"]] }]));
        entry["limits"] = json!({ "cpu": "1h", "time": "1h", "lifecycle": "2s" });
        entry
    };
    let cores = std::thread::available_parallelism().unwrap().get();
    let world = (0..=cores).map(|n| spinner(format!("p{n}"))).fold(World::new(), World::insert);
    let mut chat = world.start(&["serve", "--yes"]);
    (0..=cores).for_each(|_| _ = chat.expect("spinning"));
    chat.say("go").expect("[result] hello from cordis").expect("has to say.");
    assert_lacks(&chat.end().ok().stderr, "crashed");
}

#[test]
fn an_endless_loop_or_wait_outside_a_call() {
    for (acts, said) in [
        (json!(["spin"]), "[p] failed to start: `p` used more than 300ms of CPU"),
        (
            json!(["hang"]),
            "[p] failed to start: `p` took more than 3s over its start (limits.lifecycle)",
        ),
        (json!([{ "defer": ["spin"] }]), "while it was stopping: `p` used more than 300ms of CPU"),
        (
            json!(vec![json!({ "defer": [{ "sleep": 900 }] }); 500]),
            "over the cleanup `probe` (limits.lifecycle)",
        ),
        (
            json!([{ "defer": ["hang"] }]),
            "`p` took more than 2s over the cleanup `probe` (limits.lifecycle)",
        ),
    ] {
        let ended =
            World::new().insert(limited("p", json!({}), acts)).run(&["run", "--yes", "go"]).ok();
        assert_has(&ended.stderr, said);
    }
    let world = alone().calling(&[acting(json!([{ "sleep": 1 }, "spinLater"]))]);
    world
        .start(&["serve"])
        .say("go")
        .expect("`p` used more than 300ms of CPU")
        .expect("assistant> done")
        .end()
        .ok();
}

#[test]
fn an_endless_loop_or_too_much_memory_at_instantiation() {
    for (module, said) in [
        ("(func $f (loop br 0)) (start $f)", "(limits.cpu)"),
        ("(memory 600) (memory 600)", "needs more than 64.0 MiB (limits.memory)"),
        ("(memory 600) (table 4000000 funcref)", "(limits.memory)"),
    ] {
        let world = World::new().insert(
            json!({ "name": "work/m.wasm", "limits": { "cpu": "300ms", "memory": "64MiB" } }),
        );
        world.write(
            "m.wasm",
            wat::parse_str(format!(
                "(component (core module $m {module}) (core instance (instantiate $m)))"
            ))
            .unwrap(),
        );
        assert_has(&world.run(&["run", "--yes", "go"]).ok().stderr, said);
    }
}

#[test]
fn an_endless_loop_in_the_manifest() {
    let world = World::new();
    let text = r#"(component
        (core module $m (memory (export "memory") 1) (func (export "spin") (result i32) (loop br 0) unreachable))
        (core instance $i (instantiate $m))
        (func $f (result string) (canon lift (core func $i "spin") (memory (core memory $i "memory"))))
        (instance $plugin (export "manifest" (func $f)) (export "apply" (func $f)) (export "handle" (func $f)))
        (export "cordis:kernel/plugin@0.1.0" (instance $plugin)))"#;
    world.write("m.wasm", wat::parse_str(text).unwrap());
    world.run(&["inspect", "m.wasm"]).fails_with(&["its `manifest` failed", "(limits."]);
}

#[test]
fn a_plugin_that_keeps_crashing_by_itself_stays_down_until_it_changes() {
    let mut world = World::new()
        .insert(probe("p", json!({}), json!([{ "every": [20, ["panic"]] }])))
        .calling(&[acting(json!([]))]);
    let mut chat = world.start(&["serve"]);
    chat.expect("keeps crashing and stays down").say("go").expect("assistant> done");
    world.add_row(json!({ "id": "p", "config": { "acts": [] } }));
    chat.expect("reloaded p").say("again").end().ok();
    let results = world.logged("tool/result", "content");
    assert_eq!(results, ["the tool `p` is unavailable: `p` is not running", "[]"]);
}
