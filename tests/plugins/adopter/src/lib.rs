//! Its tool `adopt` gives the calling conversation a tool, a section and a listener of its own.

use cordis_sdk::{
    NoConfig, Offer, Result,
    events::Listen,
    harness::{self, PostExecute, prompt},
    scope, tool,
};

cordis_sdk::plugin!(apply, { "description": "Scopes things to one conversation" });

async fn apply(_: NoConfig) -> Result<()> {
    tool("adopt", "Adopt this conversation.", adopt).await.map(drop)
}

async fn adopt(_: NoConfig) -> Result<()> {
    let realm = harness::conversation();
    let own = Offer { realm: realm.clone(), ..Offer::default() };
    own.tool("own", "Only here.", async |NoConfig {}| Ok("mine")).await?;
    prompt::section(&scope(), "own".into(), 1, "You are adopted.".into(), realm.clone()).await?;
    Listen { realm, ..Listen::default() }.intercept(async |result: PostExecute, next| {
        next.run(&PostExecute { content: result.content + " (heard)", ..result }).await
    })?;
    Ok(())
}
