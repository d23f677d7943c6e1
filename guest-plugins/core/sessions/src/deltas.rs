//! The `session-deltas` extension, which leaves out of a request what the previous request had.

use cordis_sdk::{Result, fail, harness::Request, provide};
use session_log::Mark;

use crate::{Sessions, live, start_request};

/// The request that `session-deltas` last returned for a conversation. It is not derived from the
/// stored log, so the first request after opening a conversation is always whole.
pub struct LastRequest {
    revision: String,
    mark: Mark,
}

impl provide::session_deltas::Guest for Sessions {
    async fn request(id: String, header: String) -> Result<String> {
        let (mut session, _) = start_request(&id, header, None).await?;
        let revision = format!("{id}/{}", session.log.last_request);
        let this = LastRequest { revision: revision.clone(), mark: session.log.history.mark() };
        let (previous, history) = (session.last_request.replace(this), &session.log.history);
        let delta = previous.and_then(|LastRequest { revision, mark }| {
            Some(Request { base: Some(revision), ..history.since(mark)? })
        });
        let request = delta.unwrap_or_else(|| history.whole());
        Ok(serde_json::to_string(&Request { revision: Some(revision), ..request })?)
    }

    async fn whole(id: String) -> Result<String> {
        let session = live(&id).await?;
        let request = session.last_request.as_ref().and_then(|LastRequest { revision, mark }| {
            Some(Request { revision: Some(revision.clone()), ..session.log.history.until(*mark)? })
        });
        let Some(request) = request else {
            fail!("the conversation {id} was changed while a request was being sent. Ask again")
        };
        Ok(serde_json::to_string(&request)?)
    }
}
