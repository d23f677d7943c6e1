//! The approvals and questions that are waiting for an answer. They stay when a client disconnects.

use std::collections::BTreeMap;

use axum::{Json, extract::Path, http::StatusCode};
use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::{mpsc, watch};
use utoipa::ToSchema;

use super::{Reply, State, Web, extract::Body};
use crate::{
    approvals::{Approval, Ask, Asked, Question},
    local_server::{self, Problem},
};

#[derive(Clone, Serialize, ToSchema)]
pub struct Waiting {
    /// It is random, so that an answer cannot reach anything that is asked later.
    id: String,
    #[serde(flatten)]
    ask: Ask,
    #[serde(skip)]
    answer: mpsc::Sender<Value>,
    #[serde(skip)]
    since: std::time::Instant,
}

#[derive(Default)]
pub struct PendingAsks(pub watch::Sender<BTreeMap<String, Waiting>>);

/// Removes an ask from `PendingAsks` when dropped.
struct Pin<'a>(&'a PendingAsks, String);

impl Drop for Pin<'_> {
    fn drop(&mut self) {
        self.0.0.send_if_modified(|pending| pending.remove(&self.1).is_some());
    }
}

impl PendingAsks {
    /// The pending asks of `conversation`, or of all conversations if it is None, oldest first.
    pub fn of(&self, conversation: Option<&str>) -> Vec<Waiting> {
        let is_wanted = |waiting: &&Waiting| {
            let (Ask::Approval(Approval { session, .. }) | Ask::Question(Question { session, .. })) =
                &waiting.ask;
            conversation.is_none() || session.as_deref() == conversation
        };
        let mut all: Vec<Waiting> = self.0.borrow().values().filter(is_wanted).cloned().collect();
        all.sort_by_key(|waiting| waiting.since);
        all
    }

    async fn post(&self, Asked { ask, mut answer }: Asked) {
        let (Ok(id), (sender, mut answers)) = (local_server::secret(), mpsc::channel(1)) else {
            return;
        };
        let (_pin, since) = (Pin(self, id.clone()), std::time::Instant::now());
        self.0.send_modify(|pending| {
            drop(pending.insert(id.clone(), Waiting { id, ask, answer: sender, since }))
        });
        tokio::select! {
            Some(given) = answers.recv() => drop(answer.send(given)),
            () = answer.closed() => {}
        }
    }
}

impl Web {
    /// Runs `work`. Meanwhile, each approval or question from `asks` is added to `PendingAsks` for
    /// a client to answer, unless `yes` approves it.
    pub(super) async fn attend<T>(
        &self,
        work: impl Future<Output = T>,
        mut asks: mpsc::UnboundedReceiver<Asked>,
    ) -> T {
        let post = async |asked: Asked| {
            if let Some(asked) = asked.unless(self.yes) {
                self.pending.post(asked).await;
            }
        };
        let posting = stream::poll_fn(|cx| asks.poll_recv(cx)).for_each_concurrent(None, post);
        tokio::select! {
            outcome = work => outcome,
            never = async { (posting.await, std::future::pending().await).1 } => never,
        }
    }
}

/// List the approvals and questions that are waiting
#[utoipa::path(get, path = "/api/asks", responses((status = 200, body = Vec<Waiting>)))]
pub async fn waiting(web: State) -> Json<Vec<Waiting>> {
    Json(web.pending.of(None))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Answer {
    /// For an approval: `yes`, `no`, or `always` for that tool in that conversation. For a question,
    /// any text.
    answer: String,
}

/// Answer an approval or a question
#[utoipa::path(post, path = "/api/asks/{id}", params(("id" = String, Path)), request_body = Answer,
    responses((status = 204), (status = "4XX", body = Problem)))]
pub async fn answer(
    web: State,
    Path(id): Path<String>,
    Body(Answer { answer }): Body<Answer>,
) -> Reply<StatusCode> {
    let over = || {
        Problem::new(StatusCode::NOT_FOUND, "this has been answered already, or is no longer asked")
    };
    let waiting = web.pending.0.borrow().get(&id).cloned().ok_or_else(over)?;
    let answer = match (&waiting.ask, answer.as_str()) {
        (Ask::Question(_), _) | (Ask::Approval(_), "always") => answer.into(),
        (Ask::Approval(_), "yes" | "no") => (answer == "yes").into(),
        _ => {
            return Err(Problem::new(
                StatusCode::BAD_REQUEST,
                "answer an approval with yes, no or always",
            ));
        }
    };
    if !web.pending.0.send_if_modified(|pending| pending.remove(&id).is_some()) {
        return Err(over());
    }
    waiting.answer.try_send(answer).map(|()| StatusCode::NO_CONTENT).map_err(|_| over())
}
