use cordis_sdk::{
    Result, defer, events, fail,
    harness::{Decision, PreExecute, prompt},
    log, scope, tool,
};
use exports::test::conformance::relay::{Guest, Relayed};
use schemars::JsonSchema;
use serde::Deserialize;
use test::conformance::words;

wit_bindgen::generate!({ path: "wit/conformance.wit" });
export!(Relay);
cordis_sdk::plugin!(apply, {});

#[derive(Deserialize, JsonSchema)]
struct Config {
    tag: String,
}

#[derive(Deserialize, JsonSchema)]
struct Flip {
    text: String,
}

async fn apply(Config { tag }: Config) -> Result<()> {
    prompt::section(&scope(), "tag".into(), 50, format!("The tag is {tag}."), None).await?;
    let farewell = format!("goodbye from {tag}");
    defer("farewell", async move || Ok(log!(Info, "{farewell}")))?;
    events::intercept(async |event: PreExecute, next| match event.call.arguments["text"].as_str() {
        Some("forbidden") => Ok(Decision::Deny { reason: "not that word".into() }),
        _ => next.run(&event).await,
    })?;
    let flip = async move |Flip { text }| match text.as_str() {
        "" => fail!("the text is empty"),
        text => Ok(format!("{tag}:{}", words::reverse(text))),
    };
    tool("flip", "Reverse a text.", flip).await.map(drop)
}

struct Relay;

impl Guest for Relay {
    fn relay(text: String) -> Relayed {
        Relayed { text: words::reverse(&text), by: vec!["rust".into()] }
    }
}
