//! A puppet. It performs the acts that its config lists when it starts, and those that its tool is
//! given. The tool is named after its entry, and returns what each act came to.

mod misbehave;

use std::{cell::RefCell, rc::Rc};

use cordis_sdk::{
    Callback, Error, Result, Value, callback, clock, context, env,
    events::Listen,
    fs::{self, Mode},
    harness::{Tool, tool_registry},
    http, json,
    kernel::events,
    lifecycle, log, process, scope, terminal, within,
};
use futures::future::LocalBoxFuture;
use serde::Deserialize;

cordis_sdk::plugin!(apply, { "description": "A puppet", "grants": { "env": ["PROBE"] } });

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Act {
    Say(Value),
    Fail(String),
    Log(String),
    Sleep(u64),
    /// Comes to the input of the callback that it is in.
    Input,
    Chain,
    Realm,
    Within(String, Vec<Act>),
    Keep(Value),
    Kept,
    Defer(Vec<Act>),
    Every(u64, Vec<Act>),
    /// Listens, and answers with the last act.
    On(String, Vec<Act>),
    Tool(String, Vec<Act>),
    Emit(String, Value),
    Parallel(String, Value),
    Serial(String, Value),
    Waterfall(String, Value),
    /// Calls `next`, with its own input if it is given null.
    Next(Value),
    /// Performs the acts and ignores how they end.
    Try(Vec<Act>),
    /// Keeps `next` for a later `CallSaved`.
    SaveNext,
    CallSaved,
    Read(String),
    Append(String, String),
    List(String),
    Get(String),
    Run(String),
    Env(String),
    Write(String),
    Mount(Value),
    #[serde(untagged)]
    Misbehave(misbehave::Act),
}

#[derive(Default)]
struct Stage {
    input: Value,
    next: Option<Rc<Callback>>,
}

thread_local! {
    static SAVED: RefCell<Option<Rc<Callback>>> = const { RefCell::new(None) };
}

async fn apply(config: Value) -> Result<()> {
    let body = callback(async |mut arguments: Value, _| {
        perform(serde_json::from_value(arguments["acts"].take())?, &Stage::default()).await
    });
    let own = Tool { safe: config["safe"] == true, ..tool(scope().id().replace('/', "_")) };
    tool_registry::register(&scope(), own, body).await?;
    let acts: Option<Vec<Act>> = serde_json::from_value(config["acts"].clone())?;
    perform(acts.unwrap_or_default(), &Stage::default()).await.map(drop)
}

fn tool(name: String) -> Tool {
    Tool {
        name,
        description: "A puppet".into(),
        parameters: json!({ "type": "object", "properties": {} }).to_string(),
        safe: false,
        realm: None,
    }
}

/// A callback that performs `acts`, and returns what the last came to.
fn later(acts: Vec<Act>) -> Callback {
    callback(async move |input, next| {
        Ok(perform(acts.clone(), &Stage { input, next: next.map(Rc::new) }).await?.pop())
    })
}

fn perform(acts: Vec<Act>, stage: &Stage) -> LocalBoxFuture<'_, Result<Vec<Value>>> {
    Box::pin(async move {
        let mut outcomes = Vec::new();
        for act in acts {
            outcomes.push(act.perform(stage).await?);
        }
        Ok(outcomes)
    })
}

impl Act {
    async fn perform(self, stage: &Stage) -> Result<Value> {
        let parse = |text: String| Ok(serde_json::from_str(&text)?);
        let lossy = |bytes: Vec<u8>| json!(String::from_utf8_lossy(&bytes));
        let no_next = || Error::failed("there is no next");
        match self {
            Self::Say(value) => return Ok(value),
            Self::Fail(message) => return Err(Error::Failed(message)),
            Self::Log(message) => {
                log!(Info, "{}", message.replace("$input", &stage.input.to_string()))
            }
            Self::Sleep(milliseconds) => clock::sleep(milliseconds).await?,
            Self::Input => return Ok(stage.input.clone()),
            Self::Chain => return Ok(json!(context::chain().join(">"))),
            Self::Realm => return Ok(json!(context::realms().join(">"))),
            Self::Within(realm, acts) => {
                return Ok(json!(
                    within(&realm, async { perform(acts, &Stage::default()).await }).await??
                ));
            }
            Self::Keep(state) => lifecycle::keep(&state.to_string()),
            Self::Kept => return Ok(json!(lifecycle::kept())),
            Self::Defer(acts) => drop(scope().defer("probe", later(acts))?),
            Self::Every(period, acts) => drop(clock::set_interval(period, later(acts))?),
            Self::On(event, acts) => drop(Listen::default().named(&event, later(acts))?),
            Self::Tool(name, acts) => {
                drop(tool_registry::register(&scope(), tool(name), later(acts)).await?)
            }
            Self::Emit(event, payload) => events::emit(event, payload.to_string()).await?,
            Self::Parallel(event, payload) => {
                let errors =
                    events::parallel(event, payload.to_string()).await.err().unwrap_or_default();
                return Ok(errors.iter().map(Error::message).collect());
            }
            Self::Serial(event, payload) => {
                return events::serial(event, payload.to_string())
                    .await?
                    .map_or(Ok(Value::Null), parse);
            }
            Self::Waterfall(event, payload) => {
                return parse(events::waterfall(event, payload.to_string(), None, false).await?);
            }
            Self::Next(payload) => {
                let payload = if payload.is_null() { &stage.input } else { &payload };
                return stage.next.as_ref().ok_or_else(no_next)?.invoke(payload).await;
            }
            Self::Try(acts) => drop(perform(acts, stage).await),
            Self::SaveNext => SAVED.set(stage.next.clone()),
            Self::CallSaved => return SAVED.take().ok_or_else(no_next)?.invoke(&()).await,
            Self::Read(path) => {
                return Ok(lossy(fs::open(path, Mode::Read).await?.read(0, 4096).await?));
            }
            Self::Append(path, text) => {
                let mode = if fs::stat(path.clone()).await?.is_some() {
                    Mode::Append
                } else {
                    Mode::Create
                };
                fs::open(path, mode).await?.append(text.into()).await?;
            }
            Self::List(path) => {
                return Ok(fs::read_dir(path).await?.into_iter().map(|item| item.name).collect());
            }
            Self::Get(url) => {
                let request = http::Request {
                    method: "GET".into(),
                    url,
                    headers: Vec::new(),
                    body: None,
                    idle_ms: 30_000,
                };
                let (response, mut body) = (http::send(request).await?, Vec::new());
                while let Some(chunk) = response.chunk().await? {
                    body.extend(chunk.into_iter().take(4096 - body.len()));
                }
                return Ok(lossy(body));
            }
            Self::Run(program) => {
                drop(process::spawn(&process::Command {
                    program,
                    args: Vec::new(),
                    workdir: None,
                    timeout_ms: 1000,
                })?);
            }
            Self::Env(name) => return Ok(json!(env::get(&name)?)),
            Self::Write(text) => {
                terminal::write(terminal::Channel::Stdout, terminal::Style::Plain, &text)?
            }
            Self::Mount(entry) => drop(cordis_sdk::mount(entry.to_string()).await?),
            Self::Misbehave(act) => return act.perform().await,
        }
        Ok(Value::Null)
    }
}
