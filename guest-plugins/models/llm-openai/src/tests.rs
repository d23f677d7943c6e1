use cordis_sdk::{
    Value,
    harness::{Chunk, Failure, Fault, Reply, Usage},
    json,
};
use llm_wire::{Encoder as _, Finished, Images, Protocol};

use crate::{reply::Completion, request::Encoder};

fn delta(delta: Value) -> Value {
    json!({ "choices": [{ "delta": delta }] })
}

fn finish(reason: &str) -> Value {
    json!({ "choices": [{ "delta": {}, "finish_reason": reason }] })
}

/// The reply of the model `m` in a stream that has no `[DONE]`, and the text shown meanwhile.
fn assemble(events: &[Value]) -> Result<(Reply, Value), Failure> {
    let (mut completion, mut chunk) = (Completion::default(), Chunk::default());
    events.iter().try_for_each(|event| completion.push(event, &mut chunk))?;
    let Finished { content, tokens, .. } = completion.finish("openai m", false)?;
    let usage = tokens.map(|own| Usage {
        input: own.input(),
        cached: own.cache_read,
        output: own.output,
        ..Usage::default()
    });
    Ok((Reply { content, usage, ..Reply::default() }, json!(chunk)))
}

/// The id, name and arguments of each call that the deltas in `parts` add up to.
fn calls(parts: &[Value]) -> Value {
    let events = parts.iter().map(|part| delta(json!({ "tool_calls": [part] })));
    let (reply, _) = assemble(&events.chain([finish("tool_calls")]).collect::<Vec<_>>()).unwrap();
    reply.content.tool_calls().map(|call| json!([call.id, call.name, call.arguments])).collect()
}

fn encode(config: Value, header: Value, messages: &[Value]) -> Value {
    let config = serde_json::from_value(config).unwrap();
    let mut encoder = Encoder::new(&config, &serde_json::from_value(header).unwrap()).unwrap();
    for message in messages {
        encoder
            .push(&serde_json::from_value(message.clone()).unwrap(), &Images::default())
            .unwrap();
    }
    serde_json::from_slice(&encoder.body().unwrap()).unwrap()
}

fn config() -> Value {
    json!({ "baseUrl": "https://a.test/v1", "model": "default" })
}

fn header(model: &str) -> Value {
    json!({ "model": model, "system": "", "tools": [] })
}

/// What `model` is sent for an earlier `reply`.
fn sent_to(model: &str, mut reply: Value) -> Value {
    reply["role"] = "assistant".into();
    encode(config(), header(model), &[reply])["messages"][0].take()
}

#[test]
fn deltas_add_up_to_a_reply_with_the_usage_that_follows_them() {
    let usage = json!({ "prompt_tokens": 9, "completion_tokens": 2, "prompt_tokens_details": { "cached_tokens": 4 } });
    let (reply, shown) = assemble(&[
        delta(json!({ "content": null, "reasoning_content": "Let ", "reasoning": "Let " })),
        delta(json!({ "reasoning": "me" })),
        delta(json!({ "content": "Hel" })),
        delta(json!({ "content": "lo" })),
        finish("stop"),
        json!({ "choices": [], "usage": usage }),
    ])
    .unwrap();
    assert_eq!(shown, json!({ "content": "Hello", "reasoning": "Let me" }));
    assert_eq!(reply.usage, Some(Usage { input: 9, cached: 4, output: 2, ..Usage::default() }));
    assert_eq!([reply.content.text(), reply.content.reasoning()], ["Hello", "Let me"]);
}

#[test]
fn a_reply_that_was_not_streamed_is_read_too() {
    let call = json!({ "id": "a", "function": { "name": "read", "arguments": { "n": 1 } } });
    let message = json!({ "content": "Hi", "tool_calls": [call] });
    let event = json!({ "choices": [{ "message": message, "finish_reason": "tool_calls" }] });
    let call = json!({ "id": "a", "name": "read", "arguments": r#"{"n":1}"# });
    assert_eq!(
        json!(assemble(&[event]).unwrap().0),
        json!({ "content": "Hi", "toolCalls": [call] })
    );
}

#[test]
fn the_pieces_of_interleaved_calls_are_joined_by_index() {
    let calls = calls(&[
        json!({ "index": 0, "id": "a", "function": { "name": "read", "arguments": "[1" } }),
        json!({ "index": 1, "id": "b", "function": { "name": "grep", "arguments": "[2" } }),
        json!({ "index": 0, "function": { "arguments": "]" } }),
        json!({ "index": 1, "id": "b", "function": { "name": "grep", "arguments": "]" } }),
    ]);
    assert_eq!(calls, json!([["a", "read", "[1]"], ["b", "grep", "[2]"]]));
}

#[test]
fn calls_with_one_index_or_none_are_told_apart_by_their_ids() {
    for index in [json!(0), json!(null)] {
        let calls = calls(&[
            json!({ "index": index, "id": "a", "function": { "name": "read", "arguments": "{}" } }),
            json!({ "index": index, "id": "b", "function": { "name": "read", "arguments": "{" } }),
            json!({ "index": index, "function": { "arguments": "}" } }),
        ]);
        assert_eq!(calls, json!([["a", "read", "{}"], ["b", "read", "{}"]]));
    }
}

#[test]
fn a_reply_that_does_not_end_well_is_a_failure() {
    for (last, expected) in [
        (finish(""), Fault::Transient),
        (finish("network_error"), Fault::Transient),
        (finish("length"), Fault::Length),
        (finish("content_filter"), Fault::Final),
        (finish("insufficient_system_resource"), Fault::Transient),
        (json!({ "choices": [{ "error": { "code": 413 } }] }), Fault::Overflow),
    ] {
        let failure = assemble(&[delta(json!({ "content": "Hi" })), last.clone()]).unwrap_err();
        assert_eq!(failure.code, expected, "{last}");
    }
}

#[test]
fn signed_reasoning_is_joined_and_goes_back_to_the_same_model_only() {
    let detail = |detail: Value| delta(json!({ "reasoning_details": [detail] }));
    let sealed = json!({ "type": "encrypted", "index": 0, "data": "x" });
    let (reply, _) = assemble(&[
        detail(json!({ "type": "text", "index": 0, "text": "Let ", "signature": "" })),
        detail(json!({ "type": "text", "index": 0, "text": "me", "signature": "s" })),
        detail(sealed.clone()),
        detail(sealed.clone()),
        delta(json!({ "content": "Hi" })),
        finish("stop"),
    ])
    .unwrap();
    let joined = json!({ "type": "text", "index": 0, "text": "Let me", "signature": "s" });
    assert_eq!(sent_to("m", json!(reply))["reasoning_details"], json!([joined, sealed, sealed]));
    assert_eq!(sent_to("other", json!(reply)), json!({ "role": "assistant", "content": "Hi" }));
}

#[test]
fn a_conversation_is_encoded_with_its_tools_and_with_malformed_arguments_emptied() {
    let tool =
        json!({ "name": "read", "description": "Reads", "parameters": { "type": "object" } });
    let header = json!({ "model": "m", "system": "Be brief", "tools": [tool] });
    let messages = [
        json!({ "role": "user", "content": "go", "source": "plugin" }),
        json!({ "role": "assistant", "toolCalls": [{ "id": "a", "name": "read", "arguments": "{oops" }] }),
        json!({ "role": "tool", "id": "a", "name": "read", "content": "bad", "isError": true }),
    ];
    let call =
        json!({ "type": "function", "id": "a", "function": { "name": "read", "arguments": "{}" } });
    let expected = json!({
        "model": "m",
        "stream": true,
        "stream_options": { "include_usage": true },
        "tools": [{ "type": "function", "function": tool }],
        "messages": [
            { "role": "system", "content": "Be brief" },
            { "role": "user", "content": "go" },
            { "role": "assistant", "content": "", "tool_calls": [call] },
            { "role": "tool", "tool_call_id": "a", "content": "bad" },
        ],
    });
    assert_eq!(encode(config(), header, &messages), expected);
}

#[test]
fn the_config_sets_the_token_limit_by_the_servers_name_for_it_and_changes_other_fields() {
    for (url, limit) in
        [("https://api.openai.com/v1", "max_completion_tokens"), ("https://a.test", "max_tokens")]
    {
        let body = json!({ "seed": 1, "stream_options": null });
        let config = json!({ "baseUrl": url, "model": "m", "maxTokens": 7, "body": body });
        let expected = json!({ "model": "m", "stream": true, limit: 7, "seed": 1, "messages": [] });
        assert_eq!(encode(config, header("m"), &[]), expected);
    }
}

#[test]
fn only_deepseek_is_sent_empty_reasoning_with_a_call() {
    let reply = json!({ "toolCalls": [{ "id": "a", "name": "read", "arguments": "{}" }] });
    assert_eq!(sent_to("deepseek-chat", reply.clone())["reasoning_content"], "");
    assert_eq!(sent_to("m", reply).get("reasoning_content"), None);
}

#[test]
fn reasoning_goes_back_in_the_form_in_which_it_came_and_to_no_other_model() {
    let thinking = json!({ "type": "thinking", "thinking": [{ "type": "text", "text": "Hm" }] });
    for (came, back) in [
        (
            json!({ "reasoning": "Hm" }),
            json!({ "role": "assistant", "content": "Hi", "reasoning": "Hm" }),
        ),
        (
            json!({ "reasoning_content": "Hm" }),
            json!({ "role": "assistant", "content": "Hi", "reasoning_content": "Hm" }),
        ),
        (
            json!({ "content": [thinking] }),
            json!({ "role": "assistant", "content": [thinking, { "type": "text", "text": "Hi" }] }),
        ),
    ] {
        let text = delta(json!({ "content": [{ "type": "text", "text": "Hi" }] }));
        let (reply, shown) = assemble(&[delta(came), text, finish("stop")]).unwrap();
        assert_eq!(shown, json!({ "content": "Hi", "reasoning": "Hm" }));
        assert_eq!(sent_to("m", json!(reply)), back);
        assert_eq!(sent_to("other", json!(reply)), json!({ "role": "assistant", "content": "Hi" }));
    }
}
