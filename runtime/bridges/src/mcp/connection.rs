//! One connection to an MCP server, over a program's pipes or over HTTP.

use std::{
    collections::BTreeMap, future::pending, path::PathBuf, process::Command, sync::Arc,
    time::Duration,
};

use anyhow::{Context as _, Result, anyhow};
use futures::{
    FutureExt, TryFutureExt,
    future::{BoxFuture, join3},
};
use parking_lot::Mutex;
use rmcp::{
    ClientHandler, ClientLifecycleMode, ClientServiceExt, Peer, RoleClient,
    model::{
        CallToolRequestParams, ClientCapabilities, ClientConfig, ProtocolVersion,
        SubscriptionFilter, Tool,
    },
    service::{ClientCacheConfig, ClientInitializeError, NotificationContext},
    transport::{
        StreamableHttpClientTransport, streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use serde_json::{Map, Value};
use tokio::{
    io::AsyncReadExt,
    process::ChildStderr,
    sync::Notify,
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::remote;
use cordis_host::capabilities::{Granted, http::Route, process::Server};
use cordis_kernel::Scope;

/// How long a server has to start, or to list its tools. A launcher may be downloading it.
pub const PATIENCE: Duration = Duration::from_secs(60);
/// How often a server on HTTP is asked for its tools. Nothing else would show that it has gone.
const HEARTBEAT: Duration = Duration::from_secs(5);
/// How long a program has to exit once its input has ended.
const FAREWELL: Duration = Duration::from_secs(1);
/// The bytes that are kept of what a program last wrote to standard error.
const LAST_WORDS: usize = 2 << 10;

pub enum Target {
    Program { program: PathBuf, args: Vec<String>, env: BTreeMap<String, String>, folder: PathBuf },
    Url(Url),
}

pub struct Connection {
    pub link: Arc<Link>,
    /// Keeps the connection going, and returns when the server closes it.
    upkeep: BoxFuture<'static, ()>,
    program: Option<Program>,
}

/// The part that a tool's body needs.
pub struct Link {
    peer: Peer<RoleClient>,
    /// None for a program.
    route: Option<Route>,
    /// Notified when the list of tools may be out of date.
    stale: Arc<Notify>,
}

struct Program {
    server: Server,
    last_words: Arc<Mutex<Vec<u8>>>,
    reader: AbortOnDropHandle<()>,
}

struct Listener(Arc<Notify>);

impl ClientHandler for Listener {
    fn get_info(&self) -> ClientConfig {
        ClientConfig::new(ClientCapabilities::default(), super::ourselves())
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.notify_one();
    }
}

impl Target {
    /// The handshake is tried first, since some older servers do not survive any other opening.
    pub async fn connect(&self, scope: &Scope, granted: &Granted) -> Result<Connection> {
        let refusal = match in_time(self.open(scope, granted, ClientLifecycleMode::Initialize))
            .await
        {
            Err(error)
                if matches!(error.downcast_ref(), Some(ClientInitializeError::JsonRpcError(_))) =>
            {
                error
            }
            Err(error) if matches!(self, Self::Url(_)) => error,
            outcome => return outcome,
        };
        let modern = ClientLifecycleMode::Discover {
            preferred_versions: vec![ProtocolVersion::V_2026_07_28],
        };
        in_time(self.open(scope, granted, modern)).await.map_err(|_| refusal)
    }

    async fn open(
        &self,
        scope: &Scope,
        granted: &Granted,
        mode: ClientLifecycleMode,
    ) -> Result<Connection> {
        let stale = Arc::new(Notify::new());
        let listener = Listener(stale.clone());
        let (service, route, program) = match self {
            Self::Program { program, args, env, folder } => {
                let mut command = Command::new(program);
                command.args(args).env_clear().envs(env).current_dir(folder);
                let mut server = Server::spawn(scope, command)
                    .with_context(|| format!("cannot run {}", program.display()))?;
                let child = &mut server.child;
                let streams = child.stdout.take().zip(child.stdin.take()).zip(child.stderr.take());
                let ((streams, errors), last_words) =
                    (streams.context("it has no pipes")?, Arc::default());
                let reader =
                    AbortOnDropHandle::new(tokio::spawn(keep_end(errors, Arc::clone(&last_words))));
                let mut program = Program { server, last_words, reader };
                match listener.serve_with_lifecycle(streams, mode).await {
                    Ok(service) => (service, None, Some(program)),
                    Err(error @ ClientInitializeError::JsonRpcError(_)) => return Err(error.into()),
                    Err(error) => return Err(program.end().await.unwrap_or(error.into())),
                }
            }
            Self::Url(url) => {
                let route = Route::to(scope.id(), granted, url)?;
                let settings = StreamableHttpClientTransportConfig::with_uri(url.as_str())
                    .custom_headers(route.credential.clone().into_iter().collect());
                let transport =
                    StreamableHttpClientTransport::with_client(route.client.clone(), settings);
                let service = listener.serve_with_lifecycle(transport, mode).await;
                (
                    service.map_err(|error| anyhow!(route.mask(error.to_string())))?,
                    Some(route),
                    None,
                )
            }
        };
        // A cached list would hide both a change and the server's death.
        service.set_response_cache_config(ClientCacheConfig::disabled()).await;
        stale.notify_one();
        let link = Arc::new(Link { peer: service.peer().clone(), route, stale });
        let watched = link.clone();
        let upkeep = async move {
            tokio::select! {
                _ = service.waiting() => {}
                _ = join3(watched.heartbeat(), watched.subscribe(), pending::<()>()) => {}
            }
        };
        Ok(Connection { link, upkeep: upkeep.boxed(), program })
    }
}

impl Connection {
    /// The server's tools: at once the first time, and then whenever they may have changed.
    pub async fn next_list(&mut self) -> Result<Vec<Tool>> {
        let link = &self.link;
        let list = async {
            link.stale.notified().await;
            let listed = link.peer.list_all_tools();
            in_time(listed.map_err(|error| anyhow!("cannot list its tools: {}", link.mask(error))))
                .await
        };
        tokio::select! {
            listed = list => listed,
            () = &mut self.upkeep => Err(anyhow!("it closed the connection")),
        }
    }

    /// Ends a program's input, waits a little for it to exit, and says how it did.
    pub async fn close(self) -> Option<anyhow::Error> {
        drop(self.upkeep);
        self.program?.end().await
    }
}

impl Link {
    /// Returns the result as text, which is an error if the server says so. Dropping the future
    /// tells the server that the call is cancelled.
    pub async fn call(
        &self,
        name: String,
        arguments: Map<String, Value>,
    ) -> Result<String, String> {
        match self.peer.call_tool(CallToolRequestParams::new(name).with_arguments(arguments)).await
        {
            Ok(result) if result.is_error == Some(true) => Err(self.mask(remote::text(&result))),
            Ok(result) => Ok(self.mask(remote::text(&result))),
            Err(error) => {
                self.stale.notify_one();
                Err(format!("the MCP server gave no result: {}", self.mask(error)))
            }
        }
    }

    fn mask(&self, text: impl ToString) -> String {
        self.route.iter().fold(text.to_string(), |text, route| route.mask(text))
    }

    async fn heartbeat(&self) {
        while self.route.is_some() {
            sleep(HEARTBEAT).await;
            self.stale.notify_one();
        }
    }

    /// Since 2026-07-28 a client hears of changes only if it asks to.
    async fn subscribe(&self) {
        let is_modern =
            self.peer.peer_info().is_some_and(|info| !info.protocol_version.has_initialize());
        let wanted = SubscriptionFilter::builder().tools_list_changed().build();
        while is_modern && let Ok(mut subscription) = self.peer.listen(wanted.clone()).await {
            self.stale.notify_one();
            while let Ok(Some(_)) = subscription.next().await {
                self.stale.notify_one();
            }
            sleep(HEARTBEAT).await;
        }
    }
}

async fn in_time<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(PATIENCE, work)
        .await
        .unwrap_or_else(|_| Err(anyhow!("it did not answer within {PATIENCE:?}")))
}

impl Program {
    async fn end(&mut self) -> Option<anyhow::Error> {
        let status = timeout(FAREWELL, self.server.child.wait()).await.ok()?.ok()?;
        let _ = timeout(FAREWELL / 10, &mut self.reader).await;
        let words = self.last_words.lock();
        Some(anyhow!("it ended with {status}\n{}", String::from_utf8_lossy(&words).trim()))
    }
}

async fn keep_end(mut errors: ChildStderr, end: Arc<Mutex<Vec<u8>>>) {
    let mut chunk = [0; LAST_WORDS];
    while let Ok(length @ 1..) = errors.read(&mut chunk).await {
        let mut end = end.lock();
        end.extend(&chunk[..length]);
        let over = end.len().saturating_sub(LAST_WORDS);
        end.drain(..over);
    }
}
