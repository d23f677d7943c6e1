//! Groups, includes, patch layers, variables, and what an entry inherits.

use crate::support::*;

const COUNTER: &str = "example:counter/counter";

fn counter(id: &str) -> Value {
    json!({ "id": id, "name": plugin("counter"), "grants": { "dispatch": ["counter/changed"] } })
}

fn ticker(id: &str) -> Value {
    json!({ "id": id, "name": plugin("ticker"), "config": { "everyMs": 600_000 }, "grants": { "use": [COUNTER] } })
}

fn group(id: &str, entries: &[Value]) -> Value {
    json!({ "id": id, "name": "cordis:group", "config": entries })
}

fn with(mut entry: Value, key: &str, value: Value) -> Value {
    entry[key] = value;
    entry
}

/// Each entry as `id:state`, with the provider of its last import.
fn wiring(world: &World, args: &[&str]) -> String {
    let nodes: Vec<Value> = serde_json::from_str(
        &world.run(&[&["graph", "--format", "json"], args].concat()).ok().stdout,
    )
    .unwrap();
    let line = |node: &Value| {
        let provider =
            node["injects"].as_array().unwrap().last().and_then(|inject| inject[1].as_str());
        format!(
            "{}:{}{}",
            node["id"],
            node["state"],
            provider.map(|id| format!("<{id}")).unwrap_or_default()
        )
    };
    nodes.iter().map(line).collect::<Vec<_>>().join(" ").replace('"', "")
}

fn saved(entries: &[Value]) -> World {
    let world = World::new();
    world.write("my.yml", format!("{:#}", json!(entries)));
    world
}

#[test]
fn groups_and_includes_hold_entries_that_patches_can_reach() {
    let include = json!({ "name": "cordis:include", "config": { "path": "sub/more.yml" } });
    let absent = json!({ "id": "off", "name": "cordis:include", "config": { "path": "absent.yml" }, "disabled": true });
    let world = saved(&[group("outer", &[ticker("a"), group("inner", &[include])]), absent]);
    world.write("sub/c.wasm", std::fs::read(plugin("counter")).unwrap());
    world.write("sub/more.yml", "- name: ./c.wasm\n  grants: { dispatch: [counter/changed] }");
    assert_eq!(wiring(&world, &["my.yml"]), "a:active<c c:active");
    for (row, expected) in [
        (json!({ "id": "c", "disabled": true }), "a:pending"),
        (json!({ "id": "outer", "disabled": true }), ""),
        (json!({ "id": "inner", "config": [counter("d")] }), "a:active<d d:active"),
    ] {
        world.write("p.yml", json!([row]).to_string());
        assert_eq!(wiring(&world, &["my.yml", "--patch", "p.yml"]), expected);
    }
    world.write(
        "sub/more.yml",
        "- { id: again, name: cordis:include, config: { path: ../sub/more.yml } }",
    );
    world
        .run(&["check", "my.yml"])
        .fails_with(&["sub/more.yml:1: entry `again`: sub/more.yml includes itself"]);
    saved(&[with(group("g", &[]), "grants", json!({ "terminal": true }))])
        .run(&["check", "my.yml"])
        .fails_with(&["grants: put this on each entry"]);
}

#[test]
fn a_save_of_an_include_is_applied_and_moving_an_entry_restarts_nothing() {
    let include = json!({ "name": "cordis:include", "config": { "path": "more.yml" } });
    let world = saved(&[include, json!({ "name": "builtin:hmr" })]);
    world.write("more.yml", json!([counter("c"), ticker("a")]).to_string());
    let mut live = world.start(&["serve", "my.yml"]);
    live.expect("[a] the total is 1\n");
    world.write(
        "more.yml",
        json!([group("g", &[ticker("a"), ticker("b")]), counter("c")]).to_string(),
    );
    live.expect("[b] the total is 2\n")
        .expect("applied the save: added b\n")
        .signal(rustix::process::Signal::TERM);
    assert_eq!(live.wait().plugin_logs().len(), 2);
}

#[test]
fn layers_apply_as_profile_then_user_then_each_patch_and_config_says_who_won() {
    let world = World::new();
    let set = |persona: &str, more: &str| {
        format!("- id: prompt\n  config: {{ persona: {persona} }}\n{more}")
    };
    world.write(
        "../home/profiles/terse.yml",
        set("profile", "- id: loop\n  config: { maxSteps: 3 }"),
    );
    let persona = |args: &[&str]| {
        let shown = world.run(&[&["config"], args].concat()).ok().stdout;
        let row = shown.lines().find(|line| line.contains("persona")).unwrap();
        row.replace(world.path("..").to_str().unwrap(), "")
    };
    assert_eq!(
        persona(&["--profile", "terse"]),
        r#"  config: {"persona":"profile"}  # /home/profiles/terse.yml:2"#
    );
    world.write("../home/patch.yml", set("user", ""));
    assert_eq!(
        persona(&["--profile", "terse"]),
        r#"  config: {"persona":"user"}  # /home/patch.yml:2"#
    );
    world.write("one.yml", set("one", ""));
    world.write("two.yml", set("two", ""));
    let all = ["--patch", "one.yml", "--patch", "two.yml", "--profile", "terse"];
    assert_eq!(persona(&all), r#"  config: {"persona":"two"}  # two.yml:2"#);

    let shown = world.run(&[&["config"], &all[..]].concat()).ok().stdout;
    assert_has(&shown, r#"config: {"maxSteps":3}"#);
    world.write("shown.yml", shown);
    world.run(&["check", "shown.yml"]).ok();
    world.run(&["check", "--profile", "absent"]).fails_with(&["profiles/absent.yml"]);
}

#[test]
fn variables_stand_in_for_values() {
    let world =
        World::new().env("WHO", "Ada: #1").env("PIN", "1234").env("EMPTY", "").env("OFF", "true");
    let persona = |text: &str| {
        world.write("p.yml", format!("- id: prompt\n  config:\n    persona: {text}\n- id: workspace\n  disabled: ${{OFF}}"));
        world.run(&["call", "--patch", "p.yml", "cordis:harness/prompt", "render"])
    };
    assert_eq!(
        persona("Hi ${WHO}, ${EMPTY:-none}${EMPTY} $${WHO} ${1}").ok().stdout,
        "ok(\"Hi Ada: #1, none ${WHO} ${1}\")\n"
    );
    assert_eq!(persona("${PIN}").ok().stdout, "ok(\"1234\")\n");
    persona("${UNSET}").fails_with(&["p.yml:3: the variable UNSET is not set"]);
    persona("!!js process.env.WHO")
        .fails_with(&["p.yml:3: `!!js` cannot run here", "${VAR:-default}"]);

    world.write("p.yml", "- id: loop\n  config: { maxSteps: '${STEPS:-1}' }\n- id: tracer\n  config: { a: '${UNSET}' }");
    world.run(&["run", "--patch", "p.yml", "${WHO}"]).fails_with(&["step limit"]);
    assert_eq!(world.logged("user/message", "content"), ["${WHO}"]);
    world.write("p.yml", "- id: llm\n  name: builtin:llm-openai\n  config: { baseUrl: 'https://a.example', model: '${PIN}', apiKeyEnv: PIN }");
    world
        .run(&["check", "--patch", "p.yml"])
        .fails_with(&["${PIN} would hand a credential to a plugin"]);
}

#[test]
fn isolate_gives_a_subtree_its_own_slot_or_a_shared_one() {
    let apart = |entry, slot: Value| with(entry, "isolate", json!({ COUNTER: slot }));
    let world = saved(&[
        counter("c"),
        ticker("t"),
        apart(group("own", &[counter("own-c"), ticker("own-t")]), json!(true)),
        apart(ticker("alone"), json!(true)),
        apart(group("left", &[counter("shared-c")]), json!("own")),
        apart(ticker("shared-t"), json!("own")),
    ]);
    let expected = "c:active t:active<c own-c:active own-t:active<own-c alone:pending shared-c:active shared-t:active<shared-c";
    assert_eq!(wiring(&world, &["my.yml"]), expected);
    assert_has(
        &world.run(&["check", "my.yml"]).fails_with(&[]).stdout,
        "no entry provides `example:counter/counter` inside its `isolate`",
    );
    assert_eq!(
        world.run(&["call", "--config", "my.yml", COUNTER, "add", "0"]).ok().stdout,
        "ok(1)\n"
    );
    let hidden = saved(&[apart(counter("c"), json!(true)), ticker("t")]);
    assert_eq!(wiring(&hidden, &["my.yml"]), "c:active t:pending");
}

#[test]
fn a_change_of_isolate_restarts_only_those_whose_binding_changes() {
    let apart = |entry, label| with(entry, "isolate", json!({ COUNTER: label }));
    let tree = |label, b| json!([apart(group("g", &[counter("x"), ticker("a")]), label), counter("y"), b, { "name": "builtin:hmr" }]);
    let world = World::new();
    world.write("my.yml", tree("one", ticker("b")).to_string());
    let mut live = world.start(&["serve", "my.yml"]);
    live.expect("the total is 1\n").expect("the total is 1\n");
    world.write("my.yml", tree("two", apart(ticker("b"), "two")).to_string());
    live.expect("[b] the total is 2\n")
        .expect("applied the save")
        .signal(rustix::process::Signal::TERM);
    assert_eq!(live.wait().plugin_logs().len(), 3);
}

#[test]
fn intercept_carries_each_consumers_config_to_the_provider_innermost_last() {
    let times = |entry, times| with(entry, "intercept", json!({ COUNTER: { "times": times } }));
    let world = saved(&[
        counter("c"),
        ticker("plain"),
        times(group("g", &[ticker("outer"), times(ticker("inner"), 100)]), 10),
    ]);
    assert_eq!(
        world.run(&["call", "--config", "my.yml", COUNTER, "add", "1000"]).ok().stdout,
        "ok(1111)\n"
    );
}

#[test]
fn inject_adds_a_requirement_and_no_access() {
    let waiting = json!({ "id": "w", "name": "builtin:prompt", "inject": [COUNTER] });
    assert_eq!(wiring(&saved(std::slice::from_ref(&waiting)), &["my.yml"]), "w:pending");
    assert_eq!(wiring(&saved(&[waiting, counter("c")]), &["my.yml"]), "w:active<c c:active");
    let strict = json!({ "name": "builtin:sessions", "inject": ["cordis:harness/log-store"] });
    assert_eq!(wiring(&saved(&[strict]), &["my.yml"]), "sessions:pending");
}

#[test]
fn a_conversation_is_not_held_in_memory_alone_because_its_store_failed() {
    let world = World::new().patch(
        json!({ "id": "persistence", "grants": { "provide": ["cordis:harness/log-store"] } }),
    );
    world.run(&["run", "hi"]).fails_with(&[
        "[persistence] failed to start",
        "[sessions] failed to start",
        "conversations would be lost",
    ]);
}

#[test]
fn the_examples_run() {
    let (world, built) = (World::new(), std::path::PathBuf::from(plugin("counter")));
    let folder = built.parent().unwrap().to_str().unwrap();
    let world = world.env("PLUGINS", folder);
    world
        .start(&["serve", &format!("{ROOT}/examples/counter/cordis.yml")])
        .expect("[ticker] the total is 2\n")
        .expect("the total is 4\n");
}
