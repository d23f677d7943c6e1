//! A prompt section that tells the model where it is working.

use cordis_sdk::{NoConfig, Result, fs, harness::prompt, scope};

cordis_sdk::plugin!(apply, {
    "description": "Tells the model its working folder",
    "grants": { "use": ["cordis:harness/prompt"] },
});

async fn apply(_: NoConfig) -> Result<()> {
    let text = format!("<env>\ncwd: {}\n</env>", fs::workspace());
    prompt::section(&scope(), "workspace".into(), 100, text, None).await?;
    Ok(())
}
