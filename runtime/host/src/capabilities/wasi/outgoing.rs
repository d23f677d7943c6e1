//! Sends `wasi:http` requests through the `http` capability.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http_body_util::{BodyExt, Limited, StreamBody};
use wasmtime_wasi_http::{Error as HttpError, RequestOptions, WasiBody, WasiHttpHooks};

use super::MAX_WRITE;
use crate::{
    capabilities::{Granted, http as capability, sandbox::Openings},
    wasm::{Guest, Log, bytes},
};
use cordis_kernel::{Error, Id};

/// How long a server may stay silent, unless the guest says otherwise.
const IDLE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(super) struct Outgoing {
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
    pub fn new(guest: &Guest, granted: Arc<Granted>, openings: Openings) -> Self {
        let (id, log, max_body) =
            (guest.scope.id().clone(), guest.log.clone(), bytes(guest.limits.message));
        Self { id, granted, openings, log, max_body }
    }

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
                // WASI's error cannot carry a message, so log the refusal, which names the missing
                // grant.
                let _ = self.log.print(&refusal);
                HttpError::HttpRequestDenied
            }
            other => HttpError::InternalError(Some(other.to_string())),
        }
    }
}
