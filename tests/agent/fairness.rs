//! One caller cannot hurt another.

use std::time::Duration;

use futures::future::join_all;
use runtime::Val;

use crate::support::{server::*, *};

const TOOLS: &str = "cordis:harness/tools";

fn say(api: &http::Api, conversation: &str, text: &str) -> Value {
    api.post(&format!("{conversation}/messages?wait=true"), json!({ "text": text })).expect(200)
}

async fn execute(runtime: &runtime::Runtime, name: &str, arguments: Value) -> String {
    let fields = [("id", "c".into()), ("name", name.into()), ("arguments", arguments.to_string())];
    let call = Val::Record(fields.map(|(key, text)| (key.into(), Val::String(text))).into());
    let result = runtime.call(TOOLS, "execute", vec![call, Val::Option(None)]).await;
    runtime::wasm::json::write(result.unwrap().unwrap())["ok"]["content"].as_str().unwrap().into()
}

#[test]
fn a_script_that_hangs_in_one_conversation_does_not_hold_up_another() {
    if !has_scripts() {
        return;
    }
    let hang = json!({ "name": "hang", "source": "export function apply() { return new Promise(() => {}) }" });
    let model = Server::thinking(move |request| match request.last().as_str() {
        "mount" => calls(&[("plugin_mount", hang.clone())]),
        "work" => calls(&[("glob", json!({ "pattern": "*" }))]),
        _ => says("ok"),
    });
    let world = World::new().asking(&model);
    let (_live, api) = world.serve(&["web"]);
    let is_loading = || {
        let graph = api.get("plugins").text();
        graph.contains("/hang\"") && graph.contains("\"loading\"")
    };
    api.post(&format!("{}/messages", api.conversation()), json!({ "text": "mount" })).expect(202);
    eventually(|| is_loading().then_some(())).unwrap();
    assert_eq!(say(&api, &api.conversation(), "work")["reason"], "completed");
    assert!(is_loading(), "the turn waited until the script had been given up on");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_burst_of_calls_is_queued_and_all_are_answered() {
    let mut world = World::new().insert(probe("p", json!({}), json!([])));
    world.write("a", "hi");
    let mut wanted = vec![("read", json!({ "file_path": "a" }), "1\thi\n"); 5000];
    wanted.extend(vec![("p", json!({ "acts": [{ "sleep": 5 }] }), "[null]"); 300]);
    if has_scripts() {
        let tool =
            "{ name: 'nap', execute: () => new Promise((wake) => setTimeout(wake, 5, 'up')) }";
        world.write(
            "nap.js",
            format!("export function apply(ctx) {{ ctx.tools.register({tool}) }}"),
        );
        world.add_row(json!({ "insert": [{ "name": world.path("nap.js") }] }));
        wanted.extend(vec![("nap", json!({}), "up"); 300]);
    }
    let runtime = world.embed().await;
    wanted.reverse();
    let results = join_all(
        wanted.iter().map(|(name, arguments, _)| execute(&runtime, name, arguments.clone())),
    )
    .await;
    results.iter().zip(&wanted).for_each(|(result, (.., expected))| assert_eq!(result, expected));
    assert!(runtime.graph().iter().all(|node| node.last_error.is_none()));
}

#[test]
fn bad_input_does_not_take_a_tool_away() {
    let mut steps = vec![("p", json!({ "acts": ["panic"] })); 12];
    steps.push(("p", json!({ "acts": [] })));
    let world = World::new().insert(probe("p", json!({}), json!([]))).without("repeat-guard");
    let results = world.calling(&steps).results();
    assert!(results[..12].iter().all(|result| result.starts_with("`p` trapped")), "{results:?}");
    assert_eq!(results[12], "[]");
}

#[test]
fn tools_that_would_fill_the_window_are_left_out_and_their_plugin_is_named() {
    let model = Server::model(vec![says("ok")]);
    let wordy = probe("wordy", json!({}), json!([{ "describe": [7, 60_000] }]));
    let world =
        World::new().asking(&model).insert(wordy).insert(probe("brief", json!({}), json!([])));
    assert_has(&world.run(&["run", "hi"]).ok().stderr, "the tools of `wordy` are left out");
    let request = model.request(0);
    assert!(
        request.body.len() < 20_000
            && ["brief", "bash"].iter().all(|tool| request.tools().contains(&tool.to_string()))
    );
}

#[test]
fn a_save_while_an_approval_waits_costs_neither_the_turn_nor_the_api() {
    let model = Server::model(vec![calls(&[("bash", json!({ "command": "true" }))]), says("ok")]);
    let mut world = World::new().asking(&model);
    let (mut live, api) = world.serve(&["web"]);
    let conversation = api.conversation();
    api.post(&format!("{conversation}/messages"), json!({ "text": "go" })).expect(202);
    let ask =
        eventually(|| api.get("asks").expect(200)[0]["id"].as_str().map(String::from)).unwrap();
    for (id, config) in [
        ("prompt", json!({ "persona": "Be new." })),
        ("loop", json!({ "maxSteps": 7 })),
        ("approval", json!({ "tools": ["bash"] })),
    ] {
        world.add_row(json!({ "id": id, "config": config }));
        live.expect(&format!("reloaded {id}"));
    }

    // This one has to wait for the turn, and reads do not wait with it.
    world.add_row(json!({ "id": "persistence", "limits": { "open": 99 } }));
    live.expect("the reload waits");
    assert_eq!(api.get("conversations").expect(200)[0]["running"], true);
    for path in ["tools", "plugins", "health", &format!("{conversation}/turns/1")] {
        api.get(path).expect(200);
    }
    let mut events = api.get(&format!("{conversation}/events"));
    events.until("approval/request");
    api.post(&format!("asks/{ask}"), json!({ "answer": "yes" })).expect(204);
    assert_eq!(events.until("turn/end").last().unwrap()["data"]["reason"], "completed");
    assert!(model.request(1).system().starts_with("Be new."));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reload_whose_future_is_dropped_still_ends() {
    let world = World::new().insert(probe("p", json!({}), json!([])));
    let runtime = world.embed().await;
    let slow = execute(&runtime, "p", json!({ "acts": [{ "sleep": 600 }] }));
    let abandoned = async {
        tokio::time::sleep(Duration::from_millis(100)).await;
        world.edit(
            "../embedded.yml",
            "name: \"builtin:tools\"",
            "name: builtin:tools\n  config: { maxResultBytes: 4 }",
        );
        assert!(tokio::time::timeout(Duration::from_millis(100), runtime.reload()).await.is_err());
    };
    assert_eq!(tokio::join!(slow, abandoned).0, "[null]");
    let cut = async {
        while !execute(&runtime, "p", json!({ "acts": [{ "say": "long enough" }] }))
            .await
            .contains("maxResultBytes")
        {}
    };
    tokio::time::timeout(Duration::from_secs(30), cut).await.unwrap();
}
