//! A service that the host has never seen: `tests/wit/greeter.wit`.

use crate::support::*;

fn entry(id: &str, name: &str) -> Value {
    json!({ "id": id, "name": plugin(name) })
}

fn greeting() -> World {
    World::new().insert(entry("a", "greeter-user")).insert(entry("g", "greeter"))
}

#[test]
fn every_value_type_crosses_and_a_call_carries_its_chain() {
    let world = greeting();
    assert_eq!(world.call("a_echo", json!({ "text": "ünï\0code" })).ok().stdout, "true\n");
    assert_eq!(
        world.call("a", json!({ "text": "you" })).ok().stdout,
        "hello you from cli>tools>a>g with [a]\n"
    );
}

#[test]
fn a_consumer_stops_before_its_provider_and_starts_when_it_returns() {
    let mut world = greeting();
    let mut live = world.start(&["serve"]);
    live.expect("[g] greeter is up").expect("[a] consumer is up");
    world.add_row(json!({ "id": "g", "disabled": true }));
    // The consumer's cleanup could still call the provider, and what it had registered there is gone.
    live.expect("[a] hello and goodbye from a>g with [a]")
        .expect("[g] greeter is down, with 0 guests");
    live.expect("[a] is pending: no entry provides `test:greeter/greeter`");
    world.drop_row();
    live.expect("[g] greeter is up").expect("[a] consumer is up").end().ok();
}

#[test]
fn what_a_plugin_registered_with_another_ends_with_it() {
    let mut world =
        greeting().insert(entry("b", "greeter-user")).calling(&[("a", json!({ "text": "x" }))]);
    let mut live = world.start(&["serve"]);
    live.say("one").expect("done");
    world.add_row(json!({ "id": "b", "disabled": true }));
    live.expect("removed b").say("two").end().ok();
    let results = world.logged("tool/result", "content");
    assert!(results[0].ends_with("[a,b]") || results[0].ends_with("[b,a]"), "{results:?}");
    assert!(results[1].ends_with("with [a]"), "{results:?}");
    assert_lacks(&world.logged("request/header", "tools")[1], "b_echo");
}

#[test]
fn wrappers_stack_in_file_order_and_pass_resources_on() {
    let wrapper = |id| json!({ "id": id, "name": plugin("greeter-wrapper"), "grants": { "provide": ["test:greeter/greeter"] } });
    let world = greeting().insert(wrapper("outer")).insert(wrapper("inner"));
    let world = world.patch(json!({ "id": "a", "grants": { "use": ["test:greeter/greeter"] } }));
    let greeted = world.call("a", json!({ "text": "you" })).ok().stdout;
    assert_eq!(greeted, "outer(inner(hello you from cli>tools>a>outer>inner>g with [a]))\n");
    assert_eq!(world.call("a_echo", json!({ "text": "" })).ok().stdout, "true\n");
}

#[test]
fn a_provider_that_traps_fails_the_call_and_comes_back_with_its_consumers() {
    let (trap, fine) = (json!({ "text": "trap" }), json!({ "text": "you" }));
    let results = greeting()
        .calling(&[("a", trap.clone()), ("a", fine.clone()), ("a_echo", trap), ("a_echo", fine)])
        .results();
    assert_has(&results[0], "`g` trapped");
    assert!(results[1].ends_with("with [a]"), "{results:?}");
    assert_has(&results[2], "`g` trapped");
    assert_eq!(results[3], "true");
}

#[test]
fn effects_are_undone_newest_first_even_if_one_fails() {
    let defer = |act| json!({ "defer": [act] });
    let acts = json!([
        defer(json!({ "log": "first" })),
        defer(json!({ "fail": "no" })),
        defer(json!({ "log": "last" }))
    ]);
    let ended = World::new().insert(probe("p", json!({}), acts)).run(&["tool", "list"]).ok();
    assert_eq!(ended.plugin_logs(), ["[p] last", "[p] first"]);
    assert_has(&ended.stderr, "[p] the cleanup `probe` failed: no");
}

#[test]
fn a_failed_start_is_undone() {
    let world = World::new().insert(probe(
        "p",
        json!({}),
        json!([{ "defer": [{ "log": "undone" }] }, { "fail": "no" }]),
    ));
    world.call("p", json!({ "acts": [] })).fails_with(&[
        "[p] failed to start: no",
        "[p] undone",
        "`p` is not running",
    ]);
}

#[test]
fn a_mismatch_of_types_names_both_entries_and_the_function() {
    let world = greeting();
    let old = r#"(component (import "test:greeter/greeter@1.2.0" (instance (export "echo" (func (param "value" string))))))"#;
    world.write("old.wasm", wat::parse_str(old).unwrap());
    let parts = [
        "`old` and `g` disagree on `echo` of `test:greeter/greeter`",
        "imported: func(value: string)",
    ];
    world.run(&["check", "--plugin", "old.wasm"]).fails_with(&parts);
}

#[test]
fn a_service_with_its_own_resource_a_stream_or_a_future_is_refused_by_name() {
    let world = World::new();
    for (ty, why) in [
        ("(own $conn)", "a resource"),
        ("(stream u8)", "a `stream`"),
        ("(future u8)", "a `future`"),
    ] {
        let text = format!(
            r#"(component (import "test:db/db" (instance
        (export "conn" (type $conn (sub resource))) (export "connect" (func (result {ty}))))))"#
        );
        world.write("db.wasm", wat::parse_str(text).unwrap());
        world
            .run(&["check", "--plugin", "db.wasm"])
            .fails_with(&["`connect` of `test:db/db` cannot be called between plugins", why]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn megabytes_cross_as_bytes_to_a_plugin_and_to_native_code() {
    use runtime::{Runtime, Service, Val, capabilities::Home};
    let world = World::new();
    let runtime =
        Runtime::start_in(world.path("."), Home::at(world.path("../home")), None).await.unwrap();
    let grants = json!({ "use": ["bench:echo/echo"], "guard": ["bench/run"] });
    runtime.mount(json!({ "id": "c", "name": plugin("bench-consumer"), "config": { "driver": true }, "grants": grants })).await.unwrap();
    let echo = async |work: &str, size: usize| {
        runtime.events().serial("bench/run", json!([work, size, 1]).to_string().into()).await
    };

    runtime.mount(json!({ "id": "p", "name": plugin("bench-provider") })).await.unwrap();
    for work in ["bytes", "func", "async"] {
        assert_eq!(echo(work, 6 << 20).await, Ok(Some("1".into())));
    }
    let bytes = Val::List([0, 255, 7].map(Val::U8).into());
    assert_eq!(
        runtime.call("bench:echo/echo", "bytes", vec![bytes.clone()]).await,
        Ok(Some(bytes))
    );
    assert_has(&echo("bytes", 9 << 20).await.unwrap_err().to_string(), "limits.message");

    runtime.unmount("p").await.unwrap();
    let same = |mut values: Vec<Val>| async move { Ok(values.pop()) };
    let native = ["small", "small-async", "bytes"]
        .into_iter()
        .fold(Service::new("bench:echo/echo"), |service, name| service.function(name, same));
    runtime.provide("p", native).await.unwrap();
    assert_eq!(echo("bytes", 1000).await, Ok(Some("1".into())));
    runtime.shutdown().await;
}
