//! The approvals and questions that are waiting for an answer. They stay when a client disconnects.

use axum::{Json, extract::Path, http::StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::{Reply, State, Web, extract::Body};
use crate::{
    client,
    harness::{self, ApprovalRequest, CheckedCall, Consent},
    local_server::Problem,
};

#[derive(Serialize, ToSchema)]
pub struct Waiting {
    /// It is random, so that an answer cannot reach anything that is asked later.
    id: String,
    #[serde(flatten)]
    ask: Ask,
}

#[derive(Serialize, ToSchema)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Ask {
    Approval(Approval),
    Question(Question),
}

/// A call that runs only if the user says yes.
#[derive(Serialize, ToSchema)]
struct Approval {
    /// The conversation, unless the tool was called without one.
    #[serde(skip_serializing_if = "Option::is_none")]
    conversation: Option<String>,
    call: ToolCall,
    /// A danger that the user must be shown.
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    change: Option<Change>,
}

#[derive(Serialize, ToSchema)]
struct ToolCall {
    id: String,
    name: String,
    arguments: Value,
}

/// What a call would do to a file.
#[derive(Serialize, ToSchema)]
struct Change {
    path: String,
    /// The hunks of a unified diff.
    diff: String,
}

/// What the model wants to know of the user.
#[derive(Serialize, ToSchema)]
struct Question {
    #[serde(skip_serializing_if = "Option::is_none")]
    conversation: Option<String>,
    question: String,
    /// Answers to pick from. The user may write another.
    options: Vec<String>,
}

impl From<client::Ask> for Ask {
    fn from(ask: client::Ask) -> Self {
        match ask {
            client::Ask::Approval(ApprovalRequest { session, call, warning, change }) => {
                let CheckedCall { id, name, arguments } = call;
                let change = change.map(|harness::Change { path, diff }| Change { path, diff });
                Self::Approval(Approval {
                    conversation: session,
                    call: ToolCall { id, name, arguments },
                    warning,
                    change,
                })
            }
            client::Ask::Question(harness::Question { session, question, options }) => {
                Self::Question(Question { conversation: session, question, options })
            }
        }
    }
}

impl Web {
    /// The asks of `conversation`, or of all conversations if it is None, oldest first.
    pub(super) fn waiting(&self, conversation: Option<&str>) -> Vec<Waiting> {
        let all = self.client.waiting();
        let all = all.borrow();
        let wanted = all
            .iter()
            .filter(|own| conversation.is_none() || own.ask.conversation() == conversation);
        wanted.map(|own| Waiting { id: own.id.clone(), ask: own.ask.clone().into() }).collect()
    }
}

/// List the approvals and questions that are waiting
#[utoipa::path(get, path = "/api/asks", responses((status = 200, body = Vec<Waiting>)))]
pub async fn waiting(web: State) -> Json<Vec<Waiting>> {
    Json(web.waiting(None))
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
    let waiting = web.client.waiting().borrow().iter().find(|waiting| waiting.id == id).cloned();
    let answer = match (waiting.ok_or_else(over)?.ask, answer.as_str()) {
        (client::Ask::Question(_), _) => client::Answer::Text(answer),
        (_, "yes") => client::Answer::Consent(Consent::Yes),
        (_, "always") => client::Answer::Consent(Consent::Always),
        (_, "no") => client::Answer::Consent(Consent::No),
        _ => {
            return Err(Problem::new(
                StatusCode::BAD_REQUEST,
                "answer an approval with yes, no or always",
            ));
        }
    };
    if web.client.answer(&id, answer) { Ok(StatusCode::NO_CONTENT) } else { Err(over()) }
}
