//! Creating, listing, forking, resuming and closing conversations.

use std::collections::{HashSet, VecDeque};

use axum::{Json, extract::Path, http::StatusCode};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::{IntoParams, ToSchema};

use super::{
    AGENTS, Reply, SESSIONS, State, Web,
    extract::{Body, Options},
};
use crate::local_server::Problem;
use cordis_kernel::Result;

/// How many conversations are kept live. Each holds its history, a file and that file's lock.
const MAX_LIVE: usize = 1000;

/// The conversations that were made live here, the least recently used first.
#[derive(Default)]
pub struct Recent(Mutex<VecDeque<String>>);

impl Web {
    /// Makes a conversation live. If more than `MAX_LIVE` are then live, closes the least recently
    /// used one that is idle.
    pub(super) async fn open(&self, id: &str) -> Reply<()> {
        let call = self.scope.begin()?;
        self.about(id, AGENTS.call::<(), 1>(&call, "open", [id.into()]).await).await?;
        let is_crowded = {
            let mut recent = self.recent.0.lock();
            recent.retain(|other| other != id);
            recent.push_back(id.into());
            recent.len() > MAX_LIVE
        };
        if is_crowded {
            let running = self.running().await?;
            let idle = self
                .recent
                .0
                .lock()
                .iter()
                .find(|other| *other != id && !running.contains(*other))
                .cloned();
            if let Some(idle) = idle {
                self.close(&idle).await?;
            }
        }
        Ok(())
    }

    async fn close(&self, id: &str) -> Result<()> {
        self.recent.0.lock().retain(|other| other != id);
        AGENTS.call(&*self.scope.begin()?, "close", [id.into()]).await
    }

    async fn running(&self) -> Result<HashSet<String>> {
        #[derive(Deserialize)]
        struct Agent {
            session: String,
            running: bool,
        }
        let live: Vec<Agent> = AGENTS.call_now(&*self.scope.begin()?, "list", []).await?;
        Ok(live.into_iter().filter(|agent| agent.running).map(|agent| agent.session).collect())
    }

    async fn created(&self, created: Created) -> Reply<(StatusCode, Json<Created>)> {
        self.open(&created.id).await?;
        self.changes.conversations.send_replace(());
        Ok((StatusCode::CREATED, Json(created)))
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Listing {
    /// Also those of other folders, and subagents.
    all: Option<bool>,
    /// The default is 100.
    limit: Option<u32>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Conversation {
    #[serde(alias = "session")]
    id: String,
    /// The start of its first message.
    title: String,
    /// The folder that it was started in.
    workspace: String,
    /// The conversation whose subagent it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    parent: Option<String>,
    /// Milliseconds since the Unix epoch.
    modified: u64,
    /// Whether a turn of it is running in this process.
    #[serde(default)]
    running: bool,
}

/// List the stored conversations, newest first
#[utoipa::path(get, path = "/api/conversations", params(Listing), responses((status = 200, body = Vec<Conversation>)))]
pub async fn list(
    web: State,
    Options(Listing { all, limit }): Options<Listing>,
) -> Reply<Json<Vec<Conversation>>> {
    let arguments = [(all != Some(true)).into(), limit.unwrap_or(100).into()];
    let mut listed: Vec<Conversation> =
        SESSIONS.call_now(&*web.scope.begin()?, "list", arguments).await?;
    let running = web.running().await?;
    listed
        .iter_mut()
        .for_each(|conversation| conversation.running = running.contains(&conversation.id));
    Ok(Json(listed))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewConversation {
    /// Gives it the entries that have `realm: preset/NAME`.
    preset: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Created {
    #[serde(alias = "session")]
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
    Body(new): Body<NewConversation>,
) -> Reply<(StatusCode, Json<Created>)> {
    let id = AGENTS
        .call(&*web.scope.begin()?, "create", [json!({ "preset": new.preset }).into()])
        .await?;
    web.created(Created { id, damage: None }).await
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
    let arguments = [id.as_str().into(), fork.turn.into(), Value::Null.into()];
    let forked = SESSIONS.call(&*web.scope.begin()?, "fork", arguments).await;
    web.created(web.about(&id, forked).await?).await
}

/// Make a stored conversation live
///
/// This takes its lock, and closes a turn that a crash left open. Sending a message does so too.
#[utoipa::path(post, path = "/api/conversations/{id}/resume", params(("id" = String, Path)),
    responses((status = 204), (status = "4XX", body = Problem)))]
pub async fn resume(web: State, Path(id): Path<String>) -> Reply<StatusCode> {
    web.open(&id).await.map(|()| StatusCode::NO_CONTENT)
}

/// Wait for a conversation's turns, and free its memory and its lock
///
/// Its background jobs end. Its log stays.
#[utoipa::path(post, path = "/api/conversations/{id}/close", params(("id" = String, Path)), responses((status = 204)))]
pub async fn close(web: State, Path(id): Path<String>) -> Reply<StatusCode> {
    web.close(&id).await?;
    Ok(StatusCode::NO_CONTENT)
}
