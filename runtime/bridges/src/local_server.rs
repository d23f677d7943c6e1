//! A listener on loopback, and the checks that every request to it must pass.

use std::{
    collections::HashMap,
    fs,
    io::{self, IsTerminal},
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    sync::Arc,
};

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, Query, Request, State},
    http::{HeaderValue, StatusCode, header, uri::Authority},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    serve::ListenerExt,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tokio::net::{TcpListener, TcpSocket};
use utoipa::ToSchema;

use cordis_host::capabilities::{Machine, write_private};
use cordis_kernel::{self as kernel, Error, Scope};

/// The largest request body that is accepted, in bytes.
pub const MAX_BODY: usize = 4 << 20;
/// Tried first where the config names no port.
const USUAL_PORT: u16 = 7130;
const BACKLOG: u32 = 4096;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";
const HEADERS: [(header::HeaderName, &str); 4] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::CACHE_CONTROL, "no-store"),
];

/// The config keys that every server has.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Config {
    port: Option<u16>,
    token_env: String,
    /// Approve tool calls without asking.
    pub yes: bool,
}

impl Config {
    /// Adds the keys that every server has to the server's `own` properties, and returns the schema
    /// for the whole config.
    pub fn schema(mut own: Value) -> Value {
        own["port"] = json!({ "type": "integer", "minimum": 0, "maximum": u16::MAX });
        own["tokenEnv"] = json!({ "type": "string", "pattern": "^[A-Za-z_][A-Za-z0-9_]*$", "default": "CORDIS_TOKEN" });
        own["yes"] = json!({ "type": "boolean", "default": false });
        json!({ "type": "object", "properties": own, "additionalProperties": false })
    }

    /// Hides the environment variable that holds the token from every plugin and command.
    pub fn guard_token(&self, machine: &Machine) {
        machine.keep_secret(&self.token_env);
    }
}

/// Why a request was not served.
#[derive(Serialize, ToSchema)]
pub struct Problem {
    #[serde(skip)]
    status: StatusCode,
    /// The cause, and what to do about it.
    error: String,
}

impl Problem {
    pub fn new(status: StatusCode, error: impl ToString) -> Self {
        Self { status, error: error.to_string() }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Failed(_) | Error::Cancelled => StatusCode::CONFLICT,
            Error::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
            Error::Denied(_) => StatusCode::FORBIDDEN,
            Error::Limit(_) => StatusCode::TOO_MANY_REQUESTS,
        };
        Self::new(status, error)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let challenge = (self.status == StatusCode::UNAUTHORIZED)
            .then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (self.status, challenge, Json(self)).into_response()
    }
}

/// The port and token, which are kept across a restart of the plugin so that open pages and clients
/// go on working.
#[derive(Serialize, Deserialize)]
struct Kept {
    port: u16,
    token: String,
}

pub struct LocalServer {
    listener: TcpListener,
    keys: Arc<Keys>,
    /// The address to show at start-up, with either the token or where to find the token.
    url: String,
}

struct Keys {
    token: String,
    /// The path prefix of the page's files, derived from the token. A JavaScript module cannot send
    /// a token when it imports another module, so this secret path takes the token's place.
    files: String,
}

impl LocalServer {
    /// `path` is what the start-up URL points to.
    pub fn open(
        scope: &Scope,
        machine: &Machine,
        config: &Config,
        path: &str,
    ) -> kernel::Result<Self> {
        let kept = scope.kept().and_then(|kept| serde_json::from_str::<Kept>(&kept).ok());
        let listener = match config.port {
            Some(port @ 1..) => listen(port),
            any => listen(kept.as_ref().map(|kept| kept.port).or(any).unwrap_or(USUAL_PORT))
                .or_else(|_| listen(0)),
        };
        let (listener, address) = listener.map_err(|error| {
            let port = config.port.unwrap_or_default();
            Error::Failed(format!(
                "cannot listen on port {port}: {error}. Choose another `port`, or 0 for any"
            ))
        })?;
        let own = kept.map_or_else(secret, |kept| Ok(kept.token))?;
        scope.keep(json!(Kept { port: address.port(), token: own.clone() }).to_string().into());

        let given = std::env::var(&config.token_env).map(|token| token.trim().to_owned());
        let (url, token) = match given.ok().filter(|token| !token.is_empty()) {
            Some(token) => {
                (format!("http://{address}{path} with the token in {}", config.token_env), token)
            }
            None if io::stderr().is_terminal() => {
                (format!("http://{address}{path}?token={own}"), own)
            }
            // Store the token instead of printing it, because the output may be redirected to a
            // file that tools can read.
            None => {
                let file = store_token(scope, machine, address.port(), &own)?;
                (format!("http://{address}{path} with the token in {}", file.display()), own)
            }
        };
        let files = format!("/page/{:x}/", Sha256::digest(&token));
        Ok(Self { listener, keys: Arc::new(Keys { token, files }), url })
    }

    /// The secret path prefix of the page's files. Requests under it need no token.
    pub fn files(&self) -> &str {
        &self.keys.files
    }

    /// Serves `routes` for as long as `scope` lives.
    pub fn serve(self, scope: &Scope, machine: &Machine, routes: Router) -> kernel::Result<()> {
        machine.terminal.clone().outlast_input(scope)?;
        let app = routes
            .fallback(async || Problem::new(StatusCode::NOT_FOUND, "there is no such path"))
            .layer(DefaultBodyLimit::max(MAX_BODY))
            .layer(middleware::from_fn_with_state(self.keys, vet));
        let (listener, life) =
            (self.listener.tap_io(|stream| _ = stream.set_nodelay(true)), scope.clone());
        let server = axum::serve(listener, app.into_make_service())
            .with_graceful_shutdown(async move { _ = life.died().await });
        scope.spawn(async { _ = server.await });
        tracing::info!(plugin = %scope.id(), "listening on {}", self.url);
        Ok(())
    }
}

/// Writes `token` to a file that only the user can read. The file is deleted when the server stops.
fn store_token(
    scope: &Scope,
    machine: &Machine,
    port: u16,
    token: &str,
) -> kernel::Result<PathBuf> {
    let path = machine.home.data.join(format!("tokens/{port}"));
    write_private(&path, format!("{token}\n").as_bytes()).map_err(|error| {
        Error::Failed(format!("cannot write the token to {}: {error}", path.display()))
    })?;
    let stale = path.clone();
    scope.effect("token file", move || _ = fs::remove_file(stale)).map(|_| path)
}

/// 128 random bits, in hex.
pub fn secret() -> kernel::Result<String> {
    let mut bits = [0; 16];
    getrandom::fill(&mut bits)
        .map_err(|error| Error::Failed(format!("there is no source of randomness: {error}")))?;
    Ok(format!("{:032x}", u128::from_le_bytes(bits)))
}

fn listen(port: u16) -> std::io::Result<(TcpListener, SocketAddr)> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind((Ipv4Addr::LOCALHOST, port).into())?;
    let address = socket.local_addr()?;
    Ok((socket.listen(BACKLOG)?, address))
}

async fn vet(State(keys): State<Arc<Keys>>, request: Request, next: Next) -> Response {
    let mut response = match keys.admit(&request) {
        Ok(()) => next.run(request).await,
        Err(problem) => problem.into_response(),
    };
    response
        .headers_mut()
        .extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

impl Keys {
    fn admit(&self, request: &Request) -> Result<(), Problem> {
        let text = |name| {
            request
                .headers()
                .get(name)
                .map(|value: &HeaderValue| value.to_str().unwrap_or_default())
        };
        let host = text(header::HOST).unwrap_or_default();
        // The port is not checked, because a client behind a tunnel may use a different one.
        let is_loopback = |name: Authority| {
            matches!(&*name.host().to_lowercase(), "127.0.0.1" | "localhost" | "[::1]")
        };
        if !host.parse().is_ok_and(is_loopback) {
            return Err(Problem::new(
                StatusCode::FORBIDDEN,
                "the Host must be 127.0.0.1 or localhost",
            ));
        }
        if text(header::ORIGIN).is_some_and(|origin| origin.strip_prefix("http://") != Some(host)) {
            return Err(Problem::new(
                StatusCode::FORBIDDEN,
                "pages from other origins may not call this server",
            ));
        }

        let same =
            |given: &str, wanted: &str| bool::from(given.as_bytes().ct_eq(wanted.as_bytes()));
        let bearer = text(header::AUTHORIZATION).and_then(|value| value.split_once(' '));
        let query =
            || Query::<HashMap<String, String>>::try_from_uri(request.uri()).ok()?.remove("token");
        let has_token = bearer.is_some_and(|(scheme, token)| {
            scheme.eq_ignore_ascii_case("bearer") && same(token.trim(), &self.token)
        }) || query().is_some_and(|token| same(&token, &self.token))
            || request
                .uri()
                .path()
                .get(..self.files.len())
                .is_some_and(|start| same(start, &self.files));
        if !has_token {
            let advice = "the token is missing or wrong. Send `Authorization: Bearer TOKEN`, or add ?token=TOKEN";
            return Err(Problem::new(StatusCode::UNAUTHORIZED, advice));
        }
        if text(header::CONTENT_LENGTH).and_then(|length| length.parse().ok()) > Some(MAX_BODY) {
            return Err(too_large());
        }
        Ok(())
    }
}

pub fn too_large() -> Problem {
    Problem::new(
        StatusCode::PAYLOAD_TOO_LARGE,
        format!("the body is over the limit of {} MiB", MAX_BODY >> 20),
    )
}
