//! From the log's messages to the endpoint's.

use cordis_sdk::{
    Result, Value,
    harness::{Invocation, Message, Request},
    json,
};

pub fn encode(Request { header, messages }: &Request) -> Result<Vec<u8>> {
    let system =
        (!header.system.is_empty()).then(|| json!({ "role": "system", "content": header.system }));
    let mut body = json!({ "model": header.model, "stream": true, "stream_options": { "include_usage": true } });
    // An empty list of tools is an error to some servers.
    if !header.tools.is_empty() {
        body["tools"] = header
            .tools
            .iter()
            .map(|tool| json!({ "type": "function", "function": tool }))
            .collect();
    }
    body["messages"] = system.into_iter().chain(messages.iter().map(message)).collect();
    Ok(serde_json::to_vec(&body)?)
}

fn message(message: &Message) -> Value {
    match message {
        Message::User(said) => json!({ "role": "user", "content": said.content }),
        Message::Tool(outcome) => {
            json!({ "role": "tool", "tool_call_id": outcome.id, "content": outcome.content })
        }
        Message::Assistant(reply) => {
            let mut message = json!({ "role": "assistant", "content": reply.content });
            if !reply.reasoning.is_empty() {
                message["reasoning_content"] = json!(reply.reasoning);
            }
            if !reply.tool_calls.is_empty() {
                message["tool_calls"] = reply.tool_calls.iter().map(call).collect();
            }
            message
        }
    }
}

fn call(Invocation { id, name, arguments }: &Invocation) -> Value {
    // Servers parse the history's arguments, so one malformed call would fail every later request.
    let is_object = serde_json::from_str::<Value>(arguments).is_ok_and(|value| value.is_object());
    let arguments = if is_object { arguments } else { "{}" };
    json!({ "id": id, "type": "function", "function": { "name": name, "arguments": arguments } })
}
