//! The second protocol, against a server on loopback.

use crate::support::{server::*, *};

const KEY: &str = "sk-ant-0123456789abcdefghij";

fn events(events: &[Value]) -> String {
    let events: String = events
        .iter()
        .map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap()))
        .collect();
    response(200, "content-type: text/event-stream\r\n", &events)
}

/// Each block is how it starts, and its deltas.
fn reply(blocks: &[(Value, Vec<Value>)], stop_reason: &str) -> String {
    let usage = json!({ "input_tokens": 5, "cache_read_input_tokens": 90, "cache_creation_input_tokens": 5, "output_tokens": 1 });
    let mut all = vec![
        json!({ "type": "message_start", "message": { "content": [], "stop_reason": null, "usage": usage } }),
        json!({ "type": "ping" }),
    ];
    for (index, (block, deltas)) in blocks.iter().enumerate() {
        all.push(json!({ "type": "content_block_start", "index": index, "content_block": block }));
        all.extend(
            deltas.iter().map(
                |delta| json!({ "type": "content_block_delta", "index": index, "delta": delta }),
            ),
        );
        all.push(json!({ "type": "content_block_stop", "index": index }));
    }
    all.push(json!({ "type": "message_delta", "delta": { "stop_reason": stop_reason }, "usage": { "input_tokens": null, "output_tokens": 7 } }));
    all.push(json!({ "type": "message_stop" }));
    events(&all)
}

fn text(text: &str) -> (Value, Vec<Value>) {
    (json!({ "type": "text", "text": "" }), vec![json!({ "type": "text_delta", "text": text })])
}

fn thinks_and_calls() -> String {
    let piece = |json| json!({ "type": "input_json_delta", "partial_json": json });
    let call = |id, name| json!({ "type": "tool_use", "id": id, "name": name, "input": {} });
    let thought = vec![
        json!({ "type": "thinking_delta", "thinking": "Hm" }),
        json!({ "type": "signature_delta", "signature": "signed" }),
    ];
    let blocks = [
        (json!({ "type": "thinking", "thinking": "" }), thought),
        text("Looking."),
        (call("toolu_1", "bash"), vec![piece(""), piece("{\"command\":"), piece("\"echo é\"}")]),
        (call("toolu_2", "nope"), vec![piece("")]),
    ];
    reply(&blocks, "tool_use")
}

fn entry(id: &str, server: &Server) -> Value {
    json!({ "id": id, "name": "builtin:llm-anthropic", "config": { "baseUrl": server.url(""), "model": "claude", "apiKeyEnv": "KEY" } })
}

fn asking(server: &Server) -> World {
    World::new()
        .env("KEY", KEY)
        .patch(entry("llm", server))
        .configure("retry", json!({ "delayMs": 1 }))
}

#[test]
fn a_tool_call_goes_there_and_back_with_its_signed_reasoning() {
    let model = Server::model(vec![thinks_and_calls(), reply(&[text("Done.")], "end_turn")]);
    let world = asking(&model);
    assert_eq!(world.run(&["run", "--yes", "--model", "newer", "go"]).ok().stdout, "Done.\n");
    let (first, second) = (model.request(0), model.request(1));
    assert!(first.head.starts_with("POST /v1/messages ") && !first.head.contains("authorization"));
    assert_has(&first.head, &format!("x-api-key: {KEY}\r\n"));
    assert_has(&first.head, "anthropic-version: 2023-06-01\r\n");
    assert!(second.body.starts_with(first.body.strip_suffix("]}").unwrap()));

    let sent = second.json();
    assert_eq!(
        (&sent["model"], &sent["max_tokens"], &sent["tools"][1]["input_schema"]["type"]),
        (&json!("newer"), &json!(16384), &json!("object"))
    );
    assert_has(sent["system"].as_str().unwrap(), "How to work:");
    assert_eq!(
        sent["messages"][1]["content"],
        json!([
            { "type": "thinking", "thinking": "Hm", "signature": "signed" },
            { "type": "text", "text": "Looking." },
            { "type": "tool_use", "id": "toolu_1", "name": "bash", "input": { "command": "echo é" } },
            { "type": "tool_use", "id": "toolu_2", "name": "nope", "input": {} },
        ])
    );
    let results = &sent["messages"][2]["content"];
    assert_eq!(
        results[0],
        json!({ "type": "tool_result", "tool_use_id": "toolu_1", "content": "é\n[exit code: 0]", "is_error": false })
    );
    assert_eq!(results[1]["is_error"], true);
    assert_eq!(
        world.logged("assistant/message", "usage")[0],
        r#"{"input":100,"cached":90,"output":7,"window":128000}"#
    );
}

#[test]
fn one_conversation_moves_between_the_protocols() {
    let odd = calls(&[("glob", json!({ "pattern": "*" }))]).replace("c0", "functions.glob:0");
    let openai = Server::model(vec![odd.clone(), odd, says("one"), says("three")]);
    let anthropic = Server::model(vec![thinks_and_calls(), reply(&[text("two")], "end_turn")]);
    let world = World::new().env("KEY", KEY).asking(&openai).insert(entry("other", &anthropic));
    world.run_with(&["serve", "--yes"], "a\n/model claude\nb\n/model llm\nc\n").ok();

    let sent = anthropic.request(0).json();
    let id = |at: usize, key: &str| sent["messages"][at]["content"][0][key].as_str().unwrap();
    assert_eq!(
        [id(1, "id"), id(2, "tool_use_id"), id(3, "id"), id(4, "tool_use_id")],
        ["functions_glob_0", "functions_glob_0", "functions_glob_0_1", "functions_glob_0_1"]
    );
    openai.request(3).assert_paired();
    assert_lacks(&openai.request(3).body, "Hm");
    assert_lacks(&openai.request(3).body, "signed");
}

#[test]
fn half_an_answer_is_never_a_success_here_either() {
    let whole = reply(&[text("Half")], "end_turn");
    let cut = whole.split("event: message_delta").next().unwrap();
    let overloaded = json!({ "type": "error", "error": { "type": "overloaded_error", "message": "Overloaded" } });
    let unknown = json!({ "type": "error", "error": { "type": "authentication_error", "message": "invalid x-api-key" } });
    for (answer, why, requests) in [
        (cut.to_owned(), "cut short", 6),
        (format!("{cut}event: error\ndata: {overloaded}\n\n"), "Overloaded", 6),
        (response(529, "", &overloaded.to_string()), "529: Overloaded", 6),
        (reply(&[text("Half")], "max_tokens"), "token limit", 1),
        (reply(&[text("Half")], "refusal"), "refusal", 1),
        (reply(&[], "end_turn"), "an empty reply", 6),
        (response(401, "", &unknown.to_string()), "invalid x-api-key\n  Check the key in KEY", 1),
    ] {
        let model = Server::model(vec![answer]);
        assert_eq!(asking(&model).run(&["run", "go"]).fails_with(&[why]).stdout, "");
        assert_eq!(model.requests().len(), requests, "{why}");
    }
}

#[test]
fn the_blocks_of_a_stored_reply_go_back_in_their_order() {
    let model = Server::model(vec![reply(&[text("Done.")], "end_turn")]);
    let world = asking(&model);
    world.write("../home/sessions/old.jsonl", include_str!("../fixtures/session-v1-blocks.jsonl"));
    world.run(&["run", "--resume", "old", "Go on"]).ok();
    let messages = &model.request(0).json()["messages"];
    let kinds =
        messages[1]["content"].as_array().unwrap().iter().map(|block| block["type"].clone());
    assert_eq!(
        kinds.collect::<Value>(),
        json!(["text", "tool_use", "tool_use"]),
        "its thinking was for another prompt"
    );
    assert_has(
        messages[0]["content"][0]["text"].as_str().unwrap(),
        "was left out, because this model is not set up to take images.]\nWhat is this?",
    );
    assert_lacks(&model.request(0).body, "deniedBy");
}
