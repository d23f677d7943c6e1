//! A model behind Anthropic's Messages API. The host adds the key.

mod reply;
mod request;

cordis_sdk::plugin!(llm_wire::apply::<reply::Blocks>, {
    "description": "A model behind Anthropic's Messages API",
    "grants": {
        "use": ["cordis:harness/llm-registry"],
        "http": [{ "url": "$config.baseUrl", "bearerEnv": "$config.apiKeyEnv", "keyHeader": "x-api-key", "private": true }],
    },
    "limits": { "memory": "1GiB", "message": "128MiB", "cpu": "1m", "time": "24h", "calls": 4096, "open": 4096 },
});

/// The tag for opaque reply data from `model`. Such data is sent back only to the same model.
fn origin(model: &str) -> String {
    format!("anthropic {model}")
}

#[cfg(test)]
mod tests;
