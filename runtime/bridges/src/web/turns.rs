//! Sending, steering and cancelling.

use axum::{
    Json,
    extract::Path,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    Reply, State,
    extract::{Body, Options},
};
use crate::{client, harness::TurnEnd as Returned, local_server::Problem};
use cordis_kernel::Error;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Message {
    text: String,
    /// PNG, JPEG, GIF or WebP files, each in base64. A message that steers can have none.
    #[serde(default)]
    images: Vec<String>,
}

impl Message {
    fn decode(self) -> Reply<client::Message> {
        if self.text.trim().is_empty() {
            return Err(Problem::new(StatusCode::BAD_REQUEST, "the text is empty. Say what to do"));
        }
        let images =
            self.images.iter().map(|file| BASE64_STANDARD.decode(file)).collect::<Result<_, _>>();
        let not_base64 = |error| {
            Problem::new(
                StatusCode::BAD_REQUEST,
                format!("an image is not in base64, with no `data:` prefix: {error}"),
            )
        };
        Ok(client::Message { text: self.text, images: images.map_err(not_base64)? })
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Sending {
    /// Answer when the turn has ended, and with how it did.
    wait: Option<bool>,
}

#[derive(Serialize, ToSchema)]
#[serde(tag = "reason", rename_all = "kebab-case")]
pub enum TurnEnd {
    Completed { answer: String },
    MaxSteps,
    Cancelled,
    Rejected { error: String },
    Error { error: String },
}

impl From<Returned> for TurnEnd {
    fn from(end: Returned) -> Self {
        match end {
            Returned::Completed(answer) => Self::Completed { answer },
            Returned::MaxSteps => Self::MaxSteps,
            Returned::Cancelled => Self::Cancelled,
            Returned::Rejected(error) => Self::Rejected { error },
            Returned::Failed(error) => Self::Error { error },
        }
    }
}

/// Run a turn, after those that were asked for earlier
///
/// The turn goes on if the client goes away.
#[utoipa::path(post, path = "/api/conversations/{id}/messages", params(("id" = String, Path), Sending), request_body = Message,
    responses((status = 202), (status = 200, body = TurnEnd), (status = "4XX", body = Problem)))]
pub async fn send(
    web: State,
    Path(id): Path<String>,
    Options(Sending { wait }): Options<Sending>,
    Body(message): Body<Message>,
) -> Reply<Response> {
    let ended = web.about(&id, web.client.say_in_background(&id, message.decode()?).await).await?;
    if wait != Some(true) {
        return Ok(StatusCode::ACCEPTED.into_response());
    }
    Ok(Json(TurnEnd::from(ended.await?)).into_response())
}

/// Add to the next step of the running turn
#[utoipa::path(post, path = "/api/conversations/{id}/steer", params(("id" = String, Path)), request_body = Message,
    responses((status = 202), (status = 409, description = "No turn can take it", body = Problem)))]
pub async fn steer(
    web: State,
    Path(id): Path<String>,
    Body(message): Body<Message>,
) -> Reply<StatusCode> {
    let client::Message { text, images } = message.decode()?;
    if !images.is_empty() {
        return Err(Problem::new(
            StatusCode::BAD_REQUEST,
            "steering takes no images. Send it as a message",
        ));
    }
    let taken = web.client.steer(&id, text).await?;
    let late =
        Error::Failed("no turn is running that could take this. Send it as a message".into());
    web.about(&id, if taken { Ok(StatusCode::ACCEPTED) } else { Err(late) }).await
}

/// Cancel the running turn, and those that are waiting
#[utoipa::path(post, path = "/api/conversations/{id}/cancel", params(("id" = String, Path)),
    responses((status = 204), (status = "4XX", body = Problem)))]
pub async fn cancel(web: State, Path(id): Path<String>) -> Reply<StatusCode> {
    web.about(&id, web.client.cancel(&id).await).await.map(|()| StatusCode::NO_CONTENT)
}
