//! A wrapper around the model's stream. It changes the text as it arrives, and in the whole reply.
//!
//! ```yaml
//! - name: ./llm_shout.wasm
//!   grants: { provide: [cordis:harness/llm] }
//! ```

use cordis_sdk::{
    Callback, NoConfig, Result, callback,
    harness::{Chunk, Model, Reply, llm},
    provide,
};

cordis_sdk::plugin!(apply, { "description": "Upper-cases what the model says" });
provide!(llm, Shout);

async fn apply(_: NoConfig) -> Result<()> {
    Ok(())
}

struct Shout;

impl provide::llm::Guest for Shout {
    async fn chat(request: String, on_chunk: Option<Callback>) -> Result<String> {
        let wrap = |on_chunk: Callback| {
            callback(async move |chunk: Chunk, _| {
                on_chunk
                    .invoke::<()>(&Chunk { content: chunk.content.to_uppercase(), ..chunk })
                    .await
            })
        };
        let mut reply: Reply =
            serde_json::from_str(&llm::chat(request, on_chunk.map(wrap)).await?)?;
        reply.content.map_text(str::to_uppercase);
        Ok(serde_json::to_string(&reply)?)
    }

    async fn models() -> Result<Vec<Model>> {
        llm::models().await
    }

    async fn choose(name: String) -> Result<Model> {
        llm::choose(name).await
    }
}
