//! Logs how long each request and each tool call took. It only listens to events, so no other
//! plugin depends on it.

use std::{cell::RefCell, collections::BTreeMap};

use cordis_sdk::{
    NoConfig, Result, events,
    harness::{LogEvent, Outcome, Reply, SessionEvent},
    log,
};

cordis_sdk::plugin!(apply, {
    "description": "Logs the time of each request and tool call",
    "grants": { "listen": ["session/event"] },
    "limits": { "log": "64MiB" },
});

async fn apply(_: NoConfig) -> Result<()> {
    // When each conversation's current request or call began.
    let began = RefCell::new(BTreeMap::new());
    events::on(async move |SessionEvent { session, event }| {
        let mut began = began.borrow_mut();
        if matches!(event.kind.as_str(), "step/start" | "tool/call") {
            began.insert(session, event.time);
        } else if let Some(what) = finished(&event)?
            && let Some(start) = began.remove(&session)
        {
            log!(Info, "{what} in {} ms", event.time.saturating_sub(start));
        }
        Ok(())
    })?;
    Ok(())
}

fn finished(event: &LogEvent) -> Result<Option<String>> {
    Ok(match event.kind.as_str() {
        "assistant/message" => Some(match event.data::<Reply>()?.usage {
            Some(usage) => {
                format!("the model read {} tokens and wrote {}", usage.input, usage.output)
            }
            None => "the model replied".into(),
        }),
        "tool/result" => {
            let Outcome { name, content, is_error, .. } = event.data()?;
            Some(if is_error {
                format!("{name} failed")
            } else {
                format!("{name} returned {} bytes", content.len())
            })
        }
        _ => None,
    })
}
