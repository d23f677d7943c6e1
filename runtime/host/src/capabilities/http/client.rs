//! Sends an HTTP request after checking it against the entry's grants, and reads the response with
//! limits on its size and idle time.

use std::{error::Error as _, iter, sync::OnceLock, time::Duration};

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header};
use reqwest::{
    Client,
    dns::{Addrs, Name, Resolve, Resolving},
    redirect,
};
use tokio::time::timeout;
use url::Url;

use super::{
    grant::{self, NotPublic, Reach},
    redact::Redactor,
    stored_key,
};
use crate::capabilities::{Granted, sandbox::Opening};
use cordis_kernel::{Error, Result, refusal};

const MAX_BODY: usize = 256 << 20;
const MAX_REDIRECTS: usize = 10;
/// A key that is shorter than this is assumed to be a placeholder, such as `ollama`. It is not
/// masked in successful responses, where it could match ordinary text.
const REAL_KEY: usize = 16;
/// Headers that are removed from a guest's request, because the host decides where a request goes
/// and how it is framed.
const RESERVED: [&str; 8] = [
    "host",
    "connection",
    "content-length",
    "transfer-encoding",
    "upgrade",
    "te",
    "proxy-authorization",
    "accept-encoding",
];

/// One HTTP client for each `Reach`, with and without TLS. Each is built on first use, because
/// loading the system's certificates takes longer than all the rest of startup.
#[derive(Default)]
pub struct Clients([[OnceLock<Result<Client>>; 2]; 2]);

impl Clients {
    fn get(&self, reach: Reach, tls: bool) -> Result<Client> {
        let build = || {
            let mut builder = Client::builder()
                .user_agent(concat!("cordis-runtime/", env!("CARGO_PKG_VERSION")))
                .redirect(redirect::Policy::none());
            if !tls {
                // Use no proxy for plain HTTP, since a proxy would see the credential unencrypted.
                builder = builder.tls_certs_only([]).no_proxy();
            }
            if reach == Reach::Public {
                // Use no proxy, since a proxy would resolve the name itself and bypass the check
                // for private addresses.
                builder = builder.dns_resolver(PublicOnly).no_proxy();
            }
            builder.build().map_err(|error| Error::Failed(causes(&error)))
        };
        self.0[reach as usize][usize::from(tls)].get_or_init(build).clone()
    }
}

struct PublicOnly;

impl Resolve for PublicOnly {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let system = async |name: &str| Ok(tokio::net::lookup_host((name, 0)).await?.collect());
            Ok(Box::new(grant::public_addresses(name.as_str(), system).await?.into_iter()) as Addrs)
        })
    }
}

pub struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Option<Bytes>,
    /// How long the server may stay silent.
    pub idle: Duration,
}

pub struct Received {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Body,
}

pub struct Body {
    response: reqwest::Response,
    redactor: Option<Redactor>,
    idle: Duration,
    read: usize,
    _opening: Opening,
}

/// Sends `request` for the entry `id`. Each redirect is checked like a new request.
pub async fn send(
    id: &str,
    granted: &Granted,
    mut request: Request,
    opening: Opening,
) -> Result<Received> {
    for name in RESERVED {
        request.headers.remove(name);
    }
    for _ in 0..=MAX_REDIRECTS {
        let (response, key) = send_once(id, granted, &request).await?;
        let location = response.headers().get(header::LOCATION).and_then(|to| to.to_str().ok());
        let status = response.status();
        let redirect = location.filter(|_| matches!(status.as_u16(), 301..=303 | 307 | 308));
        let Some(to) = redirect.and_then(|to| request.url.join(to).ok()) else {
            let key = key.filter(|key| key.len() >= REAL_KEY || !status.is_success());
            return Ok(receive(response, key.as_deref(), request.idle, opening));
        };
        if key.is_some_and(|key| key.len() >= REAL_KEY && to.as_str().contains(&key)) {
            return Err(Error::Denied(format!(
                "{} redirects to a URL with the credential in it",
                request.url
            )));
        }
        if to.origin() != request.url.origin() {
            request.headers.remove(header::AUTHORIZATION);
            request.headers.remove(header::COOKIE);
        }
        if matches!(status.as_u16(), 301..=303) && request.method != Method::HEAD {
            (request.method, request.body) = (Method::GET, None);
        }
        request.url = to;
    }
    Err(Error::Limit(format!("{} redirects more than {MAX_REDIRECTS} times", request.url)))
}

/// The HTTP client and the credential with which an entry may request a granted URL.
pub struct Route {
    /// The client to use. It does not follow redirects.
    pub client: Client,
    /// The header that carries the credential, if the grant has one.
    pub credential: Option<(HeaderName, HeaderValue)>,
    key: Option<String>,
}

impl Route {
    /// Returns the route to `url` for the entry `id`. Fails if the entry has no grant for `url`, or
    /// if the grant's `bearerEnv` or `bearerFile` does not hold a key that is usable there.
    pub fn to(id: &str, granted: &Granted, url: &Url) -> Result<Self> {
        let grant = grant::find(&granted.http, url).ok_or_else(|| deny(id, url, "", ""))?;
        let key = match &grant.bearer_file {
            Some(name) => Some(stored_key::read(&granted.machine.home, name, url)?),
            None => grant.bearer_env.as_deref().map(credential).transpose()?,
        };
        let header = |key: &String| {
            let (name, value) = match &grant.key_header {
                Some(name) => (HeaderName::try_from(name).ok(), key.clone()),
                None => (Some(header::AUTHORIZATION), format!("Bearer {key}")),
            };
            let (name, mut value) =
                name.zip(HeaderValue::try_from(value).ok()).ok_or_else(|| {
                    let origin = url.origin().ascii_serialization();
                    Error::Failed(format!(
                        "the key for {origin} has a character that no key has. Export it again"
                    ))
                })?;
            value.set_sensitive(true);
            Ok::<_, Error>((name, value))
        };
        let client = granted.machine.clients.get(grant.reach(), url.scheme() == "https")?;
        Ok(Self { client, credential: key.as_ref().map(header).transpose()?, key })
    }

    /// Replaces the key in `text` with `[redacted]`, in case a server has echoed it. A key that is
    /// short enough to be a placeholder is left as it is.
    pub fn mask(&self, text: String) -> String {
        let key = self.key.as_ref().filter(|key| key.len() >= REAL_KEY);
        key.map(|key| text.replace(key, "[redacted]")).unwrap_or(text)
    }
}

fn deny(id: &str, url: &Url, why: &str, extra: &str) -> Error {
    let line = format!("http: [{{ url: \"{}\"{extra} }}]", url.origin().ascii_serialization());
    Error::Denied(refusal(id, &format!("request {url}{why}"), &line))
}

/// Returns the response and the credential that went with the request.
async fn send_once(
    id: &str,
    granted: &Granted,
    request: &Request,
) -> Result<(reqwest::Response, Option<String>)> {
    let Request { method, url, headers, body, idle } = request;
    if method == Method::CONNECT || !matches!(url.scheme(), "http" | "https") {
        return Err(Error::Failed(format!("{method} {url} is not a plain http or https request")));
    }
    let Route { client, credential, key } = Route::to(id, granted, url)?;
    let (origin, mut headers) = (url.origin().ascii_serialization(), headers.clone());
    headers.extend(credential);
    let mut outgoing = client.request(method.clone(), url.clone()).headers(headers);
    if let Some(body) = body {
        outgoing = outgoing.body(body.clone());
    }
    match timeout(*idle, outgoing.send()).await.map_err(|_| silent(url, *idle))? {
        Ok(response) => Ok((response, key)),
        Err(error)
            if iter::successors(error.source(), |e| (*e).source()).any(|e| e.is::<NotPublic>()) =>
        {
            Err(deny(id, url, ", whose name has no public address", ", private: true"))
        }
        Err(error) => Err(Error::Unavailable(format!(
            "cannot reach {origin}: {}",
            causes(&error.without_url())
        ))),
    }
}

fn credential(variable: &str) -> Result<String> {
    let key = std::env::var(variable).map(|key| key.trim().to_owned()).unwrap_or_default();
    if key.is_empty() {
        return Err(Error::Failed(format!(
            "the variable {variable} is not set. Export the key under that name"
        )));
    }
    Ok(key)
}

fn receive(
    response: reqwest::Response,
    key: Option<&str>,
    idle: Duration,
    opening: Opening,
) -> Received {
    let mut headers = response.headers().clone();
    if let Some(key) = key {
        let leaks =
            headers.values_mut().filter(|v| String::from_utf8_lossy(v.as_bytes()).contains(key));
        leaks.for_each(|value| *value = HeaderValue::from_static("[redacted]"));
        // Masking the key can change the length of the body.
        headers.remove(header::CONTENT_LENGTH);
    }
    let (status, redactor) = (response.status(), key.map(Redactor::new));
    Received {
        status,
        headers,
        body: Body { response, redactor, idle, read: 0, _opening: opening },
    }
}

impl Body {
    pub async fn chunk(&mut self) -> Result<Option<Vec<u8>>> {
        let chunk = timeout(self.idle, self.response.chunk()).await;
        let url = self.response.url();
        let chunk = chunk.map_err(|_| silent(url, self.idle))?;
        let broke = |error| {
            Error::Unavailable(format!("the response from {url} broke off: {}", causes(&error)))
        };
        let Some(chunk) = chunk.map_err(broke)? else {
            return Ok(self.redactor.take().map(Redactor::finish));
        };
        self.read = self.read.saturating_add(chunk.len());
        if self.read > MAX_BODY {
            return Err(Error::Limit(format!(
                "the response from {url} is over {} MiB",
                MAX_BODY >> 20
            )));
        }
        Ok(Some(
            self.redactor.as_mut().map_or_else(|| chunk.to_vec(), |redactor| redactor.push(&chunk)),
        ))
    }
}

fn silent(url: &Url, idle: Duration) -> Error {
    Error::Unavailable(format!("{url} sent nothing for {idle:?}"))
}

/// Returns the message of the innermost cause of `error`, which is the most specific.
fn causes(error: &reqwest::Error) -> String {
    let innermost = iter::successors(error.source(), |cause| (*cause).source()).last();
    innermost.map_or_else(|| error.to_string(), ToString::to_string)
}
