//! Sending, steering and cancelling.

use axum::{
    Json,
    extract::Path,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use futures::{FutureExt, poll};
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use utoipa::{IntoParams, ToSchema};

use super::{
    AGENTS, Reply, State,
    extract::{Body, Options},
};
use crate::local_server::Problem;
use cordis_kernel::Error;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Message {
    text: String,
}

impl Message {
    fn text(self) -> Reply<String> {
        let empty = Problem::new(StatusCode::BAD_REQUEST, "the text is empty. Say what to do");
        if self.text.trim().is_empty() { Err(empty) } else { Ok(self.text) }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Sending {
    /// Answer when the turn has ended, and with how it did.
    wait: Option<bool>,
}

/// How a turn ended, in the form that `agents.run` returns.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Returned {
    Completed(String),
    MaxSteps,
    Cancelled,
    Rejected(String),
    Failed(String),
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
    let (text, own) = (message.text()?, web.0.clone());
    web.open(&id).await?;
    let ((client_request, asks), (tell, ended)) = (web.approvals.begin(&id)?, oneshot::channel());
    let turn = async move {
        let run = AGENTS.call::<Returned, 2>(
            client_request.call(),
            "run",
            [id.as_str().into(), text.into()],
        );
        let end = own.attend(run, asks).await;
        drop(client_request);
        if let Err(error) = &end
            && *error != Error::Cancelled
        {
            own.feeds.fail(&id, error);
        }
        own.changes.conversations.send_replace(());
        let _ = tell.send(end);
    };
    // Poll the turn once before replying, so that it joins the queue now and a client's messages
    // keep their order.
    let mut turn = turn.boxed();
    if poll!(&mut turn).is_pending() {
        web.scope.spawn(turn);
    }
    if wait != Some(true) {
        return Ok(StatusCode::ACCEPTED.into_response());
    }
    let end = ended.await.map_err(|_| Error::Unavailable("the server is stopping".into()))??;
    Ok(Json(TurnEnd::from(end)).into_response())
}

/// Add to the next step of the running turn
#[utoipa::path(post, path = "/api/conversations/{id}/steer", params(("id" = String, Path)), request_body = Message,
    responses((status = 202), (status = 409, description = "No turn can take it", body = Problem)))]
pub async fn steer(
    web: State,
    Path(id): Path<String>,
    Body(message): Body<Message>,
) -> Reply<StatusCode> {
    let taken = AGENTS
        .call_now(&*web.scope.begin()?, "steer", [id.as_str().into(), message.text()?.into()])
        .await?;
    let late =
        Error::Failed("no turn is running that could take this. Send it as a message".into());
    web.about(&id, if taken { Ok(StatusCode::ACCEPTED) } else { Err(late) }).await
}

/// Cancel the running turn, and those that are waiting
#[utoipa::path(post, path = "/api/conversations/{id}/cancel", params(("id" = String, Path)),
    responses((status = 204), (status = "4XX", body = Problem)))]
pub async fn cancel(web: State, Path(id): Path<String>) -> Reply<StatusCode> {
    // Cancel through our own requests before asking `agents`. During a reload, opening the
    // conversation waits until this turn ends, so asking `agents` first would deadlock.
    web.approvals.cancel(&id);
    web.open(&id).await?;
    AGENTS.call::<(), 1>(&*web.scope.begin()?, "cancel", [id.into()]).await?;
    Ok(StatusCode::NO_CONTENT)
}
