//! Reads the parts of a request, and says what is wrong with one as a [`Problem`].

use axum::{
    body::Bytes,
    extract::{FromRequest, FromRequestParts, Query, Request},
    http::{StatusCode, request::Parts},
};
use serde::de::DeserializeOwned;

use crate::local_server::{Problem, too_large};

/// A JSON body, whatever its content type says. An empty one is `{}`.
pub struct Body<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        let bytes = Bytes::from_request(request, state).await.map_err(|refusal| {
            match refusal.status() {
                StatusCode::PAYLOAD_TOO_LARGE => too_large(),
                status => Problem::new(status, refusal.body_text()),
            }
        })?;
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii();
        let read = axum::Json::from_bytes(if json.is_empty() { b"{}" } else { json });
        read.map(|json| Self(json.0))
            .map_err(|refusal| Problem::new(StatusCode::BAD_REQUEST, refusal.body_text()))
    }
}

/// The query string.
pub struct Options<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Options<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let read = Query::try_from_uri(&parts.uri);
        read.map(|query| Self(query.0))
            .map_err(|refusal| Problem::new(refusal.status(), refusal.body_text()))
    }
}
