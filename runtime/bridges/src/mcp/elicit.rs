//! An approval or a question, as a form for an MCP client to show.

use crate::terminal::escape_invisible;
use rmcp::model::{ElicitRequestParams, ElicitResult, ElicitationAction};
use serde_json::json;

use crate::{
    client::{Answer, Ask, Asked},
    harness::{ApprovalRequest, Change, Consent, Question},
};

pub fn form(ask: &Ask) -> serde_json::Result<ElicitRequestParams> {
    let (message, schema) = match ask {
        Ask::Approval(ApprovalRequest { call, warning, change, .. }) => {
            let what = match change {
                Some(Change { path, diff }) => format!("{}?\n{diff}", json!(path)),
                None => format!("{}?", call.arguments),
            };
            let warning =
                warning.as_ref().map(|warning| format!("{warning}\n")).unwrap_or_default();
            // The user approves by accepting the form, so the form needs no fields.
            (
                format!("{warning}Allow {} {what}", call.name),
                json!({ "type": "object", "properties": {} }),
            )
        }
        Ask::Question(Question { question, options, .. }) => {
            let options: String = options.iter().map(|option| format!("\n- {option}")).collect();
            let answer = json!({ "type": "string", "title": "Answer" });
            let schema = json!({ "type": "object", "properties": { "answer": answer }, "required": ["answer"] });
            (format!("Question: {question}{options}"), schema)
        }
    };
    let (message, requested_schema) =
        (escape_invisible(&message).into(), serde_json::from_value(schema)?);
    Ok(ElicitRequestParams::FormElicitationParams { meta: None, message, requested_schema })
}

/// Answers the approval or question from the form's result. If the user did not accept the form,
/// the approval is refused or the question is left unanswered.
pub fn answer(asked: Asked, result: Option<ElicitResult>) {
    let Some(accepted) = result.filter(|result| result.action == ElicitationAction::Accept) else {
        return;
    };
    let answer = match asked.ask {
        Ask::Approval(_) => Some(Answer::Consent(Consent::Yes)),
        Ask::Question(_) => accepted.content.unwrap_or_default()["answer"]
            .as_str()
            .map(|text| Answer::Text(text.into())),
    };
    if let Some(answer) = answer {
        asked.answer(answer);
    }
}
