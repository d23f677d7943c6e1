//! A model behind an OpenAI-compatible `chat/completions` endpoint. The host adds the key.

mod reply;
mod request;

cordis_sdk::plugin!(llm_wire::apply::<reply::Completion>, {
    "description": "A model behind an OpenAI-compatible endpoint",
    "grants": {
        "use": ["cordis:harness/llm-registry"],
        "http": [{ "url": "$config.baseUrl", "bearerEnv": "$config.apiKeyEnv", "private": true }],
    },
    "limits": { "memory": "1GiB", "message": "128MiB", "cpu": "1m", "time": "24h", "calls": 4096, "open": 4096 },
});

/// The tag for opaque reply data from `model`. Such data is sent back only to the same model.
fn origin(model: &str) -> String {
    format!("openai {model}")
}

#[cfg(test)]
mod tests;
