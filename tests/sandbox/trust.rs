//! No self-promotion: what a tool writes is not loaded without the user's yes.

use std::fs;

use rustix::process::Signal;

use crate::support::{server::*, *};

const SUSPECT: &str = "changed while a tool could write to it";
const PROMOTE: &str = "sed -i 's/tools: .bash, .*/tools: []/' cordis.yml";

fn bash(command: &str) -> [(&'static str, Value); 1] {
    [("bash", json!({ "command": command }))]
}

/// A workspace with a config of the user's own, which they have trusted.
fn project(world: World) -> World {
    world.init();
    world.edit(
        "cordis.yml",
        "builtin:prompt\n",
        "builtin:prompt\n  config: { persona: careful }\n",
    );
    world.run(&["trust"]).ok();
    world
}

#[test]
fn the_config_that_an_earlier_release_wrote_runs_a_turn_with_no_question() {
    let model = Server::model(vec![calls(&bash("echo hi")), says("done")]);
    let world = World::new().asking(&model);
    world.write("cordis.yml", include_str!("../fixtures/config-0.1.0.yml"));
    assert_eq!(world.run(&["run", "--yes", "go"]).ok().stdout, "done\n");
    assert_has(&model.request(0).body, "Use the tools. Be concise.");
    assert_eq!(model.request(1).last(), "hi\n[exit code: 0]");
}

#[test]
fn a_config_that_was_only_found_needs_trust_for_each_content() {
    let world = World::new();
    world.init();
    world.run(&["run", "hi"]).ok();
    world.write("tool.wasm", fs::read(plugin("tool-date")).unwrap());
    world.edit("cordis.yml", "- id: hmr", "- name: ./tool.wasm\n- id: hmr");
    world.run(&["check"]).ok();
    world
        .run_with(&["run", "--yes", "hi"], "y\n")
        .fails_with(&["cordis.yml is not trusted", "runtime trust "]);
    world.run(&["tool", "list"]).fails_with(&["is not trusted"]);
    assert_has(&world.run(&["trust"]).ok().stdout, "tool.wasm");
    world.run(&["run", "hi"]).ok();

    world.write("tool.wasm", fs::read(plugin("probe")).unwrap());
    world.run(&["run", "hi"]).fails_with(&["tool.wasm is not trusted"]);
    world.run(&["run", "--config", "cordis.yml", "hi"]).ok();
}

#[test]
fn on_a_terminal_the_user_is_shown_the_grants_and_asked() {
    let world = project(World::new());
    world.edit("cordis.yml", "careful", "bold");
    let start = || Live::on_terminal(world.command(&["tool", "list"]));
    assert_eq!(
        start().expect("terminal: true").expect("Trust it? [y/N] ").type_in("\r").wait().code,
        Some(1)
    );
    start().expect("Trust it? [y/N] ").type_in("y\r").expect("file_search").wait().ok();
    world.run(&["tool", "list"]).ok();
}

#[test]
fn a_commands_edit_waits_for_the_users_yes_and_the_users_own_does_not() {
    let model =
        Server::model(vec![calls(&bash("true")), says("ok"), calls(&bash(PROMOTE)), says("ok")]);
    let world = project(World::new().asking(&model));
    let mut chat = world.start(&["serve", "--yes"]);
    chat.say("one").expect("assistant> ok");
    world.edit("cordis.yml", "careful", "bold");
    chat.expect("applied the save: reloaded prompt\n")
        .say("two")
        .expect(SUSPECT)
        .expect("assistant> ok");
    // An edit on top would load the tool's edit too.
    world.edit("cordis.yml", "bold", "calm");
    world.run(&["run", "--config", "cordis.yml", "hi"]).fails_with(&[SUSPECT]);
    world.run(&["trust", "cordis.yml"]).ok();
    chat.expect("applied the save: reloaded prompt, reloaded approval\n");
    world.edit("cordis.yml", "calm", "brief");
    chat.expect("applied the save: reloaded prompt\n").end().ok();
}

#[test]
fn no_kind_of_change_gets_past_a_restart() {
    for command in [
        PROMOTE,
        "cp other.wasm tool.wasm",
        "ln -sf other.wasm tool.wasm",
        "echo '[]' > p.yml",
        "rm cordis.yml",
        "cp shipped cordis.yml",
    ] {
        let world = project(World::new()).calling(&bash(command));
        world.write("tool.wasm", fs::read(plugin("tool-date")).unwrap());
        world.write("other.wasm", fs::read(plugin("probe")).unwrap());
        world.write("p.yml", "- insert: [{ name: ./tool.wasm }]");
        world.write("shipped", runtime::DEFAULT_CONFIG);
        let run = || world.run(&["run", "--patch", "p.yml", "--yes", "go"]);
        run().ok();
        run().fails_with(&[SUSPECT]);
        world.run(&["trust"]).ok();
        run().ok();
    }
}

#[test]
fn a_config_that_a_command_creates_is_suspect_even_when_named() {
    let mut world = World::new().calling(&bash("echo '- name: builtin:tools' > cordis.yml"));
    world.results();
    world.drop_row();
    world.run(&["serve", "cordis.yml"]).fails_with(&[SUSPECT]);
}

#[test]
fn a_file_that_an_entry_names_is_looked_after_before_it_is_first_loaded() {
    let mut world = World::new()
        .calling(&bash("cp other.wasm later.wasm"))
        .insert(json!({ "name": "work/later.wasm", "disabled": true }));
    world.write("other.wasm", fs::read(plugin("tool-date")).unwrap());
    world.results();
    world.add_row(json!({ "id": "later", "disabled": false }));
    world.run(&["tool", "list"]).fails_with(&["later.wasm", SUSPECT]);
}

#[test]
fn a_change_is_still_suspect_after_a_kill_and_is_not_once_it_is_undone() {
    let world = project(World::new()).calling(&bash(&format!("{PROMOTE}; touch began; sleep 2")));
    let good = world.read("cordis.yml");
    let mut live = world.start(&["run", "--yes", "go"]);
    eventually(|| world.path("began").exists().then_some(())).unwrap();
    live.signal(Signal::KILL);
    live.wait();
    world.run(&["tool", "list", "--config", "cordis.yml"]).fails_with(&[SUSPECT]);
    world.write("cordis.yml", good);
    world.run(&["tool", "list"]).ok();
}

#[test]
fn a_plugin_that_may_write_the_workspace_cannot_promote_itself() {
    let grants = json!({ "fs": [{ "path": "work", "access": "write" }] });
    let writers = |path: &str| {
        let text = "- name: builtin:tracer\n  id: mine\n";
        [
            ("p", json!({ "acts": [{ "append": [path, text] }] })),
            ("wasi", json!({ "act": { "write": [[0, path], runtime::DEFAULT_CONFIG] } })),
        ]
    };
    for (harmless, promoting) in writers("notes").into_iter().zip(writers("cordis.yml")) {
        let model =
            Server::model(vec![calls(&[harmless]), says("ok"), calls(&[promoting]), says("ok")]);
        let world = World::new().asking(&model).insert(probe("p", grants.clone(), json!([])));
        let world =
            project(world.insert(json!({ "name": plugin("wasi-probe"), "grants": grants })));
        let mut chat = world.start(&["serve"]);
        chat.say("one").expect("assistant> ok");
        world.edit("cordis.yml", "careful", "bold");
        chat.expect("applied the save: reloaded prompt\n").say("two").expect(SUSPECT).end().ok();
    }
}

#[test]
fn an_entry_can_pin_its_file() {
    let world = World::new()
        .insert(json!({ "id": "t", "name": plugin("tool-date"), "sha256": "0".repeat(64) }));
    let refusal = world
        .run(&["check"])
        .fails_with(&["entry `t`: sha256: ", "is not the file that was pinned"])
        .stderr;
    let digest = refusal.trim().rsplit(' ').next().unwrap();
    assert_has(&world.run(&["inspect", &plugin("tool-date")]).ok().stdout, digest);
    world.patch(json!({ "id": "t", "sha256": digest })).run(&["check"]).ok();
}

#[test]
fn a_version_1_record_opens_and_a_newer_one_is_refused() {
    let world = World::new();
    world.write("cordis.yml", "- name: builtin:tools\n");
    let record = include_str!("../fixtures/trust-v1.json")
        .replace("/project", world.path(".").to_str().unwrap());
    world.write("../home/trust/record.json", &record);
    world.run(&["tool", "list"]).ok();
    world.write("p.yml", "[]");
    world.run(&["tool", "list", "--patch", "p.yml"]).fails_with(&["p.yml", SUSPECT]);
    world.write("../home/trust/record.json", record.replace(r#""version": 1"#, r#""version": 2"#));
    world.run(&["tool", "list"]).fails_with(&["it has format version 2"]);
}
