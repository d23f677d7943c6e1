//! A prompt section that tells the model where it is working.

use cordis_sdk::{
    NoConfig, Result, fs,
    harness::{in_each_workspace, prompt},
    scope,
};

cordis_sdk::plugin!(apply, {
    "description": "Tells the model its working folder",
    "grants": { "use": ["cordis:harness/prompt"], "listen": ["agent/workspace"] },
    "limits": { "effects": 4096 },
});

async fn apply(_: NoConfig) -> Result<()> {
    in_each_workspace(async |realm| {
        let text = format!("<env>\ncwd: {}\n</env>", fs::workspace());
        prompt::section(&scope(), "workspace".into(), 100, text, realm).await.map(drop)
    })
    .await
}
