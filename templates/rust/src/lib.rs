use cordis_sdk::{Result, tool};
use schemars::JsonSchema;
use serde::Deserialize;

cordis_sdk::plugin!(apply, { "description": "Greets people" });

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Config {
    greeting: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Greet {
    /// Who to greet.
    name: String,
}

async fn apply(config: Config) -> Result<()> {
    let greeting = config.greeting.unwrap_or("Hello".into());
    let greet = async move |Greet { name }| Ok(format!("{greeting}, {name}!"));
    tool("greet", "Greet someone by name.", greet).await?;
    Ok(())
}
