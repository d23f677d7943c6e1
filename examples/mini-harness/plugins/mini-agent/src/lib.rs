//! The `agent` service: ask the model, run the tool that its JSON names, and ask again.

#![allow(unsafe_code, reason = "the generated exports")]

use cordis_sdk::{Result, Value, events, fail, json};
use mini_bindings::{
    BuildPrompt, Step,
    llm::{self, Message},
    tools,
};

mini_bindings::provide!("mini:harness/provides-agent", Agent);

const MAX_STEPS: usize = 5;

fn message(role: &str, content: String) -> Message {
    Message { role: role.into(), content }
}

/// Models like to put their JSON in a code fence.
fn parse(reply: &str) -> Value {
    let json = reply.trim().trim_matches('`').trim_start_matches("json");
    serde_json::from_str(json).unwrap_or_default()
}

struct Agent;

impl exports::mini::harness::agent::Guest for Agent {
    async fn run(prompt: String) -> Result<String> {
        let base = BuildPrompt { prompt: "You are an agent with tools.".into() };
        let system = events::waterfall(base).await?.prompt;
        let mut messages = vec![message("system", system), message("user", prompt)];
        for _ in 0..MAX_STEPS {
            let reply = llm::chat(messages.clone()).await?;
            let parsed = parse(&reply);
            let Some(tool) = parsed["tool"].as_str() else {
                // A model that ignores the rules has still said something.
                let answer = parsed["answer"].as_str().unwrap_or(&reply).to_owned();
                events::emit(&Step::Answer { answer: answer.clone() }).await?;
                return Ok(answer);
            };
            let args = parsed.get("args").cloned().unwrap_or(json!({}));
            // A failure is something for the model to work with.
            let result = tools::execute(tool.into(), args.to_string()).await;
            let result = result.unwrap_or_else(|error| format!("It failed: {}", error.message()));
            events::emit(&Step::Tool { tool: tool.into(), args, result: result.clone() }).await?;
            messages.extend([
                message("assistant", reply),
                message("user", format!("Tool result: {result}")),
            ]);
        }
        fail!("the model had no answer after {MAX_STEPS} steps")
    }
}
