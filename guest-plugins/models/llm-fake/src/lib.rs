//! A model that follows a script, for trying things out and for tests.

use cordis_sdk::{
    Callback, Result, Value, callback, fail,
    harness::{Chunk, Content, Invocation, Message, Reply, Request, UserMessage, llm_registry},
    json, scope,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

cordis_sdk::plugin!(apply, {
    "description": "A scripted model that needs no key",
    "grants": { "use": ["cordis:harness/llm-registry"] },
    "limits": { "memory": "1GiB" },
});

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Config {
    /// The reply at each step of a turn. Without it, the model runs one `echo`, and the entry only
    /// holds the place of a real model.
    script: Option<Vec<Step>>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Step {
    /// The text of the reply.
    say: String,
    /// A tool to call.
    tool: Option<String>,
    /// Its arguments.
    arguments: Option<Value>,
}

fn one_echo() -> Vec<Step> {
    let arguments = Some(json!({ "command": "echo hello from cordis" }));
    let say = "That is all that this scripted model has to say.".into();
    vec![
        Step { tool: Some("bash".into()), arguments, ..Step::default() },
        Step { say, ..Step::default() },
    ]
}

async fn apply(Config { script }: Config) -> Result<()> {
    let script = script.unwrap_or_else(one_echo);
    let chat = callback(async move |request: Request, on_chunk| {
        reply(&script, &request.messages, on_chunk).await
    });
    llm_registry::register(&scope(), "fake".into(), u32::MAX, 0, chat).await?;
    Ok(())
}

async fn reply(script: &[Step], messages: &[Message], on_chunk: Option<Callback>) -> Result<Reply> {
    let this_turn = messages
        .iter()
        .rev()
        .take_while(|message| !matches!(message, Message::User(UserMessage { source: None, .. })));
    let replies = this_turn.filter(|message| matches!(message, Message::Assistant(_))).count();
    let Some(step) = script.get(replies) else { fail!("the script has no step {}", replies + 1) };
    if let Some(on_chunk) = on_chunk {
        for word in step.say.split_inclusive(' ') {
            on_chunk.invoke::<()>(&Chunk { content: word.into(), ..Chunk::default() }).await?;
        }
    }
    let call = step.tool.clone().map(|name| Invocation {
        id: format!("call_{}", messages.len()),
        name,
        arguments: step.arguments.as_ref().map_or_else(|| "{}".into(), Value::to_string),
        signed: None,
    });
    let content =
        Content::of_reply(String::new(), None, step.say.clone(), call.into_iter().collect());
    Ok(Reply { content, ..Reply::default() })
}
