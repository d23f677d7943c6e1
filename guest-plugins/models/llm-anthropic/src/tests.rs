use cordis_sdk::{
    Value,
    harness::{Chunk, Failure, Fault, Message, Reply, Usage},
    json,
};
use llm_wire::{Encoder as _, Finished, Images, Protocol};

use crate::{reply::Blocks, request::Encoder};

fn start(index: u64, block: Value) -> Value {
    json!({ "type": "content_block_start", "index": index, "content_block": block })
}

fn delta(index: u64, kind: &str, field: &str, text: &str) -> Value {
    json!({ "type": "content_block_delta", "index": index, "delta": { "type": kind, field: text } })
}

fn stop(reason: &str) -> Value {
    json!({ "type": "message_delta", "delta": { "stop_reason": reason }, "usage": { "output_tokens": 7 } })
}

/// The reply of the model `m`, and the text that was shown while it streamed.
fn assemble(events: &[Value]) -> Result<(Reply, Value), Failure> {
    let (mut blocks, mut chunk) = (Blocks::default(), Chunk::default());
    events.iter().try_for_each(|event| blocks.push(event, &mut chunk))?;
    let origin = encoder(json!({ "model": "m", "system": "", "tools": [] })).origin();
    let Finished { content, tokens, .. } = blocks.finish(&origin, false)?;
    let usage = tokens.map(|own| Usage {
        input: own.input(),
        cached: own.cache_read,
        output: own.output,
        ..Usage::default()
    });
    Ok((Reply { content, usage, ..Reply::default() }, json!(chunk)))
}

fn encoder(header: Value) -> Encoder {
    let config = serde_json::from_value(json!({ "baseUrl": "", "model": "default" })).unwrap();
    Encoder::new(&config, &serde_json::from_value(header).unwrap()).unwrap()
}

fn encode(header: Value, messages: &[Message]) -> Value {
    let mut encoder = encoder(header);
    messages.iter().for_each(|message| encoder.push(message, &Images::default()).unwrap());
    serde_json::from_slice(&encoder.body().unwrap()).unwrap()
}

fn sent_to(model: &str, messages: &[Message]) -> Value {
    encode(json!({ "model": model, "system": "", "tools": [] }), messages)["messages"].take()
}

fn messages(json: Value) -> Vec<Message> {
    serde_json::from_str(&json.to_string()).unwrap()
}

/// A stream in which thinking, text and calls alternate.
fn interleaved_events() -> Vec<Value> {
    vec![
        start(0, json!({ "type": "thinking", "thinking": "" })),
        delta(0, "thinking_delta", "thinking", "Let "),
        delta(0, "thinking_delta", "thinking", "me."),
        delta(0, "signature_delta", "signature", "s1"),
        start(1, json!({ "type": "text", "text": "" })),
        delta(1, "text_delta", "text", "One."),
        start(2, json!({ "type": "tool_use", "id": "a", "name": "read", "input": {} })),
        delta(2, "input_json_delta", "partial_json", r#"{"n":"#),
        json!({ "type": "ping" }),
        delta(2, "input_json_delta", "partial_json", "1}"),
        start(3, json!({ "type": "redacted_thinking", "data": "sealed" })),
        start(4, json!({ "type": "thinking", "thinking": "", "signature": "" })),
        delta(4, "thinking_delta", "thinking", "More."),
        delta(4, "signature_delta", "signature", "s2"),
        start(5, json!({ "type": "text", "text": "Two." })),
        start(6, json!({ "type": "tool_use", "id": "b", "name": "list", "input": {} })),
        delta(6, "input_json_delta", "partial_json", ""),
        stop("tool_use"),
    ]
}

/// The blocks that [`interleaved_events`] add up to.
fn interleaved_blocks() -> [Value; 7] {
    [
        json!({ "type": "thinking", "thinking": "Let me.", "signature": "s1" }),
        json!({ "type": "text", "text": "One." }),
        json!({ "type": "tool_use", "id": "a", "name": "read", "input": { "n": 1 } }),
        json!({ "type": "redacted_thinking", "data": "sealed" }),
        json!({ "type": "thinking", "thinking": "More.", "signature": "s2" }),
        json!({ "type": "text", "text": "Two." }),
        json!({ "type": "tool_use", "id": "b", "name": "list", "input": {} }),
    ]
}

/// That reply as it was assembled, and as it is after a trip through JSON.
fn interleaved_replies() -> [Vec<Message>; 2] {
    let reply = Message::Assistant(assemble(&interleaved_events()).unwrap().0);
    [vec![reply.clone()], messages(json!([reply]))]
}

#[test]
fn text_and_thinking_are_shown_while_they_stream() {
    let (_, shown) = assemble(&interleaved_events()).unwrap();
    assert_eq!(shown, json!({ "content": "One.Two.", "reasoning": "Let me.More." }));
}

#[test]
fn interleaved_blocks_go_back_in_their_order() {
    for reply in interleaved_replies() {
        let expected = json!([{ "role": "assistant", "content": interleaved_blocks() }]);
        assert_eq!(sent_to("m", &reply), expected);
    }
}

#[test]
fn another_model_is_sent_the_text_and_the_calls_but_no_thinking() {
    let [_, one, read, _, _, two, list] = interleaved_blocks();
    for reply in interleaved_replies() {
        assert_eq!(sent_to("other", &reply)[0]["content"], json!([one, read, two, list]));
    }
}

#[test]
fn a_reply_that_was_not_streamed_is_the_same_as_one_that_was() {
    let whole =
        json!({ "type": "message", "content": interleaved_blocks(), "stop_reason": "tool_use" });
    assert_eq!(assemble(&[whole]).unwrap(), assemble(&interleaved_events()).unwrap());
}

#[test]
fn the_input_includes_cached_tokens_and_a_later_count_replaces_an_earlier_one() {
    let usage = json!({ "input_tokens": 1, "cache_creation_input_tokens": 20, "cache_read_input_tokens": 300, "output_tokens": 1 });
    let start = json!({ "type": "message_start", "message": { "usage": usage } });
    let (reply, _) = assemble(&[start, stop("end_turn")]).unwrap();
    assert_eq!(reply.usage, Some(Usage { input: 321, cached: 300, output: 7, ..Usage::default() }));
}

#[test]
fn a_reply_that_does_not_end_well_is_a_failure() {
    for (last, expected) in [
        (json!({ "type": "ping" }), Fault::Transient),
        (stop("max_tokens"), Fault::Length),
        (stop("model_context_window_exceeded"), Fault::Overflow),
        (stop("refusal"), Fault::Final),
    ] {
        let events = [start(0, json!({ "type": "text", "text": "Hi" })), last.clone()];
        assert_eq!(assemble(&events).unwrap_err().code, expected, "{last}");
    }
}

#[test]
fn a_conversation_is_encoded_with_alternating_roles_and_no_blank_text() {
    let tool =
        json!({ "name": "read", "description": "Reads", "parameters": { "type": "object" } });
    let header = json!({ "model": "m", "system": "Be brief", "tools": [tool] });
    let messages = messages(json!([
        { "role": "user", "content": "go" },
        { "role": "assistant", "content": " \n", "reasoning": "unsigned" },
        { "role": "user", "content": "on" },
        { "role": "assistant", "toolCalls": [{ "id": "a", "name": "read", "arguments": "{oops" }] },
        { "role": "tool", "id": "a", "name": "read", "content": "bad", "isError": true },
        { "role": "user", "content": "again" },
    ]));
    let text = |text| json!({ "type": "text", "text": text });
    let call = json!({ "type": "tool_use", "id": "a", "name": "read", "input": {} });
    let result =
        json!({ "type": "tool_result", "tool_use_id": "a", "content": "bad", "is_error": true });
    let expected = json!({
        "model": "m",
        "stream": true,
        "max_tokens": 16_384,
        "cache_control": { "type": "ephemeral" },
        "tools": [{ "name": "read", "description": "Reads", "input_schema": { "type": "object" } }],
        "system": "Be brief",
        "messages": [
            { "role": "user", "content": [text("go"), text("on")] },
            { "role": "assistant", "content": [call] },
            { "role": "user", "content": [result, text("again")] },
        ],
    });
    assert_eq!(encode(header, &messages), expected);
}

#[test]
fn call_ids_from_another_provider_become_valid_and_unique() {
    let call = json!({ "role": "assistant", "toolCalls": [{ "id": "read:0", "name": "read", "arguments": "{}" }] });
    let result =
        json!({ "role": "tool", "id": "read:0", "name": "read", "content": "", "isError": false });
    let sent = sent_to("m", &messages(json!([call, result, call, result])));
    let ids = [(0, "id"), (1, "tool_use_id"), (2, "id"), (3, "tool_use_id")]
        .map(|(at, field)| sent[at]["content"][0][field].clone());
    assert_eq!(ids, ["read_0", "read_0", "read_0_1", "read_0_1"]);
}

#[test]
fn thinking_is_left_out_once_the_prompt_the_tools_or_an_earlier_message_has_changed() {
    let [reply, _] = interleaved_replies();
    let tool = json!({ "name": "t", "description": "", "parameters": {} });
    let earlier =
        [messages(json!([{ "role": "user", "content": "A summary." }])), reply.clone()].concat();
    for (system, tools, history) in
        [("new", json!([]), &reply), ("", json!([tool]), &reply), ("", json!([]), &earlier)]
    {
        let sent =
            encode(json!({ "model": "m", "system": system, "tools": tools }), history).to_string();
        assert!(sent.contains("Two.") && !sent.contains("thinking"), "{sent}");
    }
}
