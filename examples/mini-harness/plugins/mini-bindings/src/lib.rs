//! The mini harness's services and events, for the plugins that use them.

#![allow(unsafe_code, reason = "generated")]

use cordis_sdk::{Result, Value, callback, events::Event, scope};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

pub use self::mini::harness::{agent, llm, tools};

wit_bindgen::generate!({
    path: ["../../../../wit/kernel", "../../wit"],
    world: "mini:harness/consumer",
    with: {
        "cordis:kernel/types@0.1.0": cordis_sdk::kernel::types,
        "cordis:kernel/effects@0.1.0": cordis_sdk::kernel::effects,
    },
});

/// Exports one of the services from the type `$provider`.
#[macro_export]
macro_rules! provide {
    ($world:literal, $provider:ident $(, $other:literal: $module:path)?) => {
        wit_bindgen::generate!({
            path: ["../../../../wit/kernel", "../../wit"],
            world: $world,
            with: { "cordis:kernel/types@0.1.0": cordis_sdk::kernel::types, $($other: $module)? },
        });
        export!($provider);
    };
}

#[derive(Serialize, Deserialize)]
pub struct BuildPrompt {
    pub prompt: String,
}

impl Event for BuildPrompt {
    const NAME: &str = "prompt/build";
    type Answer = Self;
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Step {
    Tool { tool: String, args: Value, result: String },
    Answer { answer: String },
}

impl Event for Step {
    const NAME: &str = "agent/step";
    type Answer = ();
}

/// Registers a tool until this plugin unloads.
pub async fn tool<A: DeserializeOwned>(
    name: &str,
    description: &str,
    parameters: Value,
    body: impl AsyncFn(A) -> Result<String> + 'static,
) -> Result<()> {
    let body = callback(async move |arguments, _| body(arguments).await);
    tools::register(&scope(), name.into(), description.into(), parameters.to_string(), body)
        .await?;
    Ok(())
}
