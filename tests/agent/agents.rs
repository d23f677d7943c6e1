//! The registry: many conversations, their inboxes, and what is scoped to one.

use std::sync::{Arc, Barrier};

use futures::future::{join, join_all};
use runtime::{Runtime, Val};

use crate::support::{server::*, *};

/// Calls a function of `agents` that takes strings, and returns its result as WAVE.
async fn call(runtime: &Runtime, function: &str, arguments: &[&str]) -> String {
    let arguments = arguments.iter().map(|&text| Val::String(text.into())).collect();
    runtime
        .call("cordis:harness/agents", function, arguments)
        .await
        .unwrap()
        .unwrap()
        .to_wave()
        .unwrap()
}

async fn create(runtime: &Runtime) -> String {
    let none = |field: &str| (field.into(), Val::Option(None));
    let options = Val::Record(["preset", "parent", "fork"].map(none).into());
    let created = runtime.call("cordis:harness/agents", "create", vec![options]).await;
    created.unwrap().unwrap().to_wave().unwrap().split('"').nth(1).unwrap().into()
}

async fn arrived(model: &Server, requests: usize) {
    while model.requests().len() < requests {
        tokio::time::sleep(std::time::Duration::from_millis(2)).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn many_conversations_run_at_once_and_stay_apart() {
    const MANY: usize = 40;
    let all_asking = Arc::new(Barrier::new(MANY));
    let model = Server::thinking(move |request| match &request.contents()[..] {
        [name] => {
            all_asking.wait();
            calls(&[("todo_write", json!({ "todos": [{ "content": name, "status": "pending" }] }))])
        }
        [.., result] => says(result.trim()),
        [] => unreachable!(),
    });
    let world = World::new().asking(&model);
    let runtime = world.embed().await;
    let turn = async |n| {
        let id = create(&runtime).await;
        assert_eq!(
            call(&runtime, "run", &[&id, &format!("n{n}")]).await,
            format!("ok(completed(\"[ ] n{n}\"))")
        );
        let todo =
            world.log_of(&id).into_iter().find(|event| event["type"] == "todo/write").unwrap();
        assert_eq!(todo["data"]["todos"][0]["content"], format!("n{n}"));
        id
    };
    let ids = join_all((0..MANY).map(turn)).await;
    assert_eq!(call(&runtime, "close", &[&ids[0]]).await, "ok");
    assert_eq!(call(&runtime, "list", &[]).await.matches("running: false").count(), MANY - 1);
    world.run(&["run", "--resume", &ids[0], "it is free again"]).ok();
    assert_has(&call(&runtime, "run", &["absent", "hi"]).await, "there is no conversation absent");
    runtime.shutdown().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn steering_joins_the_turn_context_waits_and_a_follow_up_gets_its_own() {
    let (model, release) =
        Server::held_model(vec![says("one"), says("two"), says("three"), says("four")]);
    let world = World::new().asking(&model);
    let runtime = world.embed().await;
    let id = create(&runtime).await;
    assert_eq!(call(&runtime, "steer", &[&id, "too early"]).await, "ok(false)");
    call(&runtime, "inject", &[&id, "editor", "a.rs is open"]).await;
    let meanwhile = async {
        arrived(&model, 1).await;
        assert_has(&call(&runtime, "list", &[]).await, "running: true");
        let steer = async {
            assert_eq!(call(&runtime, "steer", &[&id, "and this"]).await, "ok(true)");
            drop(release);
        };
        join(call(&runtime, "run", &[&id, "next"]), steer).await.0
    };
    let ends = join(call(&runtime, "run", &[&id, "first"]), meanwhile).await;
    assert_eq!((&*ends.0, &*ends.1), (r#"ok(completed("two"))"#, r#"ok(completed("three"))"#));
    assert_eq!(
        model.request(2).contents(),
        ["a.rs is open", "first", "one", "and this", "two", "next"]
    );
    assert_eq!(world.logged("turn/start", "turn"), ["1", "2"]);

    // What is left in the inbox is there after a restart.
    call(&runtime, "inject", &[&id, "editor", "b.rs is open"]).await;
    runtime.shutdown().await;
    world.run(&["run", "--continue", "last"]).ok();
    assert_eq!(model.request(3).contents()[7..], ["b.rs is open", "last"]);
    assert_eq!(
        world.logged("user/message", "source"),
        ["editor", "null", "null", "null", "editor", "null"]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn cancelling_one_conversation_leaves_the_others() {
    let (release, held) = std::sync::mpsc::channel::<()>();
    let held = std::sync::Mutex::new(held);
    let model = Server::thinking(move |_| (held.lock().unwrap().recv(), says("ok")).1);
    let world = World::new().asking(&model);
    let runtime = world.embed().await;
    let (a, b) = (create(&runtime).await, create(&runtime).await);
    let cancelled = async {
        let cancel = async {
            arrived(&model, 2).await;
            call(&runtime, "cancel", &[&a]).await
        };
        let end = join(call(&runtime, "run", &[&a, "a"]), cancel).await.0;
        drop(release);
        end
    };
    let ends = join(cancelled, call(&runtime, "run", &[&b, "b"])).await;
    assert_eq!((&*ends.0, &*ends.1), ("ok(cancelled)", r#"ok(completed("ok"))"#));
    runtime.shutdown().await;
}

#[test]
fn a_tool_a_section_and_a_listener_can_belong_to_one_conversation() {
    let own = calls(&[("own", json!({})), ("glob", json!({ "pattern": "*" }))]);
    let model = Server::model(vec![
        calls(&[("adopt", json!({}))]),
        own.clone(),
        says("ok"),
        own,
        says("ok"),
    ]);
    let grants = json!({ "use": ["cordis:harness/prompt"], "guard": ["tools/post-execute"] });
    let world =
        World::new().asking(&model).insert(json!({ "name": plugin("adopter"), "grants": grants }));
    world.run_with(&["serve"], "one\n/new\ntwo\n").ok();
    let has = |n| {
        (
            model.request(n).tools().contains(&"own".into()),
            model.request(n).system().contains("adopted"),
        )
    };
    assert_eq!([0, 1, 3].map(has), [(false, false), (true, true), (false, false)]);
    assert_eq!(model.request(2).contents()[4..], ["mine (heard)", "No file matches. (heard)"]);
    let other = model.request(4).contents();
    assert!(
        other[2].starts_with("unknown tool `own`") && other[3] == "No file matches.",
        "{other:?}"
    );
}

#[test]
fn a_preset_names_a_set_of_entries() {
    let write = calls(&[("write", json!({ "file_path": "new", "content": "" }))]);
    let (usual, special) =
        (Server::model(vec![says("ok")]), Server::model(vec![write, says("ok")]));
    let entries = json!([
        { "id": "strict", "name": "builtin:prompt-section", "config": { "text": "Only review." } },
        { "id": "hands-off", "name": "builtin:rules", "config": { "deny": [{ "tool": "write" }] } },
        { "id": "big", "name": "builtin:llm-openai", "config": { "baseUrl": special.url("/v1"), "model": "big" } },
        { "name": plugin("tool-date") },
    ]);
    let group = json!({ "id": "reviewer", "name": "cordis:group", "realm": "preset/reviewer", "config": entries });
    // A guard that is down holds up only the realm that it is bound to.
    let mut broken =
        probe("broken", json!({ "guard": ["agent/pre-step"] }), json!([{ "fail": "no" }]));
    broken["realm"] = json!("preset/broken");
    let mut world = World::new().asking(&usual).insert(broken).insert(group);
    world
        .run(&["run", "--preset", "nope", "go"])
        .fails_with(&["The presets are: broken, reviewer"]);
    world.run(&["run", "--preset", "reviewer", "--yes", "go"]).ok();
    world.run(&["run", "--continue", "more"]).ok();
    let (id, asked) = (world.id(), special.request(2));
    assert!(asked.system().contains("Only review.") && asked.tools().contains(&"date".into()));
    assert!(!asked.tools().contains(&"write".into()) && !world.path("new").exists());

    world.run(&["run", "plain"]).ok();
    let asked = usual.request(0);
    assert!(
        !asked.system().contains("review")
            && !asked.tools().contains(&"date".into())
            && asked.tools().contains(&"write".into())
    );
    world
        .run(&["run", "--preset", "broken", "go"])
        .fails_with(&["`broken` guards `agent/pre-step`"]);
    world.drop_row();
    world
        .run(&["run", "--resume", &id, "go"])
        .fails_with(&["no entry has `realm: preset/reviewer`"]);
}
