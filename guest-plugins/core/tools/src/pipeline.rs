//! Runs one tool call: checks its arguments, then raises `tools/pre-execute`, `tools/execute`
//! (which wraps the tool's body) and `tools/post-execute`.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
};

use cordis_sdk::{
    Callback, Error, Result, Value, callback, context, events, fail,
    harness::{
        CheckedCall, Decision, Execute, Image, Output, PostExecute, PreExecute, Stage, ToolCall,
        ToolResult,
    },
    lifecycle,
};

use crate::{
    coerce::coerce,
    registry::{self, Holder, Registered},
};

/// The most images that one result may have.
const MAX_IMAGES: usize = 20;

/// The images that a call's body has attached to its result.
type Attached = Rc<RefCell<Vec<Image>>>;

/// Runs `call`. A failure is returned as an error result, so that the model can read it and go on.
pub async fn execute(call: &ToolCall, pace: Option<Callback>) -> ToolResult {
    let attached = Attached::default();
    let ran = run(call, &pace, attached.clone()).await;
    let paced = report(&pace, Stage::Finish).await;
    let result = match ran {
        Ok(result) => result,
        Err(error) => return ToolResult { content: error.message().into(), is_error: true },
    };
    let is_error = result.is_error;
    match async { paced.map(|()| events::waterfall(result))?.await }.await {
        Ok(PostExecute { content, is_error, .. }) => {
            let images = attached.take();
            if !is_error && !images.is_empty() {
                // A caller that knows no images still gets the text.
                let _ = report(&pace, Stage::Attached(images)).await;
            }
            ToolResult { content, is_error }
        }
        Err(error) => ToolResult { content: withheld(is_error, &error).content, is_error },
    }
}

/// The result of a call whose body ran, when a listener failed afterwards. The output may hold
/// secrets that were not masked, but the model must not think that the call had no effect.
fn withheld(is_error: bool, error: &Error) -> Output {
    let outcome = if is_error { "reported an error" } else { "succeeded" };
    let content =
        format!("The call ran and {outcome}, but its output is withheld: {}", error.message());
    Output { content, is_error }
}

async fn report(pace: &Option<Callback>, stage: Stage) -> Result<()> {
    match pace {
        Some(pace) => pace.invoke(&stage).await,
        None => Ok(()),
    }
}

async fn run(call: &ToolCall, pace: &Option<Callback>, attached: Attached) -> Result<PostExecute> {
    let tool = find(&call.name).await?;
    let arguments = check(&tool, &call.arguments)?;
    let call = CheckedCall { id: call.id.clone(), name: call.name.clone(), arguments };
    let (permitted, denied_by) = permit(&call).await;
    if context::is_cancelled() {
        fail!("The turn was cancelled. This call was not started.");
    }
    if let Some(entry) = denied_by {
        // The model is told of the denial whether or not the caller takes note of it.
        let _ = report(pace, Stage::Denied(entry)).await;
    }
    permitted?;
    report(pace, Stage::Run).await?;

    // An approval can take long enough for the tool to be reloaded, or replaced.
    let current = find(&call.name).await?;
    if (&current.owner, &current.tool) != (&tool.owner, &tool.tool) {
        fail!("the tool `{}` changed while the call was waiting. Call it again", call.name);
    }
    let running = Execute { call };
    let ran = Rc::new(Cell::new(None));
    let outcome = ran.clone();
    let output = events::frozen(&running, async move |Execute { call }| {
        let output = body(&current, call, attached.clone()).await;
        outcome.set(Some(output.is_error));
        Ok(output)
    });
    let Output { content, is_error } = output.await.or_else(|error| match ran.get() {
        Some(is_error) => Ok(withheld(is_error, &error)),
        None => Err(error),
    })?;
    Ok(PostExecute { call: running.call, content, is_error })
}

async fn body(tool: &Registered, call: CheckedCall, attached: Attached) -> Output {
    let attach = callback(async move |image: Image, _| {
        if attached.borrow().len() >= MAX_IMAGES {
            fail!("a result can have at most {MAX_IMAGES} images");
        }
        attached.borrow_mut().push(image);
        Ok(())
    });
    let (content, is_error) = match tool.body.call(call.arguments.to_string(), Some(attach)).await {
        Ok(json) => (serde_json::from_str(&json).unwrap_or(json), false),
        Err(Error::Cancelled) => (
            "This call was cancelled while it was running, and its outcome is unknown.".into(),
            true,
        ),
        Err(error) => (error.message().to_owned(), true),
    };
    Output { content, is_error }
}

async fn find(name: &str) -> Result<Rc<Registered>> {
    lifecycle::settled().await;
    let mut holder = registry::holder(name);
    if holder.is_none() {
        registry::gather(Some(name)).await;
        holder = registry::holder(name);
    }
    match holder {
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
    coerce(&schema, &mut arguments);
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

/// Asks the policies on `tools/pre-execute`. Any policy can deny the call. The call is allowed only
/// if every policy passed it on, so one policy cannot bypass those after it. For a denied call,
/// it also returns the entry that denied it.
async fn permit(call: &CheckedCall) -> (Result<()>, Option<String>) {
    let reached = Rc::new(Cell::new(false));
    let end = reached.clone();
    let event = PreExecute { call: call.clone() };
    let decision = events::decide(&event, async move |_| {
        end.set(true);
        Ok(Decision::Allow)
    });
    let (decision, decider) = decision.await;
    let reason = match decision {
        Ok(Decision::Allow) if reached.get() => return (Ok(()), None),
        Ok(Decision::Fail { reason }) => return (Err(Error::Failed(reason)), None),
        Ok(Decision::Allow) => "a policy cut `tools/pre-execute` short".into(),
        Ok(Decision::Deny { reason }) => reason,
        Err(error) => error.message().into(),
    };
    (Err(Error::Failed(format!("denied: {reason}"))), decider)
}
