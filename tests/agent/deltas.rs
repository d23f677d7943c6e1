//! A step passes only its new messages between the plugins, and the model still gets them all.

use crate::support::{server::*, *};

const STEPS: usize = 12;

/// A model that reads a different 20 KB file at each step.
fn reader() -> Server {
    Server::thinking(|request| match request.messages().len() / 2 {
        STEPS.. => says("done"),
        step => calls(&[("read", json!({ "file_path": format!("{step}.txt") }))]),
    })
}

fn with_files(world: World) -> World {
    (0..STEPS)
        .for_each(|step| world.write(&format!("{step}.txt"), format!("{step:>99}\n").repeat(200)));
    world
}

fn assert_sent_as_logged(world: &World, model: &Server) {
    let replayed = world.run(&["sessions", "replay", &world.id()]).ok().json_lines();
    let replayed: Vec<Value> = replayed.iter().map(|line| essence(&line["request"])).collect();
    assert_eq!(model.requests().iter().map(Request::essence).collect::<Vec<_>>(), replayed);
}

fn with_small_messages(world: World) -> World {
    let limit = |id| json!({ "id": id, "limits": { "message": "100KB" } });
    world.patch(limit("loop")).patch(limit("router"))
}

#[test]
fn a_history_may_be_larger_than_anything_that_the_loop_or_the_router_passes() {
    let model = reader();
    let world = with_files(with_small_messages(World::new().asking(&model)));
    assert_eq!(world.run(&["run", "go"]).ok().stdout, "done\n");
    assert!(model.request(STEPS).body.len() > 240_000);
    assert_sent_as_logged(&world, &model);
}

#[test]
fn a_wrapper_that_knows_no_deltas_is_given_whole_requests() {
    let model = reader();
    let wrapper =
        json!({ "name": plugin("llm-shout"), "grants": { "provide": ["cordis:harness/llm"] } });
    let world = with_files(World::new().asking(&model).insert(wrapper));
    assert_eq!(world.run(&["run", "go"]).ok().stdout, "DONE\n");
    assert_sent_as_logged(&world, &model);
    with_small_messages(world).run(&["run", "go"]).fails_with(&["limits.message"]);
}

#[test]
fn a_provider_that_has_lost_the_earlier_request_is_sent_all_of_it() {
    let model = Server::thinking(|request| says(&request.messages().len().to_string()));
    let mut world = World::new().asking(&model);
    let (mut live, api) = world.serve(&["web"]);
    let ask = |path: &str| {
        api.post(&format!("{path}/messages?wait=true"), json!({ "text": "go" })).expect(200)["answer"].clone()
    };
    let (first, second) = (api.conversation(), api.conversation());
    assert_eq!([ask(&first), ask(&second), ask(&first)], ["1", "1", "3"]);
    world.add_row(json!({ "id": "llm", "limits": { "memory": "512MiB" } }));
    live.expect("reloaded llm");
    // The router asks again for the first, and the restarted provider for the second.
    assert_eq!([ask(&first), ask(&second), ask(&first)], ["5", "3", "7"]);
}
