//! What people first try on a running agent: each is one save of `cordis.yml`.

use crate::support::{server::*, *};

/// A chat on the user's own copy of the shipped config, which has had one turn.
fn chatting(world: &World) -> Live {
    world.init();
    let mut chat = world.start(&["serve", "cordis.yml", "--yes"]);
    chat.say("first").expect("assistant> ");
    chat
}

fn add(world: &World, entry: Value) {
    world.edit("cordis.yml", "- id: hmr", &format!("- {entry}\n- id: hmr"));
}

#[test]
fn add_a_tool() {
    let world = World::new().asking(&Server::model(vec![
        says("hi"),
        calls(&[("date", json!({}))]),
        says("done"),
    ]));
    let mut chat = chatting(&world);
    add(&world, json!({ "name": plugin("tool-date") }));
    chat.expect("applied the save: added tool_date").say("second").end().ok();
    let headers = world.logged("request/header", "tools");
    assert_eq!(
        headers.iter().map(|tools| tools.contains(r#""date""#)).collect::<Vec<_>>(),
        [false, true]
    );
    assert!(humantime::parse_rfc3339(&world.logged("tool/result", "content")[0]).is_ok());
}

#[test]
fn swap_the_model() {
    let (world, model) = (World::new(), Server::model(vec![says("A real answer.")]));
    let mut chat = chatting(&world);
    chat.expect("has to say.");
    let entry = format!(
        "name: builtin:llm-openai\n  config: {{ baseUrl: {}, model: real }}",
        model.url("/v1")
    );
    world.edit("cordis.yml", "name: builtin:llm-fake", &entry);
    chat.expect("applied the save: reloaded llm\n")
        .say("second")
        .expect("assistant> A real answer.")
        .end()
        .ok();
    assert_eq!(world.logged("request/header", "model"), ["fake", "real"]);
    let sent = model.request(0).json();
    let roles: Vec<_> =
        sent["messages"].as_array().unwrap().iter().map(|message| &message["role"]).collect();
    assert_eq!(roles, ["system", "user", "assistant", "tool", "assistant", "user"]);
}

#[test]
fn write_a_policy() {
    let both = [
        ("bash", json!({ "command": "rm -rf precious" })),
        ("bash", json!({ "command": "ls precious" })),
    ];
    let world = World::new().asking(&Server::model(vec![says("hi"), calls(&both), says("done")]));
    world.write("precious/file", "");
    let mut chat = chatting(&world);
    add(&world, json!({ "name": plugin("deny-rm"), "grants": { "guard": ["tools/pre-execute"] } }));
    chat.expect("applied the save").say("second").end().ok();
    assert_eq!(
        world.logged("tool/result", "content"),
        ["denied: rm -rf is not allowed", "file\n[exit code: 0]"]
    );
}

#[test]
fn change_the_persona() {
    let model = Server::model(vec![says("hi")]);
    let world = World::new().asking(&model);
    let mut chat = chatting(&world);
    world.edit(
        "cordis.yml",
        "builtin:prompt\n",
        "builtin:prompt\n  config: { persona: You are a pirate. }\n",
    );
    chat.expect("applied the save: reloaded prompt\n").say("second").end().ok();
    assert_eq!(world.logged("user/message", "content"), ["first", "second"]);
    let system = &world.logged("request/header", "system")[1];
    assert!(system.starts_with("You are a pirate.\n\n<env>"));
    assert_eq!(model.request(1).json()["messages"][0]["content"], *system);
}

#[test]
fn wrap_the_shell_to_make_it_read_only() {
    let commands = ["touch new", "echo a > new", "echo a; touch new", "echo fine"]
        .map(|c| ("bash", json!({ "command": c })));
    let world =
        World::new().asking(&Server::model(vec![says("hi"), calls(&commands), says("done")]));
    let mut chat = chatting(&world);
    add(
        &world,
        json!({ "name": plugin("shell-readonly"), "grants": { "provide": ["cordis:harness/shell"] } }),
    );
    chat.expect("applied the save").say("second").end().ok();
    let results = world.logged("tool/result", "content");
    assert!(
        results[..3].iter().all(|result| result.starts_with("this shell is read-only")),
        "{results:?}"
    );
    assert_eq!(results[3], "fine\n[exit code: 0]");
    assert!(!world.path("new").exists());
}

#[test]
fn swap_the_agent_loop() {
    let world = World::new();
    let mut chat = chatting(&world);
    chat.expect("has to say.");
    let shipped = "name: builtin:agent-loop\n  config:\n    maxSteps: 100";
    let echo = format!("name: {}\n  grants: {{ like: builtin:agent-loop }}", plugin("echo-loop"));
    world.edit("cordis.yml", shipped, &echo);
    chat.expect("applied the save: reloaded loop\n")
        .say("second")
        .expect("assistant> You said: second\n");
    world.edit("cordis.yml", &echo, shipped);
    chat.expect("applied the save: reloaded loop\n").say("third").expect("has to say.").end().ok();
    assert_eq!(world.logged("user/message", "content"), ["first", "second", "third"]);
    assert_eq!(world.logged("turn/end", "reason"), ["completed"; 3]);
}
