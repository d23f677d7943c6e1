//! A tool. It needs no grant: anyone may read the clock and register tools.
//!
//! ```yaml
//! - name: ./tool_date.wasm
//! ```

use cordis_sdk::{NoConfig, Result, clock, tool};

cordis_sdk::plugin!(apply, { "description": "Tells the model the date" });

async fn apply(_: NoConfig) -> Result<()> {
    tool("date", "Get the current date and time in UTC.", async |_: NoConfig| {
        let now = std::time::UNIX_EPOCH + std::time::Duration::from_millis(clock::now());
        Ok(humantime::format_rfc3339_seconds(now).to_string())
    })
    .await?;
    Ok(())
}
