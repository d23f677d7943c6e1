//! HTTP requests. `cordis:host/http` and `wasi:http` both go through `send`.

mod client;
mod grant;
mod redact;
mod stored_key;

use std::{sync::Arc, time::Duration};

use ::http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use tokio::sync::Mutex;
use wasmtime::component::{Accessor, Resource};

pub(super) use self::client::{Clients, Received, Request, send};
pub use self::{
    client::Route,
    grant::{Grant, Target},
    stored_key::DraftKey,
};
use super::{
    Sandbox,
    bindings::http,
    sandbox::{Api, with},
};
use crate::wasm::{
    ask,
    bindings::{Reply, reply},
};
use cordis_kernel::{Error, Result, Wait};

/// A response whose body may still be arriving.
pub struct Response {
    status: StatusCode,
    headers: HeaderMap,
    body: Arc<Mutex<client::Body>>,
}

fn parse(request: http::Request) -> Result<Request> {
    let invalid = |what: &str, text: &str| Error::Failed(format!("`{text}` is not a valid {what}"));
    let mut headers = HeaderMap::new();
    for (name, value) in &request.headers {
        let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
        let appended = header.and_then(|(name, value)| headers.try_append(name, value).ok());
        appended.ok_or_else(|| invalid("header", name))?;
    }
    Ok(Request {
        method: request.method.parse().map_err(|_| invalid("method", &request.method))?,
        url: request
            .url
            .parse()
            .map_err(|_| invalid("URL. Start it with https://", &request.url))?,
        headers,
        body: request.body.map(Into::into),
        idle: Duration::from_millis(request.idle_ms.into()),
    })
}

impl http::Host for Sandbox {}

impl http::HostWithStore<Sandbox> for Api {
    async fn send(
        accessor: &Accessor<Sandbox, Self>,
        request: http::Request,
    ) -> Reply<Resource<Response>> {
        let (granted, opening) = with(accessor, |s| (s.granted.clone(), s.openings.take()));
        let response = async {
            let call = ask(accessor, Wait::Working)?;
            let sending = send(call.scope().id(), &granted, parse(request)?, opening?);
            let Received { status, headers, body } = call.cancellable(sending).await??;
            Ok(Response { status, headers, body: Arc::new(Mutex::new(body)) })
        };
        let response = response.await;
        with(accessor, |sandbox| sandbox.hand_out(response))
    }
}

impl http::HostResponse for Sandbox {
    fn status(&mut self, response: Resource<Response>) -> wasmtime::Result<u16> {
        Ok(self.guest.table.get(&response)?.status.as_u16())
    }

    fn headers(&mut self, response: Resource<Response>) -> wasmtime::Result<Vec<(String, String)>> {
        let headers = self.guest.table.get(&response)?.headers.iter();
        Ok(headers
            .map(|(n, v)| (n.to_string(), String::from_utf8_lossy(v.as_bytes()).into()))
            .collect())
    }

    fn drop(&mut self, response: Resource<Response>) -> wasmtime::Result<()> {
        self.release(response)
    }
}

impl http::HostResponseWithStore<Sandbox> for Api {
    async fn chunk(
        accessor: &Accessor<Sandbox, Self>,
        response: Resource<Response>,
    ) -> Reply<Option<Vec<u8>>> {
        let body =
            with(accessor, |s| s.guest.table.get(&response).map(|response| response.body.clone()))?;
        let chunk = async { body.lock().await.chunk().await };
        reply(async { ask(accessor, Wait::Working)?.cancellable(chunk).await? }.await)
    }
}
