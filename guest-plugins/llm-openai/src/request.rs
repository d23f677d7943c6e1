//! From the log's messages to the endpoint's. These types borrow, as a history can be megabytes.

use cordis_sdk::{
    Result, Value,
    harness::{Invocation, Message, Request, ToolSchema},
    json,
};
use serde::{Serialize, de::IgnoredAny};

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    stream: bool,
    stream_options: Value,
    /// An empty list is an error to some servers.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Function<'a, &'a ToolSchema>>,
    messages: Vec<Sent<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Function<'a, F> {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a str>,
    function: F,
}

#[derive(Serialize)]
struct Call<'a> {
    name: &'a str,
    arguments: &'a str,
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "lowercase")]
enum Sent<'a> {
    System {
        content: &'a str,
    },
    User {
        content: &'a str,
    },
    Assistant {
        content: &'a str,
        #[serde(skip_serializing_if = "str::is_empty")]
        reasoning_content: &'a str,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<Function<'a, Call<'a>>>,
    },
    Tool {
        tool_call_id: &'a str,
        content: &'a str,
    },
}

pub fn encode(Request { header, messages }: &Request) -> Result<Vec<u8>> {
    let system = (!header.system.is_empty()).then_some(Sent::System { content: &header.system });
    Ok(serde_json::to_vec(&Body {
        model: &header.model,
        stream: true,
        stream_options: json!({ "include_usage": true }),
        tools: header.tools.iter().map(|function| Function { id: None, function }).collect(),
        messages: system.into_iter().chain(messages.iter().map(message)).collect(),
    })?)
}

fn message(message: &Message) -> Sent<'_> {
    match message {
        Message::User(said) => Sent::User { content: &said.content },
        Message::Tool(outcome) => {
            Sent::Tool { tool_call_id: &outcome.id, content: &outcome.content }
        }
        Message::Assistant(reply) => Sent::Assistant {
            content: &reply.content,
            reasoning_content: &reply.reasoning,
            tool_calls: reply.tool_calls.iter().map(call).collect(),
        },
    }
}

fn call(Invocation { id, name, arguments }: &Invocation) -> Function<'_, Call<'_>> {
    // Servers parse the history's arguments, so one malformed call would fail every later request.
    let is_object = arguments.trim_start().starts_with('{')
        && serde_json::from_str::<IgnoredAny>(arguments).is_ok();
    Function {
        id: Some(id),
        function: Call { name, arguments: if is_object { arguments } else { "{}" } },
    }
}
