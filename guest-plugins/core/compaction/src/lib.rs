//! Keeps a conversation within its model's context window. Nothing is deleted from the log:
//! compaction only appends events that say what the model no longer sees.

mod kept;
mod outline;
mod pass;

use std::cell::Cell;

use cordis_sdk::{
    Error, Result, context,
    events::{self, Listen, priority},
    harness::{
        AgentRequest, Fault, Header, Model, RequestError, RequestSize, Retry, llm, sessions,
    },
    log, provide, within,
};
use schemars::JsonSchema;
use serde::Deserialize;

use self::pass::Pass;

cordis_sdk::plugin!(apply, {
    "description": "Prunes and summarises long conversations",
    "skippable": true,
    "grants": {
        "provide": ["cordis:harness/compaction"],
        "use": ["cordis:harness/sessions", "cordis:harness/llm"],
        "guard": ["agent/request", "agent/request-error"],
        "dispatch": ["agent/request-error", "compaction/keep"],
    },
    "limits": { "memory": "1GiB", "message": "128MiB", "cpu": "1m", "time": "24h", "calls": 4096 },
});
provide!(compaction, Compaction);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Config {
    /// How much of the window, less the room for a reply, a request may fill.
    #[serde(default = "most_of_it")]
    #[schemars(range(min = 0.1, max = 1))]
    threshold: f64,
}

fn most_of_it() -> f64 {
    0.85
}

thread_local! {
    static THRESHOLD: Cell<f64> = const { Cell::new(1.) };
}

async fn apply(config: Config) -> Result<()> {
    THRESHOLD.set(config.threshold);
    // Listen first, so that `next` returns the final header, after every other listener has changed
    // it.
    let first = Listen { priority: priority::FIRST, ..Listen::default() };
    first.intercept(async |request: AgentRequest, next| {
        let (session, turn) = (request.session.clone(), request.turn);
        let settled = next.pass(request).await?;
        let (size, room) = measure(&session, &settled.header).await?;
        if size > room {
            let pass = Pass::new(&session, turn, Some(settled.header.clone()));
            spared(async { pass.await?.fit(room).await }.await)?;
        }
        Ok(settled)
    })?;
    events::answer(async |failed: RequestError| {
        if failed.error.code != Fault::Overflow || failed.earlier.contains(&Fault::Overflow) {
            return Ok(None);
        }
        let pass = Pass::new(&failed.session, failed.turn, None).await?;
        let (_, room) = measure(&failed.session, &pass.header).await?;
        let shorter = spared(pass.shrink(room).await)?;
        Ok(shorter.then(|| Retry { delay_ms: 0, note: "asking again with less".into() }))
    })?;
    Ok(())
}

/// Turns a failure to shorten the conversation into a warning, unless the turn was cancelled. The
/// request may still fit, so the failure should not end the turn.
fn spared(shortened: Result<bool>) -> Result<bool> {
    match shortened {
        Err(error) if !context::is_cancelled() => {
            log!(Warn, "cannot shorten the conversation: {}", error.message());
            Ok(false)
        }
        other => other,
    }
}

/// Returns the size of the next request and the largest size allowed, both in bytes.
async fn measure(session: &str, header: &Header) -> Result<(usize, usize)> {
    let (size, models) = (sessions::size(session.into()).await?, llm::models().await?);
    let model = models.iter().find(|model| model.provider == header.provider).or(models.first());
    let Model { context_window, max_output, .. } =
        model.ok_or(Error::failed("there is no model"))?;
    let room = f64::from(context_window.saturating_sub(*max_output)) * THRESHOLD.get();
    Ok((size.bytes as usize, (room * bytes_per_token(&size)) as usize))
}

/// Estimates the bytes per token of a request. It uses the provider's token count for the part that
/// has been counted, and assumes three bytes per token for the rest. The result is capped at four,
/// which is typical of prose.
fn bytes_per_token(&RequestSize { bytes, sample }: &RequestSize) -> f64 {
    let (counted, tokens) = sample.unwrap_or_default();
    let tokens = tokens as f64 + bytes.saturating_sub(counted) as f64 / 3.;
    ((bytes as f64 + 3.) / (tokens + 1.)).min(4.)
}

struct Compaction;

impl provide::compaction::Guest for Compaction {
    async fn compact(session: String) -> Result<bool> {
        within(&session.clone(), async move {
            let mut pass = Pass::new(&session, 0, None).await?;
            // The user may have changed models since the last request.
            if let Some(Model { provider, name, .. }) = llm::models().await?.into_iter().next() {
                (pass.header.provider, pass.header.model) = (provider, name);
            }
            let (_, room) = measure(&session, &pass.header).await?;
            let shortened = pass.all(room).await?;
            sessions::sync(session).await.map(|()| shortened)
        })
        .await?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn estimate(bytes: u64, sample: Option<(u64, u64)>) -> String {
        format!("{:.2}", bytes_per_token(&RequestSize { bytes, sample }))
    }

    #[test]
    fn bytes_that_the_provider_has_not_counted_are_three_to_a_token() {
        assert_eq!(estimate(0, None), "3.00");
        assert_eq!(estimate(9000, None), "3.00");
        assert_eq!(estimate(6000, Some((3000, 3000))), "1.50");
    }

    #[test]
    fn the_providers_count_is_believed_up_to_four_bytes_to_a_token() {
        assert_eq!(estimate(7000, Some((7000, 2000))), "3.50");
        assert_eq!(estimate(7000, Some((7000, 1000))), "4.00");
        assert_eq!(estimate(7000, Some((7000, 0))), "4.00");
    }
}
