//! Sends each request to a model provider. Providers register here instead of being the `llm`
//! service themselves, so that swapping one restarts nothing else.

use std::rc::Rc;

use cordis_sdk::{
    Callback, Effect, Error, NoConfig, Registry, Result, Scope, harness::Header, lifecycle, provide,
};
use serde::Deserialize;

cordis_sdk::plugin!(apply, {
    "description": "Routes requests to the registered model providers",
    "grants": { "provide": ["cordis:harness/llm", "cordis:harness/llm-registry"] },
    "limits": { "memory": "1GiB", "message": "128MiB", "calls": 4096 },
});
provide!(llm, Router);
provide!(llm_registry, Router);

struct Provider {
    owner: String,
    model: String,
    chat: Callback,
}

thread_local! {
    static PROVIDERS: Registry<Provider> = Registry::default();
}

async fn apply(_: NoConfig) -> Result<()> {
    Ok(())
}

/// The first provider in the file, among those of `model` if it has any.
async fn choose(model: Option<&str>) -> Result<Rc<Provider>> {
    lifecycle::settled().await;
    let rank = |provider: &Rc<Provider>| {
        let position = lifecycle::lookup(&provider.owner).map_or(u32::MAX, |entry| entry.position);
        (model != Some(&provider.model), position)
    };
    let provider = PROVIDERS.with(Registry::items).into_iter().min_by_key(rank);
    provider.ok_or_else(|| Error::Unavailable("no model is running. Check the `llm` entry".into()))
}

struct Router;

impl provide::llm_registry::Guest for Router {
    async fn register(owner: &Scope, model: String, chat: Callback) -> Result<Effect> {
        let label = format!("model {model}");
        PROVIDERS.with(|providers| {
            providers.add(owner, &label, Provider { owner: owner.id(), model, chat })
        })
    }
}

impl provide::llm::Guest for Router {
    async fn model() -> Result<String> {
        Ok(choose(None).await?.model.clone())
    }

    async fn chat(request: String, on_chunk: Option<Callback>) -> Result<String> {
        #[derive(Deserialize)]
        struct Addressed {
            header: Header,
        }
        let Addressed { header } = serde_json::from_str(&request)?;
        choose(Some(&header.model)).await?.chat.call(request, on_chunk).await
    }
}
