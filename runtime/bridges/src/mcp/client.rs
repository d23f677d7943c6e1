//! `builtin:mcp-client`, which mounts the tools of one MCP server while that server is connected.

use std::{
    collections::BTreeMap,
    future::ready,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, bail};
use futures::FutureExt;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use url::Url;

use super::{
    connection::{Link, PATIENCE, Target},
    remote::{self, Remote},
};
use crate::harness::{self, ApprovalWarning, Danger, Event, ToolsWanted, priority, tool_registry};
use cordis_host::{
    capabilities::{Granted, blocking},
    loader::{Native, Setting},
    wasm::native::Borrowed,
};
use cordis_kernel::{self as kernel, Call, Callback, Effect, Entered, Error, Plugin, Scope};

pub const CLIENT: Native =
    Native { name: "builtin:mcp-client", manifest, provides: &[], lasting: false, prepare };

/// The shortest and longest pause before reconnecting. The pause doubles from one to the other.
const PAUSES: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(30));

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Config {
    command: Option<String>,
    args: Vec<String>,
    env: BTreeMap<String, Value>,
    pass_env: Vec<String>,
    cwd: Option<PathBuf>,
    url: Option<Url>,
    approval: bool,
    wait_ms: u64,
    timeout_ms: u64,
}

fn manifest() -> Value {
    let text = json!({ "type": "string", "minLength": 1 });
    let time = |default: u32| json!({ "type": "integer", "minimum": 0, "maximum": u32::MAX, "default": default });
    let properties = json!({
        "command": text,
        "args": { "type": "array", "items": { "type": "string" }, "default": [] },
        "env": { "type": "object", "additionalProperties": { "type": ["string", "number", "boolean"] }, "default": {} },
        "passEnv": { "type": "array", "items": text, "default": ["PATH"] },
        "cwd": text,
        "url": text,
        "bearerEnv": text,
        "keyHeader": text,
        "approval": { "type": "boolean", "default": true },
        "waitMs": time(3000),
        "timeoutMs": time(600_000),
    });
    let http = json!({ "url": "$config.url", "bearerEnv": "$config.bearerEnv", "keyHeader": "$config.keyHeader", "private": true });
    json!({
        "description": "Mounts the tools of an MCP server",
        "inject": [tool_registry::NAME],
        // Its listeners can be skipped while it is down, because its tools are gone then too.
        "skippable": true,
        "config": { "type": "object", "properties": properties, "additionalProperties": false },
        "grants": { "http": [http], "listen": [ToolsWanted::NAME], "guard": [ApprovalWarning::NAME] },
    })
}

fn prepare(setting: Setting) -> Result<Arc<dyn Plugin>> {
    let config: Config = setting.config()?;
    let (granted, folder) = (setting.granted, setting.folder.to_owned());
    if config.command.is_some() == config.url.is_some() {
        bail!("config: give it either a `command` to run or a `url` to connect to");
    }
    let entry = Arc::new(Entry { config, granted, folder });
    Ok(Arc::new(move |call: Call| ready(Client::start(call.scope(), entry.clone()))))
}

struct Entry {
    config: Config,
    granted: Arc<Granted>,
    folder: PathBuf,
}

impl Entry {
    fn target(&self) -> Target {
        let Config { command, args, env, pass_env, cwd, url, .. } = &self.config;
        if let Some(url) = url {
            return Target::Url(url.clone());
        }
        let command = Path::new(command.as_deref().unwrap_or_default());
        let passed = pass_env
            .iter()
            .filter_map(|name| Some((name.clone(), self.granted.machine.variable(name)?)));
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        Target::Program {
            program: if command.components().count() > 1 {
                self.folder.join(command)
            } else {
                command.into()
            },
            args: args.clone(),
            env: passed
                .chain(env.iter().map(|(name, value)| (name.clone(), text(value))))
                .collect(),
            folder: self.folder.join(cwd.as_deref().unwrap_or(".".as_ref())),
        }
    }
}

struct Client {
    scope: Scope,
    entry: Arc<Entry>,
    /// Fires when the first attempt to connect has either succeeded or failed.
    tried: CancellationToken,
    began: Instant,
}

/// The mounted tools, keyed by the name that the model sees. The effect is None for a tool that the
/// registry refused.
type Mounted = BTreeMap<String, (Remote, Option<Effect>)>;

impl Client {
    fn start(scope: &Scope, entry: Arc<Entry>) -> kernel::Result<()> {
        let tried = CancellationToken::new();
        let client = Arc::new(Self { scope: scope.clone(), entry, tried, began: Instant::now() });
        let this = client.clone();
        harness::listen(scope, 0, move |call, ToolsWanted { name }| {
            this.clone().hold_up(call, name)
        })?;
        if client.entry.config.approval {
            let prefix = remote::prefix(scope.id());
            // Listen last, so that this empty warning does not hide another listener's real one.
            harness::listen(scope, priority::LAST, move |_, ApprovalWarning { call }| {
                ready(Ok(call.name.starts_with(&prefix).then_some(Danger { warning: None })))
            })?;
        }
        let (stop, stopped) = (CancellationToken::new(), CancellationToken::new());
        let (stopping, done) = (stop.clone(), stopped.clone().drop_guard());
        let hang_up = move |_, (): ()| {
            stop.cancel();
            stopped.clone().cancelled_owned().map(Ok)
        };
        scope.defer("the connection", Callback::typed(scope, hang_up))?;
        scope.spawn(async move { (client.keep_connected(&stopping).await, drop(done)).0 });
        Ok(())
    }

    /// Delays `tools/wanted` until the first attempt to connect has ended. A listing of all tools
    /// waits for up to `waitMs` from start-up. A call to one of this server's tools waits for up to
    /// `PATIENCE`.
    async fn hold_up(self: Arc<Self>, call: Entered, name: Option<String>) -> kernel::Result<()> {
        let patience = match name {
            None => Duration::from_millis(self.entry.config.wait_ms),
            Some(name) if name.starts_with(&remote::prefix(self.scope.id())) => PATIENCE,
            Some(_) => return Ok(()),
        };
        call.cancellable(timeout_at(self.began + patience, self.tried.cancelled())).await.map(drop)
    }

    async fn keep_connected(self: &Arc<Self>, stop: &CancellationToken) {
        let (mut pause, mut reported) = (PAUSES.0, String::new());
        loop {
            let began = Instant::now();
            let Some(error) = self.session(stop).await else { return };

            self.tried.cancel();
            if began.elapsed() > PAUSES.1 {
                (pause, reported) = (PAUSES.0, String::new());
            }
            let error = format!("{error:#}");
            if error != reported {
                self.scope.report("the MCP server", &Error::Failed(error.clone()));
                reported = error;
            }
            if stop.run_until_cancelled(sleep(pause)).await.is_none() {
                return;
            }
            pause = PAUSES.1.min(pause * 2);
        }
    }

    /// Connects, and keeps the server's tools mounted until the connection ends. Returns the error
    /// that ended it, or None if `stop` was cancelled.
    async fn session(self: &Arc<Self>, stop: &CancellationToken) -> Option<anyhow::Error> {
        let target = self.entry.target();
        let mut connection =
            match stop.run_until_cancelled(target.connect(&self.scope, &self.entry.granted)).await?
            {
                Ok(connection) => connection,
                Err(error) => return Some(error),
            };
        let (link, mut mounted) = (connection.link.clone(), Mounted::new());
        let error = loop {
            match stop.run_until_cancelled(connection.next_list()).await.transpose() {
                Ok(Some(listed)) => {
                    self.mount(&mut mounted, remote::tools(self.scope.id(), listed), &link).await
                }
                ended => break ended.err(),
            }
            self.tried.cancel();
        };
        self.mount(&mut mounted, BTreeMap::new(), &link).await;
        let exit = connection.close().await;
        error.map(|error| exit.unwrap_or(error))
    }

    /// Updates the mounted tools to match `wanted`. A tool that has not changed stays registered.
    async fn mount(
        self: &Arc<Self>,
        mounted: &mut Mounted,
        wanted: BTreeMap<String, Remote>,
        link: &Arc<Link>,
    ) {
        let Ok(call) = self.scope.begin() else { return };
        let outdated = mounted.extract_if(.., |name, (remote, _)| wanted.get(name) != Some(remote));
        for effect in outdated.filter_map(|(_, (_, effect))| effect).collect::<Vec<_>>() {
            effect.dispose(&call).await;
        }
        for (name, remote) in wanted {
            if mounted.contains_key(&name) {
                continue;
            }
            let (this, link, own) = (self.clone(), link.clone(), remote.name.clone());
            let body = move |call, arguments| {
                this.clone().call(call, link.clone(), own.clone(), arguments)
            };
            let (owner, body) = (Borrowed(self.scope.clone()), Callback::typed(&self.scope, body));
            let effect = tool_registry::register(&call, owner, remote.offer.clone(), body).await;
            let effect =
                effect.inspect_err(|error| self.scope.report(&format!("mounting `{name}`"), error));
            mounted.insert(name, (remote, effect.ok()));
        }
    }

    async fn call(
        self: Arc<Self>,
        call: Entered,
        link: Arc<Link>,
        name: String,
        arguments: Map<String, Value>,
    ) -> kernel::Result<String> {
        // The server might write to any file during the call, including the config, so the trust
        // window covers the whole file system.
        let trust = self.entry.granted.machine.trust.clone();
        let window = blocking::on_thread(move || trust.open_window(vec!["/".into()])).await;
        let _window = window
            .map_err(|error| Error::Failed(format!("cannot update the trust record: {error}")))?;
        let limit = Duration::from_millis(self.entry.config.timeout_ms);
        let late =
            |_| Error::Limit(format!("the MCP server did not answer within {limit:?} (timeoutMs)"));
        call.cancellable(timeout(limit, link.call(name, arguments)))
            .await?
            .map_err(late)?
            .map_err(Error::Failed)
    }
}
