//! The commands that show what the tree is doing.

use crate::support::*;

#[test]
fn check_says_why_each_entry_would_stay_pending() {
    let report = World::new()
        .patch(json!({ "id": "prompt", "disabled": true }))
        .run(&["check"])
        .fails_with(&[])
        .stdout;
    assert_has(&report, "  pending   because no entry provides `cordis:harness/prompt`\n");
    assert_has(&report, "  pending   because `loop` would be\n");
}

#[test]
fn graph_prints_states_services_listeners_and_effects_in_three_forms() {
    let odd = probe("p", json!({ "listen": ["*"] }), json!([{ "on": ["a\"]<b>", []] }]));
    let world = World::new().insert(odd).insert(json!({ "name": plugin("greeter-user") }));
    let tree = world.run_with(&["graph"], "not a turn\n").ok().stdout;
    assert_has(
        &tree,
        "shell (builtin:shell-local) active\n│  provides cordis:harness/shell@0.1\n│ jobs (builtin:jobs) active\n",
    );
    assert_has(
        &tree,
        "│ │ │  listens  approval/warning\n│ │ │  effects  on approval/warning, tool bash\n",
    );
    assert_has(&tree, "because  no entry provides `test:greeter/greeter`\n");
    assert!(world.logs().is_empty());

    let mermaid = world.run(&["graph", "--format", "mermaid"]).ok().stdout;
    let nodes: Vec<Value> =
        serde_json::from_str(&world.run(&["graph", "--format", "json"]).ok().stdout).unwrap();
    let [bash, shell] =
        ["bash", "shell"].map(|id| nodes.iter().position(|node| node["id"] == id).unwrap());
    assert_has(
        &mermaid,
        &format!("  n{bash}[\"bash<br>active, 2 effects<br>on approval/warning\"]\n"),
    );
    assert_has(&mermaid, &format!("  n{bash} -->|\"cordis:harness/shell@0.1\"| n{shell}\n"));
    assert_has(&mermaid, "on a#34;#93;#60;b#62;\"]");
    assert_eq!(
        (&nodes[bash]["state"], &nodes[bash]["effects"][1]),
        (&json!("active"), &json!("tool bash"))
    );
    assert_eq!(world.run_with(&["serve"], "/plugins\n").ok().stdout, tree);
}

#[test]
fn a_trace_says_who_denied_a_call_and_who_changed_what() {
    let result = json!({ "call": { "id": "", "name": "", "arguments": {} }, "content": "masked", "isError": false });
    let editor = probe(
        "p",
        json!({ "guard": ["tools/post-execute"] }),
        json!([{ "on": ["tools/post-execute", [{ "next": result }]] }]),
    );
    let world = World::new()
        .insert(json!({ "name": plugin("deny-rm"), "grants": { "guard": ["tools/pre-execute"] } }))
        .insert(editor);
    let trace = |command: &str| {
        world
            .run(&[
                "tool",
                "call",
                "--trace",
                "--yes",
                "bash",
                &json!({ "command": command }).to_string(),
            ])
            .stderr
    };
    let denied = r#"trace: [deny_rm] tools/pre-execute: cut the chain short with {"decision":"deny","reason":"rm -rf is not allowed"} (waterfall from redact, "#;
    assert_has(&trace("rm -rf x"), denied);
    let allowed = trace("true");
    for line in [
        "[deny_rm] tools/pre-execute: passed it on",
        "[cli] approval/request: answered true (serial from approval, ",
        "[p] tools/post-execute: changed payload.",
    ] {
        assert_has(&allowed, line);
    }
    assert_has(
        &world.run(&["run", "--trace", "hi"]).ok().stderr,
        "[cli] session/event: handled it (emit from sessions, ",
    );
    assert_lacks(&world.run(&["run", "hi"]).ok().stderr, "trace:");
}

#[test]
fn a_trap_shows_the_panic_message_and_the_backtrace() {
    let ended = World::new()
        .insert(probe("p", json!({}), json!([])))
        .call("p", json!({ "acts": ["panic"] }));
    ended.fails_with(&[
        "misbehave.rs",
        "on purpose",
        "error: [p] backtrace:\n  at ",
        "\n  at probe::",
    ]);
}

#[test]
fn call_invokes_any_service_with_wave_arguments() {
    let world = World::new().insert(json!({ "id": "g", "name": plugin("greeter") }));
    let call = |args: &[&str]| world.run(&[&["call"], args].concat());
    assert_eq!(
        call(&["test:greeter/greeter", "greet", "a b"]).ok().stdout,
        "ok(\"hello a b from host>g with []\")\n"
    );
    let value = "{truth: true, small: (1, -2, 3, -4), large: (5, -6, 0.5), letter: 'é', text: \"\", bytes: [7], \
        shapes: [dot, box((1, 2))], maybe: some(some(calm)), marks: {bold}, outcome: err(9)}";
    assert_eq!(
        call(&["test:greeter/greeter@1.0.0", "echo", value]).ok().stdout,
        format!("{value}\n")
    );
    assert_has(
        &call(&[
            "cordis:harness/shell",
            "run",
            r#"{command: "echo hi", background: false}"#,
            "none",
        ])
        .ok()
        .stdout,
        r#"output: "hi\n""#,
    );
    assert_has(
        &call(&["cordis:harness/sessions", "open", "absent"]).fails_with(&[]).stdout,
        "err(failed(",
    );
    call(&["test:greeter/greeter", "echo", "7"]).fails_with(&["`value` cannot be `7`"]);
    call(&["test:greeter/greeter", "invite", "a", "b"])
        .fails_with(&["`owner` can only come from a plugin"]);
    call(&["cordis:harness/llm", "chat", "{}", "some(1)"]).fails_with(&["`on-chunk` cannot be"]);
    call(&["no:such/service", "f"]).fails_with(&["no entry provides `no:such/service`"]);
}
