//! Asking a model, and recovering from a request that failed.

use super::{Failure, Fault, Reply, RequestError, append, llm};
use crate::{Callback, Error, Result, clock, events};

/// [`llm::chat`], with the failure of the model apart from that of the call.
pub async fn chat(request: String, on_chunk: Option<Callback>) -> Result<Result<Reply, Failure>> {
    parse_reply(&llm::chat(request, on_chunk).await?)
}

/// Reads what a provider returned, as a reply or as the reason why there is none.
pub fn parse_reply(json: &str) -> Result<Result<Reply, Failure>> {
    let mut reply: Reply = serde_json::from_str(json)?;
    Ok(reply.error.take().map_or(Ok(reply), Err))
}

/// Logs a failed request, and asks the listeners whether to try again. If so, it returns when that
/// is due, with the `earlier` of the next failure.
pub async fn recover(mut failed: RequestError) -> Result<Vec<Fault>> {
    append(&failed.session, &failed.error).await?;
    let retry = events::serial(&failed).await?.ok_or(Error::Failed(failed.error.message))?;
    append(&failed.session, &retry).await?;
    clock::sleep(retry.delay_ms).await?;
    failed.earlier.push(failed.error.code);
    Ok(failed.earlier)
}
