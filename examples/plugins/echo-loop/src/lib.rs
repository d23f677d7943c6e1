//! The smallest agent loop: it asks no model, and answers with what it was told.
//!
//! ```yaml
//! - id: loop
//!   name: ./echo_loop.wasm
//!   grants: { like: builtin:agent-loop }
//! ```

use cordis_sdk::{
    Result,
    harness::{Reply, TurnEnd, UserMessage, append, sessions},
    provide, scope,
};

provide!(agent_loop, Echo);

struct Echo;

impl provide::agent_loop::Guest for Echo {
    async fn run(session: String, text: String) -> Result<TurnEnd> {
        let reply = Reply { content: format!("You said: {text}").into(), ..Reply::default() };
        sessions::begin_turn(&scope(), session.clone()).await?;
        let logged = async {
            append(&session, &UserMessage::user(text)).await?;
            append(&session, &reply).await
        };
        let end = match logged.await {
            Ok(()) => TurnEnd::Completed(reply.content.text()),
            Err(error) => TurnEnd::Failed(error.message().into()),
        };
        sessions::end_turn(session, end.clone()).await?;
        Ok(end)
    }
}
