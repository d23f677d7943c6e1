//! Logs each tool call. It and the agent know nothing of each other but one event.

use cordis_sdk::{NoConfig, Result, events, log};
use mini_bindings::Step;

cordis_sdk::plugin!(apply, { "description": "Logs tool calls", "grants": { "listen": ["agent/step"] } });

async fn apply(_: NoConfig) -> Result<()> {
    events::on(async |step| {
        if let Step::Tool { tool, args, result } = step {
            log!(Info, "{tool}({args}) => {result}");
        }
        Ok(())
    })?;
    Ok(())
}
