//! `runtime mcp`, to the official SDKs and on the wire.

use std::process::Command;

use crate::support::*;

/// `write` is a name that needs approval.
const TOOLS: &str = "export function apply(ctx) {
  console.log('this is not protocol')
  const parameters = { type: 'object', properties: { text: { type: 'string' } }, required: ['text'] }
  ctx.tools.register({ name: 'shout', description: 'Upper-case.', parameters, execute: ({ text }) => text.toUpperCase() })
  ctx.tools.register({ name: 'write', description: 'Pretend.', parameters, execute: ({ text }) => `wrote ${text}` })
}";

fn through_each_transport_and_version(file: &str) {
    for (mode, version) in [("legacy", "2025-11-25"), ("auto", "2026-07-28")] {
        for is_http in [false, true] {
            let Some(mut client) = peer(file).filter(|_| has_scripts()) else { return };
            let world = World::new();
            world.write("tools.js", TOOLS);
            let script = world.path("tools.js").display().to_string();
            client.args([mode, &script]);
            let server = is_http.then(|| world.serve(&["mcp", "--plugin", &script]));
            match &server {
                Some((_, api)) => {
                    client.arg(format!("http://{}/mcp?token={}", api.host, api.token))
                }
                None => client
                    .arg(format!("CORDIS_HOME={}", world.path("../home").display()))
                    .args([env!("CARGO_BIN_EXE_runtime"), "mcp", "--plugin", &script]),
            };
            let expected = json!({
                "version": version,
                "tools": ["shout", "write"],
                "calls": [["HI", false], ["wrote yes", false], ["denied: the user did not approve this call", true]],
                "asked": [r#"Allow write {"text":"yes"}?"#, r#"Allow write {"text":"no"}?"#],
                "reloaded": ["write", "yell"],
            });
            assert_eq!(
                Live::start(client).end().ok().json_lines(),
                [expected],
                "{mode}, HTTP: {is_http}"
            );
        }
    }
}

#[test]
fn the_python_sdk_lists_calls_approves_and_hears_of_a_reload() {
    through_each_transport_and_version("client.py");
}

#[test]
fn the_typescript_sdk_lists_calls_approves_and_hears_of_a_reload() {
    through_each_transport_and_version("client.js");
}

/// A client with no capabilities.
struct Wire(Live, u32);

impl Wire {
    fn open(command: Command) -> Self {
        let mut wire = Self(Live::start(command), 0);
        wire.ask("initialize", json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "test", "version": "1" } }));
        wire.tell(json!({ "method": "notifications/initialized" }));
        wire
    }

    fn tell(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.0.say(&message.to_string());
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.1 += 1;
        self.tell(json!({ "id": self.1, "method": method, "params": params }));
        format!("{{{}", self.0.line_after(&format!(r#""id":{},"#, self.1)))
            .parse::<Value>()
            .unwrap()["result"]
            .take()
    }

    fn call(&mut self, name: &str, arguments: Value) -> String {
        self.ask("tools/call", json!({ "name": name, "arguments": arguments }))["content"][0]["text"].as_str().unwrap().into()
    }

    fn names(&mut self) -> Vec<String> {
        self.ask("tools/list", json!({}))["tools"]
            .as_array()
            .unwrap()
            .iter()
            .map(|tool| tool["name"].as_str().unwrap().into())
            .collect()
    }
}

#[test]
fn with_no_config_named_there_are_only_the_given_plugins() {
    let world = World::new();
    world.write("cordis.yml", "- name: ./not-ours.wasm");
    world.run(&["mcp"]).fails_with(&["no tools to offer", "--plugin FILE"]);
    let mut wire = Wire::open(world.command(&["mcp", "--plugin", &plugin("tool-date")]));
    assert_eq!(wire.names(), ["date"]);
    assert_has(&wire.call("bash", json!({ "command": "true" })), "unknown tool");
    assert_lacks(&wire.0.end().ok().stderr, "warning");
}

#[test]
fn a_config_is_offered_with_its_policies_and_a_client_that_cannot_be_asked_is_denied() {
    let allow = json!({ "allow": [{ "tool": "bash", "arguments": { "command": "echo *" } }] });
    // A second chat would read the input and write to the output, if it could.
    let chat = json!({ "id": "lister", "name": "builtin:cli" });
    let world =
        World::new().insert(json!({ "name": "builtin:rules", "config": allow })).insert(chat);
    world.init();
    let mut wire = Wire::open(world.command(&["mcp", "cordis.yml"]));
    let names = wire.names();
    assert!(names.contains(&"grep".into()) && !names.contains(&"subagent".into()), "{names:?}");
    assert_eq!(wire.call("bash", json!({ "command": "echo hi" })), "hi\n[exit code: 0]");
    assert_has(
        &wire.call("bash", json!({ "command": "touch made" })),
        "the client has no elicitation",
    );
    assert!(!world.path("made").exists());
    assert_has(&wire.call("read", json!({ "file_path": "../patch.yml" })), "outside the workspace");
    assert!(wire.0.end().ok().json_lines().iter().all(|line| line["jsonrpc"] == "2.0"));
    assert_eq!(world.logs().len(), 0);
}

#[test]
fn what_a_plugin_writes_to_the_terminal_does_not_reach_the_protocol() {
    let world = World::new().insert(probe("p", json!({ "terminal": true }), json!([])));
    let mut wire = Wire::open(world.command(&["mcp"]));
    wire.call("p", json!({ "acts": [{ "write": "noise\n" }] }));
    let ended = wire.0.end().ok();
    assert_has(&ended.stderr, "noise");
    assert_lacks(&ended.stdout, "noise");
}

#[test]
fn a_cancelled_call_is_stopped() {
    let world = World::new();
    world.init();
    let mut wire = Wire::open(world.command(&["mcp", "--yes", "cordis.yml"]));
    let arguments = json!({ "command": "flock lock sh -c 'touch began; sleep 600'" });
    wire.tell(json!({ "id": "slow", "method": "tools/call", "params": { "name": "bash", "arguments": arguments } }));
    eventually(|| world.path("began").exists().then_some(())).unwrap();
    wire.tell(json!({ "method": "notifications/cancelled", "params": { "requestId": "slow" } }));
    assert_eq!(
        wire.call("bash", json!({ "command": "flock lock echo free" })),
        "free\n[exit code: 0]"
    );
}

#[test]
fn on_http_it_needs_the_token() {
    let (_live, api) = World::new().serve(&["mcp", "--plugin", &plugin("tool-date")]);
    assert_eq!(api.bare("POST /mcp", &format!("host: {}\r\n", api.host), "").status, 401);
    assert_eq!(api.send("POST /mcp", "origin: http://other.example\r\n", "{}").status, 403);
}
