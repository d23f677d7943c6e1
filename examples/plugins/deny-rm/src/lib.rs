//! A policy. Matching text is easy to get around: it stops slips, and the sandbox stops the rest.
//!
//! ```yaml
//! - name: ./deny_rm.wasm
//!   grants: { guard: [tools/pre-execute] }
//! ```

use cordis_sdk::{
    NoConfig, Result, events,
    harness::{Decision, PreExecute},
};

cordis_sdk::plugin!(apply, {
    "description": "Denies commands that contain rm -rf",
    "grants": { "guard": ["tools/pre-execute"] },
});

async fn apply(_: NoConfig) -> Result<()> {
    events::intercept(async |event: PreExecute, next| {
        let command = event.call.arguments["command"].as_str().unwrap_or_default();
        if event.call.name == "bash" && command.contains("rm -rf") {
            return Ok(Decision::Deny { reason: "rm -rf is not allowed".into() });
        }
        next.run(&event).await
    })?;
    Ok(())
}
