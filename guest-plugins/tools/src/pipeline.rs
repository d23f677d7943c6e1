//! One call: its arguments, `tools/pre-execute`, the body, and `tools/post-execute`.

use std::{cell::Cell, rc::Rc};

use cordis_sdk::{
    Error, Result, Value, context, events, fail,
    harness::{CheckedCall, Decision, PostExecute, PreExecute, ToolCall, ToolResult},
    lifecycle,
};

use crate::registry::{self, Holder, Registered};

/// Any failure is a result too, so that the model can read it and go on.
pub async fn execute(call: ToolCall) -> ToolResult {
    run(call)
        .await
        .unwrap_or_else(|error| ToolResult { content: error.message().into(), is_error: true })
}

async fn run(ToolCall { id, name, arguments }: ToolCall) -> Result<ToolResult> {
    let tool = find(&name).await?;
    let call = CheckedCall { id, name, arguments: check(&tool, &arguments)? };
    permit(&call).await?;

    // An approval can take long enough for the tool to be reloaded, or replaced.
    let current = find(&call.name).await?;
    if (&current.owner, &current.tool) != (&tool.owner, &tool.tool) {
        fail!("the tool `{}` changed while the call was waiting. Call it again", call.name);
    }
    if context::is_cancelled() {
        return Err(Error::Cancelled);
    }
    let (content, is_error) = match current.body.call(call.arguments.to_string(), None).await {
        Ok(json) => (serde_json::from_str(&json).unwrap_or(json), false),
        Err(error) => (error.message().to_owned(), true),
    };
    let PostExecute { content, is_error, .. } =
        events::waterfall(&PostExecute { call, content, is_error }).await?;
    Ok(ToolResult { content, is_error })
}

async fn find(name: &str) -> Result<Rc<Registered>> {
    lifecycle::settled().await;
    match registry::holders().remove(name) {
        Some(Holder::Up(tool)) => Ok(tool),
        Some(Holder::Down(owner)) => {
            fail!("the tool `{name}` is unavailable: `{owner}` is not running")
        }
        None => {
            let known: Vec<String> = registry::usable().into_keys().collect();
            fail!("unknown tool `{name}`. The tools are: {}", known.join(", "))
        }
    }
}

fn check(Registered { tool, .. }: &Registered, arguments: &str) -> Result<Value> {
    let arguments = if arguments.trim().is_empty() { "{}" } else { arguments };
    let mut arguments: Value = match serde_json::from_str(arguments) {
        Ok(arguments) => arguments,
        Err(error) => fail!("invalid arguments for `{}`: not JSON: {error}", tool.name),
    };
    let schema = serde_json::from_str(&tool.parameters)?;
    let checked = cordis_schema::check(&schema, &arguments).or_else(|violation| {
        // Models often write null for an argument that they mean to leave out.
        arguments.as_object_mut().ok_or(violation)?.retain(|_, value| !value.is_null());
        cordis_schema::check(&schema, &arguments)
    });
    match checked {
        Ok(()) => Ok(arguments),
        Err(violation) => fail!("invalid arguments for `{}`: {violation}", tool.name),
    }
}

/// Any policy can deny. None can allow on behalf of those after it.
async fn permit(call: &CheckedCall) -> Result<()> {
    let reached = Rc::new(Cell::new(false));
    let end = reached.clone();
    let event = PreExecute { call: call.clone() };
    let decision = events::frozen(&event, async move |_| {
        end.set(true);
        Ok(Decision::Allow)
    });
    match decision.await {
        Ok(Decision::Allow) if reached.get() => Ok(()),
        Ok(Decision::Allow) => fail!("denied: a policy cut `tools/pre-execute` short"),
        Ok(Decision::Deny { reason }) => fail!("denied: {reason}"),
        Err(error) => fail!("denied: {}", error.message()),
    }
}
