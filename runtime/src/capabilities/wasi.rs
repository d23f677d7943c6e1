//! WASI 0.2, backed by the same grants as `wit/host`. Toolchains import it whether or not the code
//! uses it, so importing it needs no grant: without one there is just nothing there.

use std::{
    io,
    path::PathBuf,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use http_body_util::{BodyExt, Limited, StreamBody};
use tokio::io::AsyncWrite;
use wasmtime::component::{Linker, ResourceTable};
use wasmtime_wasi::{
    FsPerms, WasiCtx, WasiCtxView, WasiView,
    cli::{IsTerminal, StdoutStream},
    p2::{DynOutputStream, OutputStream, Pollable, StreamError, StreamResult},
};
use wasmtime_wasi_http::{
    Error as HttpError, RequestOptions, WasiBody, WasiHttpCtx, WasiHttpCtxView, WasiHttpHooks,
    WasiHttpView,
};

use super::{Granted, Sandbox, fs::Access, http as capability, sandbox::Openings, trust::Window};
use crate::{
    kernel::{Error, Id, Result},
    wasm::{Guest, Log, bytes},
};

/// How long a server may stay silent, unless the guest says otherwise.
const IDLE: Duration = Duration::from_secs(30);
/// The most that one write to standard output or to a request may hold.
const MAX_WRITE: usize = 64 << 10;

pub(super) struct Wasi {
    ctx: WasiCtx,
    http: WasiHttpCtx,
    /// Apart from the guest's, and much smaller, as each object here can hold a file or a buffer.
    table: ResourceTable,
    /// The folders that the guest may write to.
    writable: Vec<PathBuf>,
    /// Open from its first WASI call until it has no task running and no file stream left.
    window: Option<Window>,
    /// One clone for each of its streams to standard output or standard error.
    printing: Arc<()>,
    outgoing: Outgoing,
}

impl Wasi {
    pub fn link(linker: &mut Linker<Sandbox>) -> wasmtime::Result<()> {
        wasmtime_wasi::p2::add_to_linker_async(linker)?;
        wasmtime_wasi_http::p2::add_only_http_to_linker_async(linker)
    }

    pub fn new(guest: &Guest, granted: &Arc<Granted>, openings: &Openings) -> Result<Self> {
        let mut ctx = WasiCtx::builder();
        ctx.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
        ctx.max_random_size(guest.limits.message.as_u64());
        let printing = Arc::new(());
        let output = Output { log: guest.log.clone(), _counted: printing.clone() };
        ctx.stdout(output.clone()).stderr(output);
        for name in &granted.env {
            if let Some(value) = granted.machine.variable(name) {
                ctx.env(name, value);
            }
        }
        for grant in &granted.fs {
            let perms =
                if grant.access == Access::Write { FsPerms::ReadWrite } else { FsPerms::ReadOnly };
            // A folder in the workspace also answers to its relative path.
            let relative = grant.path.path.strip_prefix(&granted.machine.workspace).ok();
            let relative = relative.map(|path| format!("./{}", path.display()));
            for name in [grant.path.path.display().to_string()].into_iter().chain(relative) {
                ctx.preopened_dir(&grant.path.real, name.trim_end_matches('/'), perms)
                    .map_err(|error| Error::Failed(format!("{name}: {error}")))?;
            }
        }
        let outgoing = Outgoing {
            id: guest.scope.id().clone(),
            granted: granted.clone(),
            openings: openings.clone(),
            log: guest.log.clone(),
            max_body: bytes(guest.limits.message),
        };
        let mut table = ResourceTable::new();
        table.set_max_capacity(guest.limits.open);
        let writable = granted.fs.iter().filter(|grant| grant.access == Access::Write);
        let writable = writable.map(|grant| grant.path.real.clone()).collect();
        Ok(Self {
            ctx: ctx.build(),
            http: WasiHttpCtx::new(),
            table,
            writable,
            window: None,
            printing,
            outgoing,
        })
    }

    /// The guest has no task running. A write that it began can still be going on in a stream.
    pub fn rest(&mut self) {
        if self.window.is_some() {
            let streams =
                self.table.iter_mut().filter(|object| object.is::<DynOutputStream>()).count();
            // Ours, and the two that the context makes streams from.
            if streams + 3 <= Arc::strong_count(&self.printing) {
                self.window = None;
            }
        }
    }
}

#[expect(clippy::expect_used, reason = "WASI is linked only for the components that get a context")]
fn present(wasi: &mut Option<Box<Wasi>>) -> &mut Wasi {
    wasi.as_mut().expect("a WASI function was called without a WASI context")
}

impl WasiView for Sandbox {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let Wasi { ctx, table, writable, window, .. } = present(&mut self.wasi);
        if window.is_none() && !writable.is_empty() {
            match self.granted.machine.trust.open_window(writable.clone()) {
                Ok(opened) => *window = Some(opened),
                Err(error) => {
                    // Without its handles the guest can write nothing in the moment that it has left.
                    *table = ResourceTable::new();
                    table.set_max_capacity(0);
                    self.guest.scope.crash(Error::Failed(error.to_string()));
                }
            }
        }
        WasiCtxView { ctx, table }
    }
}

impl WasiHttpView for Sandbox {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        let Wasi { http, outgoing, table, .. } = present(&mut self.wasi);
        WasiHttpCtxView { ctx: http, hooks: outgoing, table }
    }
}

/// Sends `wasi:http` requests through the `http` capability.
#[derive(Clone)]
struct Outgoing {
    id: Id,
    granted: Arc<Granted>,
    openings: Openings,
    log: Log,
    max_body: usize,
}

type Finished = Box<dyn Future<Output = Result<(), HttpError>> + Send>;

impl WasiHttpHooks for Outgoing {
    fn p2_outgoing_body_chunk_size(&mut self) -> usize {
        MAX_WRITE
    }

    fn send_request(
        &mut self,
        request: http::Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Finished,
    ) -> Box<dyn Future<Output = Result<(http::Response<WasiBody>, Finished), HttpError>> + Send>
    {
        let idle = options.and_then(|options| options.first_byte_timeout).unwrap_or(IDLE);
        let this = self.clone();
        Box::new(async move {
            Ok((this.send(request, idle).await?, Box::new(async { Ok(()) }) as Finished))
        })
    }
}

impl Outgoing {
    async fn send(
        self,
        request: http::Request<WasiBody>,
        idle: Duration,
    ) -> Result<http::Response<WasiBody>, HttpError> {
        let opening = self.openings.take().map_err(|error| self.refuse(error))?;
        let (head, body) = request.into_parts();
        let body = Limited::new(body, self.max_body).collect().await;
        let body = body.map_err(|_| HttpError::HttpRequestBodySize(None))?.to_bytes();
        let request = capability::Request {
            method: head.method,
            url: head.uri.to_string().parse().map_err(|_| HttpError::HttpRequestUriInvalid)?,
            headers: head.headers,
            body: (!body.is_empty()).then_some(body),
            idle,
        };
        let sent = capability::send(&self.id, &self.granted, request, opening).await;
        let capability::Received { status, headers, body } =
            sent.map_err(|error| self.refuse(error))?;
        let frames = futures::stream::try_unfold((body, self), async |(mut body, this)| {
            let chunk = body.chunk().await.map_err(|error| this.refuse(error))?;
            Ok(chunk.map(|chunk| (http_body::Frame::data(Bytes::from(chunk)), (body, this))))
        });
        let mut response = http::Response::new(StreamBody::new(frames).boxed_unsync());
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        Ok(response)
    }

    fn refuse(&self, error: Error) -> HttpError {
        match error {
            Error::Denied(refusal) => {
                // WASI's error has no room for the lines that would grant the request.
                let _ = self.log.print(&refusal);
                HttpError::HttpRequestDenied
            }
            other => HttpError::InternalError(Some(other.to_string())),
        }
    }
}

/// Standard output and standard error, which go to the log.
#[derive(Clone)]
struct Output {
    log: Log,
    _counted: Arc<()>,
}

impl Output {
    fn print(&self, bytes: &[u8]) -> Result<()> {
        match String::from_utf8_lossy(bytes).trim_end() {
            "" => Ok(()),
            text => self.log.print(text),
        }
    }
}

impl IsTerminal for Output {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Output {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for Output {
    async fn ready(&mut self) {}
}

impl OutputStream for Output {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.print(&bytes).map_err(|error| StreamError::Trap(error.into()))
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(MAX_WRITE)
    }
}

impl AsyncWrite for Output {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Poll::Ready(self.print(bytes).map(|()| bytes.len()).map_err(io::Error::other))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
