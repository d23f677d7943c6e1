//! A conversation's log as server-sent events.

use axum::{
    extract::Path,
    http::{HeaderMap, StatusCode},
    response::{Response, sse::Event},
};
use futures::{StreamExt, stream};
use serde::Deserialize;
use serde_json::json;
use utoipa::IntoParams;

use super::{Reply, State, extract::Options};
use crate::{client::Update, local_server::Problem};

fn message(update: Update) -> Option<Event> {
    Some(match update {
        Update::Logged(event) => {
            Event::default().id(event.seq.to_string()).data(serde_json::to_string(&event).ok()?)
        }
        Update::Failed(error) => Event::default()
            .event("failure")
            .data(json!({ "error": error.to_string() }).to_string()),
    })
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Following {
    /// Start after the event with this seq. `Last-Event-ID` goes before it.
    after: Option<u64>,
    /// Also carry all of `/api/changes`, for a client that wants only one connection.
    changes: Option<bool>,
}

/// Follow a conversation's log, from its start
///
/// Each event of the log is a message whose id is its seq. The event `asks` has what is waiting for
/// an answer in this conversation, and `failure` has `{error}` for what went wrong outside the log.
#[utoipa::path(get, path = "/api/conversations/{id}/events",
    params(("id" = String, Path), Following, ("Last-Event-ID" = Option<u64>, Header)),
    responses((status = 200, content_type = "text/event-stream", body = String), (status = "4XX", body = Problem)))]
pub async fn follow(
    web: State,
    Path(id): Path<String>,
    Options(Following { after, changes }): Options<Following>,
    headers: HeaderMap,
) -> Reply<Response> {
    let last = headers.get("last-event-id").filter(|last| !last.is_empty());
    let last = last.map(|last| last.to_str().unwrap_or_default().parse::<u64>()).transpose();
    let last = last.map_err(|_| {
        Problem::new(StatusCode::BAD_REQUEST, "Last-Event-ID must be the seq of an event")
    })?;
    let first = last.or(after).map_or(0, |seq| seq.saturating_add(1));
    let follower = web.about(&id, web.client.follow(&id, first).await).await?;
    let logged = stream::unfold(follower, async |mut follower| {
        Some((message(follower.next().await?)?, follower))
    });
    let others = if changes == Some(true) { web.all_changes() } else { web.asks(Some(id)) };
    Ok(web.stream(stream::select(logged.boxed(), others)))
}
