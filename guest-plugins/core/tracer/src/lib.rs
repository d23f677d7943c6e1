//! Logs how long each request and each tool call took. It only listens to events, so no other
//! plugin depends on it.

use std::{cell::RefCell, collections::BTreeMap};

use cordis_sdk::{
    NoConfig, Result, events,
    harness::{Logged, SessionEvent, ToolEnded, Usage},
    log,
};

cordis_sdk::plugin!(apply, {
    "description": "Logs the time of each request and tool call",
    "grants": { "listen": ["session/event"] },
    "limits": { "log": "64MiB" },
});

async fn apply(_: NoConfig) -> Result<()> {
    // When each conversation's current step began.
    let steps = RefCell::new(BTreeMap::new());
    events::on(async move |SessionEvent { session, event }| {
        let mut steps = steps.borrow_mut();
        match event.parse()? {
            Logged::StepStarted(_) => drop(steps.insert(session, event.time)),
            Logged::TurnEnded(_) => drop(steps.remove(&session)),
            Logged::Reply(reply) => {
                let took = event.time.saturating_sub(steps.remove(&session).unwrap_or(event.time));
                log!(Info, "{} in {took} ms", describe_reply(reply.usage));
            }
            Logged::ToolEnded(ended) => log!(Info, "{}", describe_call(&ended)),
            _ => {}
        }
        Ok(())
    })?;
    Ok(())
}

fn describe_reply(usage: Option<Usage>) -> String {
    match usage {
        Some(usage) => format!("the model read {} tokens and wrote {}", usage.input, usage.output),
        None => "the model replied".into(),
    }
}

fn describe_call(ToolEnded { outcome, started_at, ended_at, .. }: &ToolEnded) -> String {
    let took = started_at.zip(*ended_at).map_or(0, |(start, end)| end.saturating_sub(start));
    if outcome.is_error {
        format!("{} failed in {took} ms", outcome.name)
    } else {
        format!("{} returned {} bytes in {took} ms", outcome.name, outcome.content.text().len())
    }
}
