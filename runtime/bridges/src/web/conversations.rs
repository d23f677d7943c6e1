//! Creating, listing, forking, resuming and closing conversations.

use axum::{Json, extract::Path, http::StatusCode};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    Reply, State,
    extract::{Body, Options},
};
use crate::{
    client::{self, Listed},
    harness::{Forked, LogSummary},
    local_server::Problem,
};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Listing {
    /// Also those of other folders, and subagents.
    all: Option<bool>,
    /// The default is 100.
    limit: Option<u32>,
}

#[derive(Serialize, ToSchema)]
pub struct Conversation {
    id: String,
    /// The start of its first message.
    title: String,
    /// The folder that it was given, or else the one that it was started in.
    workspace: String,
    /// The conversation whose subagent it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    parent: Option<String>,
    /// Milliseconds since the Unix epoch.
    modified: u64,
    /// Whether a turn of it is running in this process.
    running: bool,
}

/// List the stored conversations, newest first
#[utoipa::path(get, path = "/api/conversations", params(Listing), responses((status = 200, body = Vec<Conversation>)))]
pub async fn list(
    web: State,
    Options(Listing { all, limit }): Options<Listing>,
) -> Reply<Json<Vec<Conversation>>> {
    let describe = |Listed { log, is_running: running }| {
        let LogSummary { session: id, workspace, parent, modified, title } = log;
        Conversation { id, title, workspace, parent, modified, running }
    };
    let listed = web.client.list(all == Some(true), limit.unwrap_or(100)).await?;
    Ok(Json(listed.into_iter().map(describe).collect()))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewConversation {
    /// Gives it the entries that have `realm: preset/NAME`.
    preset: Option<String>,
    /// The folder that it works in, which must be among the `workspaces` of `builtin:agents`. The
    /// default is the server's own folder, where a relative path starts too.
    workspace: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Created {
    id: String,
    /// What is wrong with the line at which a fork had to stop.
    #[serde(skip_serializing_if = "Option::is_none")]
    damage: Option<String>,
}

/// Start a conversation
#[utoipa::path(post, path = "/api/conversations", request_body = NewConversation,
    responses((status = 201, body = Created), (status = "4XX", body = Problem)))]
pub async fn create(
    web: State,
    Body(NewConversation { preset, workspace }): Body<NewConversation>,
) -> Reply<(StatusCode, Json<Created>)> {
    let id = web.client.start(client::NewConversation { preset, workspace }).await?;
    Ok((StatusCode::CREATED, Json(Created { id, damage: None })))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Fork {
    /// The turn that the copy ends with. The default is the last.
    turn: Option<u32>,
}

/// Start a conversation with a copy of another
#[utoipa::path(post, path = "/api/conversations/{id}/fork", params(("id" = String, Path)), request_body = Fork,
    responses((status = 201, body = Created), (status = "4XX", body = Problem)))]
pub async fn fork(
    web: State,
    Path(id): Path<String>,
    Body(fork): Body<Fork>,
) -> Reply<(StatusCode, Json<Created>)> {
    let Forked { session, damage } = web.about(&id, web.client.fork(&id, fork.turn).await).await?;
    Ok((StatusCode::CREATED, Json(Created { id: session, damage })))
}

/// Make a stored conversation live
///
/// This takes its lock, and closes a turn that a crash left open. Sending a message does so too.
#[utoipa::path(post, path = "/api/conversations/{id}/resume", params(("id" = String, Path)),
    responses((status = 204), (status = "4XX", body = Problem)))]
pub async fn resume(web: State, Path(id): Path<String>) -> Reply<StatusCode> {
    web.about(&id, web.client.open(&id).await).await.map(|()| StatusCode::NO_CONTENT)
}

/// Wait for a conversation's turns, and free its memory and its lock
///
/// Its background jobs end. Its log stays.
#[utoipa::path(post, path = "/api/conversations/{id}/close", params(("id" = String, Path)), responses((status = 204)))]
pub async fn close(web: State, Path(id): Path<String>) -> Reply<StatusCode> {
    web.client.close(&id).await?;
    Ok(StatusCode::NO_CONTENT)
}
