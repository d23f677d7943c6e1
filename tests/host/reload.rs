//! Saves while the program runs.

use std::{fs, io::Write, os::unix::fs::symlink};

use crate::support::{server::*, *};

fn persona(text: &str) -> Value {
    json!({ "id": "prompt", "config": { "persona": text } })
}

/// Starts a chat, and waits until it has answered once.
/// A change of limits cannot be taken in place.
fn restarting(mut row: Value) -> Value {
    row["limits"] = json!({ "open": 99 });
    row
}

fn chat(world: &World, args: &[&str]) -> Live {
    let mut chat = world.start(&[&["serve", "--yes"], args].concat());
    chat.say("first").expect("assistant> ok\n");
    chat
}

#[test]
fn a_save_in_mid_turn_waits_for_the_turn_and_loses_no_input() {
    let (model, release) =
        Server::held_model(vec![calls(&[("bash", json!({ "command": "echo ran" }))]), says("ok")]);
    let mut world = World::new().asking(&model);
    let mut chat = world.start(&["serve"]);
    chat.type_in("first\ny\nsecond\n");
    model.request(0);
    world.add_row(restarting(persona("New.")));
    chat.expect("the reload waits for calls in flight in ");
    drop(release);
    let ended = chat.end().ok();
    assert_has(&ended.stdout, "[result] ran");
    assert_eq!(ended.stdout.matches("assistant> ok\n").count(), 2);
    assert_eq!(world.logged("user/message", "content"), ["first", "second"]);
    assert_eq!(world.logged("turn/end", "reason"), ["completed"; 2]);
    let is_new = |request: &Request| request.body.contains("New.");
    assert_eq!(model.requests().iter().map(is_new).collect::<Vec<_>>(), [false, false, true]);
}

#[test]
fn a_tool_added_in_mid_turn_is_in_the_next_step() {
    let (model, release) =
        Server::held_model(vec![calls(&[("file_search", json!({ "keyword": "x" }))]), says("ok")]);
    let mut world = World::new().asking(&model);
    let mut chat = world.start(&["serve"]);
    chat.say("first");
    assert_lacks(&model.request(0).body, r#""date""#);
    world.add_row(json!({ "insert": [{ "name": plugin("tool-date") }] }));
    chat.expect("applied the save");
    drop(release);
    assert_has(&model.request(1).body, r#""date""#);
}

#[test]
fn a_turn_that_outlasts_the_deadline_is_cancelled_and_the_chat_goes_on() {
    let (model, _never) = Server::held_model(vec![says("ok")]);
    let mut world =
        World::new().asking(&model).patch(json!({ "id": "hmr", "config": { "drainMs": 50 } }));
    let mut chat = world.start(&["serve"]);
    chat.say("first");
    model.request(0);
    world.add_row(restarting(persona("New.")));
    chat.expect("applied the save").say("second").end().ok();
    assert_eq!(world.logged("turn/end", "reason"), ["cancelled", "completed"]);
}

#[test]
fn the_conversation_survives_a_restart_of_every_plugin_under_it() {
    let model = Server::model(vec![says("ok")]);
    let mut world = World::new().asking(&model);
    let mut chat = chat(&world, &[]);
    for id in ["persistence", "sessions", "tools", "router", "cli", "hmr"] {
        let (key, value) = if id == "hmr" {
            ("config", json!({ "drainMs": 1 }))
        } else {
            ("limits", json!({ "effects": 2000 }))
        };
        world.add_row(json!({ "id": id, key: value }));
        chat.expect(&format!("reloaded {id}\n")).say(id).expect("assistant> ok\n");
    }
    chat.end().ok();
    assert_eq!(world.logged("turn/end", "reason"), ["completed"; 7]);
    assert_eq!(model.request(6).json()["messages"].as_array().unwrap().len(), 14);
}

#[test]
fn a_broken_save_changes_nothing_and_says_why() {
    let world = World::new().asking(&Server::model(vec![says("ok")]));
    world.init();
    let good = world.read("cordis.yml");
    let mut chat = chat(&world, &["cordis.yml"]);
    let changed =
        good.replace("builtin:prompt\n", "builtin:prompt\n  config: { persona: broken }\n");
    let failing = probe("p", json!({}), json!([{ "fail": "it said no" }]));
    for (text, why) in [
        (changed.replace("write, edit]", "write"), "cordis.yml:"),
        (
            changed.replace("maxSteps: 100", "maxSteps: many"),
            "entry `loop`: config.maxSteps: expected integer",
        ),
        (format!("{changed}- name: ./missing.wasm"), "missing.wasm: No such file"),
        (
            format!("{changed}- {{ id: twin, name: builtin:tools }}"),
            "`tools` and `twin` both provide",
        ),
        (format!("{changed}- {failing}"), "`p` failed to start, so the previous plugins are back"),
        (String::new(), "cordis.yml is empty"),
    ] {
        world.write("cordis.yml", text);
        chat.expect("the save was not applied: ")
            .expect(why)
            .say("again")
            .expect("assistant> ok\n");
    }
    fs::remove_file(world.path("cordis.yml")).unwrap();
    chat.expect("cannot read").say("again").expect("assistant> ok\n");
    world.write("cordis.yml", good);
    chat.expect("applied the save: no entry changed").end().ok();
    assert_eq!(world.logged("turn/end", "reason"), ["completed"; 8]);
    assert_eq!(world.logged("request/header", "system").len(), 1);
}

#[test]
fn a_rebuilt_plugin_replaces_the_running_one() {
    let world = World::new()
        .asking(&Server::model(vec![says("ok")]))
        .insert(json!({ "id": "mine", "name": "work/out/mine.wasm" }));
    let (date, puppet) =
        (fs::read(plugin("tool-date")).unwrap(), fs::read(plugin("probe")).unwrap());
    world.write("out/mine.wasm", &date);
    let mut chat = chat(&world, &[]);
    world.write("out/mine.wasm", &puppet[..1000]);
    chat.expect("the save was not applied").say("still the old one").expect("assistant> ok\n");
    // As after `cargo clean`.
    fs::remove_dir_all(world.path("out")).unwrap();
    chat.expect("cannot read");
    world.write("out/mine.wasm", &puppet);
    chat.expect("applied the save: reloaded mine\n").say("now the new one").end().ok();
    let tools = world.logged("request/header", "tools");
    let offered =
        tools.iter().map(|tools| (tools.contains(r#""date""#), tools.contains(r#""mine""#)));
    assert_eq!(offered.collect::<Vec<_>>(), [(true, false), (false, true)]);
}

#[test]
fn a_config_behind_a_link_is_watched_and_half_a_save_is_not_applied() {
    let world = World::new().asking(&Server::model(vec![says("ok")]));
    let text = runtime::DEFAULT_CONFIG;
    world.write("../dotfiles/agent.yml", text);
    symlink(world.path("../dotfiles/agent.yml"), world.path("link.yml")).unwrap();
    let mut chat = chat(&world, &["link.yml"]);
    let (start, rest) = text.split_at(text.find("- id: approval").unwrap());
    let mut file = fs::File::create(world.path("link.yml")).unwrap();
    file.write_all(start.as_bytes()).unwrap();
    std::thread::sleep(std::time::Duration::from_millis(150));
    file.write_all(rest.replace("100", "7").as_bytes()).unwrap();
    drop(file);
    assert_lacks(&chat.expect("applied the save: reloaded loop\n").end().ok().stderr, "removed");
}

#[test]
fn without_the_hmr_entry_a_save_does_nothing() {
    let mut world = World::new().asking(&Server::model(vec![says("ok")]));
    let mut chat = chat(&world, &[]);
    world.add_row(json!({ "id": "hmr", "disabled": true }));
    chat.expect("applied the save: removed hmr");
    world.add_row(persona("New."));
    std::thread::sleep(std::time::Duration::from_millis(300));
    chat.say("second").end().ok();
    assert_eq!(world.logged("request/header", "system").len(), 1);
}

#[test]
fn a_plugin_hands_state_to_its_next_life_and_its_timer_ends_with_it() {
    let acts = json!([{ "keep": 41 }, { "every": [5, [{ "log": "tick" }]] }]);
    let mut world = World::new().calling(&[("p", json!({ "acts": ["kept"] }))]).insert(probe(
        "p",
        json!({}),
        acts,
    ));
    let mut chat = world.start(&["serve"]);
    chat.expect("[p] tick").expect("[p] tick");
    world.add_row(json!({ "id": "p", "config": {} }));
    let ended = chat.expect("reloaded p").say("go").end().ok();
    assert_eq!(world.logged("tool/result", "content"), [r#"["41"]"#]);
    assert_lacks(ended.stderr.split("reloaded p").nth(1).unwrap(), "tick");
}
