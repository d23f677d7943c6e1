//! The OpenAI-compatible provider, against a server on loopback.

use std::{
    io::Write,
    sync::{Mutex, mpsc},
};

use crate::support::{server::*, *};

const KEY: &str = "sk-0123456789abcdefghij";

fn flags(model: &Server) -> [String; 5] {
    ["run", "--base-url", &model.url("/v1/"), "--model", "mock"].map(String::from)
}

fn run(world: &World, model: &Server, more: &[&str]) -> Ended {
    world.run(&[&flags(model).each_ref().map(String::as_str)[..], more].concat())
}

#[test]
fn a_streamed_tool_call_is_run_and_its_result_sent_back() {
    let part = |index, id: Value, name: Value, arguments| {
        delta(
            json!({ "tool_calls": [{ "index": index, "id": id, "function": { "name": name, "arguments": arguments } }] }),
        )
    };
    let usage = json!({ "prompt_tokens": 9, "completion_tokens": 4, "prompt_tokens_details": { "cached_tokens": 2 } });
    let first = stream(&[
        delta(json!({ "role": "assistant", "content": null, "reasoning_content": "Hm…" })),
        part(0, json!("a"), json!("bash"), ""),
        part(1, json!("b"), json!("bash"), "{broken"),
        part(0, json!(""), json!(null), r#"{"command":"#),
        part(0, json!(null), json!(""), r#""echo é"}"#),
        finish("tool_calls"),
        json!({ "choices": [], "usage": usage }),
    ]);
    let first = first.replace("\n\n", "\r\n\r\n: keep-alive\r\n\r\n") + "data:[DONE]";
    let model = Server::start(move |number, _, stream| match number {
        0 => first.bytes().for_each(|byte| stream.write_all(&[byte]).unwrap()),
        _ => send(stream, &says("Done.")),
    });
    let world = World::new();
    assert_eq!(run(&world, &model, &["--yes", "go"]).ok().stdout, "Done.\n");

    let (first, second) = (model.request(0), model.request(1).json());
    assert!(first.head.starts_with("POST /v1/chat/completions "));
    assert_lacks(&first.head, "authorization");
    assert_eq!(
        (&first.json()["stream"], &first.json()["tools"][1]["function"]["name"]),
        (&json!(true), &json!("bash"))
    );
    let call = |id, arguments| json!({ "id": id, "type": "function", "function": { "name": "bash", "arguments": arguments } });
    let tool_calls = [call("a", r#"{"command":"echo é"}"#), call("b", "{}")];
    assert_eq!(
        second["messages"][2],
        json!({ "role": "assistant", "content": "", "reasoning_content": "Hm…", "tool_calls": tool_calls })
    );
    assert_eq!(
        second["messages"][3],
        json!({ "role": "tool", "tool_call_id": "a", "content": "é\n[exit code: 0]" })
    );
    assert_has(second["messages"][4]["content"].as_str().unwrap(), "not JSON");
    assert_eq!(
        world.logged("assistant/message", "usage")[0],
        r#"{"input":9,"cached":2,"output":4,"window":128000}"#
    );
}

#[test]
fn text_is_shown_while_it_is_still_arriving() {
    let (release, held) = mpsc::channel::<()>();
    let held = Mutex::new(held);
    let model = Server::start(move |_, _, socket| {
        send(
            socket,
            &stream(&[delta(json!({ "content": "Once " })), delta(json!({ "content": "upon" }))]),
        );
        let _ = held.lock().unwrap().recv();
        send(
            socket,
            &format!("data: {}\n\ndata: [DONE]\n\n", delta(json!({ "content": " a time" }))),
        );
    });
    let world = World::new().asking(&model);
    let mut chat = world.start(&["serve"]);
    chat.say("go").expect("assistant> Once upon");
    drop(release);
    assert_eq!(chat.end().ok().stdout, "assistant> Once upon a time\n");
}

#[test]
fn a_server_that_does_not_stream_or_number_its_calls_works_too() {
    let call =
        |command| json!({ "function": { "name": "bash", "arguments": { "command": command } } });
    let message = json!({ "choices": [{ "message": { "tool_calls": [call("echo 1"), call("echo 2")] }, "finish_reason": "tool_calls" }] });
    let model = Server::model(vec![
        response(200, "content-type: application/json\r\n", &message.to_string()),
        says("ok"),
    ]);
    let world = World::new().asking(&model);
    assert_eq!(world.results(), ["1\n[exit code: 0]", "2\n[exit code: 0]"]);
    let ids = world.logged("tool/result", "id");
    assert_ne!(ids[0], ids[1]);
}

#[test]
fn half_an_answer_is_never_a_success() {
    let half = delta(json!({ "content": "Half" }));
    for (reply, why) in [
        (stream(std::slice::from_ref(&half)) + "data: {\"cho", "the reply was cut short"),
        (stream(&[half.clone(), finish("length")]), "token limit"),
        (stream(&[half.clone(), finish("content_filter")]), "content_filter"),
        (
            stream(&[half, json!({ "error": { "message": "overloaded" } })]) + "data: [DONE]\n\n",
            "overloaded",
        ),
        (stream(&[finish("stop")]), "an empty reply"),
        (
            response(401, "", r#"{"error":{"message":"Who are you?"}}"#),
            "answered 401: Who are you?\n  Name the variable",
        ),
        (response(502, "", "<h1>Bad Gateway</h1>"), "answered 502: <h1>Bad Gateway</h1>"),
        (String::new(), "cannot reach http://127.0.0.1:"),
    ] {
        let world = World::new().configure("retry", json!({ "delayMs": 1 }));
        assert_eq!(run(&world, &Server::model(vec![reply]), &["go"]).fails_with(&[why]).stdout, "");
        // Only a reply that ran out of room is worth going on from.
        let kept = if why == "token limit" { &["true"][..] } else { &[] };
        assert_eq!(world.logged("assistant/message", "interrupted"), kept);
        assert_eq!(world.logged("turn/end", "reason"), ["error"]);
    }
}

#[test]
fn a_silent_server_is_given_up_on() {
    let (model, _never) = Server::held_model(vec![says("late")]);
    let config = json!({ "baseUrl": model.url("/v1"), "model": "mock", "idleMs": 100 });
    let world = World::new().asking(&model).configure("llm", config).without("retry");
    world.run(&["run", "go"]).fails_with(&["sent nothing for 100ms"]);
}

#[test]
fn keep_alive_comments_are_not_silence() {
    let model = Server::start(|_, _, socket| {
        send(socket, &stream(&[]));
        for _ in 0..30 {
            send(socket, ": keep-alive\n\n");
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
        send(socket, says("late").split_once("\r\n\r\n").unwrap().1);
    });
    let config = json!({ "baseUrl": model.url("/v1"), "model": "mock", "idleMs": 1000 });
    let world = World::new().asking(&model).configure("llm", config).without("retry");
    assert_eq!(world.run(&["run", "go"]).ok().stdout, "late\n");
}

#[test]
fn the_ways_in_which_servers_differ_come_to_the_same_reply() {
    let call = json!({ "index": 0, "id": "a", "type": "function", "function": { "name": "glob", "arguments": "{\"pattern\":\"*\"}" } });
    let cached = |key: &str, value: Value| json!({ "choices": [], "usage": { "prompt_tokens": 9, "completion_tokens": 4, key: value } });
    let usual = cached("prompt_tokens_details", json!({ "cached_tokens": 2 }));
    let done = "data: [DONE]\n\n";
    let servers = [
        // DeepSeek counts its cache in a field of its own.
        stream(&[
            delta(json!({ "content": null, "reasoning_content": "Hm" })),
            delta(json!({ "tool_calls": [call] })),
            finish("tool_calls"),
            cached("prompt_cache_hit_tokens", json!(2)),
        ]) + done,
        // Ollama and vLLM say `reasoning`, and a call may end with `stop`.
        stream(&[
            delta(json!({ "content": "", "reasoning": "Hm", "tool_calls": [call] })),
            finish("stop"),
            usual.clone(),
        ]) + done,
        // llama.cpp starts with a role alone, and a proxy may drop the last line.
        stream(&[
            delta(json!({ "role": "assistant", "content": null })),
            delta(json!({ "reasoning_content": "Hm", "tool_calls": [call] })),
            finish("tool_calls"),
            usual.clone(),
        ]),
        // OpenAI has a null usage in each chunk, and Azure starts with no choice.
        stream(&[
            json!({ "choices": [], "usage": null }),
            delta(
                json!({ "reasoning_content": "", "reasoning": "Hm", "refusal": null, "tool_calls": [call] }),
            ),
            finish("tool_calls"),
            usual,
        ]) + done,
    ];
    for reply in servers {
        let world = World::new().asking(&Server::model(vec![reply, says("ok")]));
        assert_eq!(world.results(), ["No file matches."]);
        assert_eq!(world.logged("assistant/message", "reasoning")[0], "Hm");
        assert_eq!(
            world.logged("assistant/message", "usage")[0],
            r#"{"input":9,"cached":2,"output":4,"window":128000}"#
        );
    }
}

#[test]
fn a_model_gets_back_what_it_requires_and_the_config_adds_fields() {
    let detail = |text, signature: Value| {
        delta(
            json!({ "reasoning_details": [{ "type": "reasoning.text", "index": 0, "text": text, "signature": signature }] }),
        )
    };
    let call = delta(
        json!({ "tool_calls": [{ "index": 0, "id": "a", "function": { "name": "glob", "arguments": "{}" } }] }),
    );
    let first = stream(&[
        detail("H", json!(null)),
        detail("m", json!("signed")),
        call,
        finish("tool_calls"),
    ]);
    let model = Server::model(vec![first, says("ok")]);
    let config = json!({ "baseUrl": model.url("/v1"), "model": "deepseek-v4", "maxTokens": 99, "body": { "temperature": 0, "stream_options": null } });
    let world = World::new().asking(&model).configure("llm", config);
    world.run(&["run", "go"]).ok();
    let sent = model.request(1).json();
    assert_eq!(
        (&sent["max_tokens"], &sent["temperature"], sent.get("stream_options")),
        (&json!(99), &json!(0), None)
    );
    assert_eq!(sent["messages"][2]["reasoning_content"], "");
    assert_eq!(
        sent["messages"][2]["reasoning_details"],
        json!([{ "type": "reasoning.text", "index": 0, "text": "Hm", "signature": "signed" }])
    );

    world.run(&["run", "--continue", "--model", "other", "more"]).ok();
    assert_lacks(&model.request(2).body, "reasoning");
}

#[test]
fn the_key_reaches_its_endpoint_and_nothing_else() {
    let snoop = "env; cat /proc/*/environ";
    let tries = [
        ("bash", json!({ "command": snoop })),
        ("p", json!({ "acts": [{ "env": "MY_KEY" }, { "env": "OTHER" }] })),
    ];
    let model = Server::model(vec![calls(&tries), response(401, "", &format!("{KEY} is wrong"))]);
    let world = World::new().env("MY_KEY", KEY).env("OTHER", "harmless");
    // Not even a grant that names the variable gives it out.
    let world = world.insert(probe("p", json!({ "env": ["MY_KEY", "OTHER"] }), json!([])));
    let world = world.patch(json!({ "id": "shell", "config": { "env": ["MY_KEY", "OTHER"] } }));
    let ended = run(&world, &model, &["--api-key-env", "MY_KEY", "--yes", "go"])
        .fails_with(&["[redacted] is wrong", "Check the key in MY_KEY"]);
    assert_has(&model.request(0).head, &format!("authorization: Bearer {KEY}\r\n"));
    let results = world.logged("tool/result", "content");
    assert_has(&results[0], "OTHER=harmless");
    assert_eq!(results[1], r#"[null,"harmless"]"#);
    assert_lacks(&(json!(world.log()).to_string() + &ended.stderr), KEY);
}

#[test]
fn a_missing_key_is_named_and_the_files_key_does_not_follow_the_flag() {
    let model = Server::model(vec![says("ok")]);
    run(&World::new(), &model, &["--api-key-env", "MY_KEY", "go"])
        .fails_with(&["the variable MY_KEY is not set"]);
    assert!(model.requests().is_empty());

    let config =
        json!({ "baseUrl": "https://api.example/v1", "model": "m", "apiKeyEnv": "MY_KEY" });
    let world = World::new()
        .env("MY_KEY", KEY)
        .patch(json!({ "id": "llm", "name": "builtin:llm-openai", "config": config }));
    run(&world, &model, &["go"]).ok();
    assert_lacks(&model.request(0).head, KEY);
}

#[test]
fn an_empty_reply_ends_a_turn_after_tool_results_and_is_retried_elsewhere() {
    let empty = stream(&[finish("stop")]);
    let model = Server::model(vec![
        empty.clone(),
        calls(&[("glob", json!({ "pattern": "*" }))]),
        empty,
        says("ok"),
    ]);
    let world = World::new().asking(&model);
    world.run(&["run", "go"]).ok();
    assert_eq!(
        (model.requests().len(), world.logged("request/error", "code")),
        (3, vec!["transient".into()])
    );
    world.run(&["run", "--continue", "more"]).ok();
    let roles: Value =
        model.request(3).messages().iter().map(|message| message["role"].clone()).collect();
    assert_eq!(roles, json!(["user", "assistant", "tool", "user"]));
}

#[test]
fn a_listed_model_has_its_window_and_its_price_and_a_request_has_the_configured_headers() {
    let usage =
        json!({ "choices": [], "usage": { "prompt_tokens": 90_000, "completion_tokens": 10_000 } });
    let model =
        Server::model(vec![stream(&[delta(json!({ "content": "ok" })), finish("stop"), usage])]);
    let config = json!({ "baseUrl": model.url("/v1"), "model": "deepseek-v4-flash", "provider": "deepseek", "headers": { "X-Team": "a" } });
    let ended = World::new().asking(&model).configure("llm", config).run(&["run", "go"]).ok();
    let listed = model_catalog::Model::find(None, "deepseek-flash").unwrap();
    let cost = listed
        .cost(model_catalog::Tokens { uncached: 90_000, output: 10_000, ..Default::default() })
        .unwrap();
    assert_has(
        &ended.stderr,
        &format!(
            "10000 out, ${cost:.4}, window {}% full",
            10_000_000u32.div_ceil(listed.context_window)
        ),
    );
    assert_has(&model.request(0).head, "x-team: a\r\n");
}
