//! Sends each request to a model provider. Providers register here instead of being the `llm`
//! service themselves, so that swapping one restarts nothing else.

use std::{cell::RefCell, cmp::Reverse, collections::BTreeMap, rc::Rc};

use cordis_sdk::{
    Callback, Effect, Error, NoConfig, Registry, Result, Scope, context, harness::Model, lifecycle,
    provide, text,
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
    model: Model,
    /// How many realms its entry is bound to.
    realms: usize,
    chat: Callback,
}

struct Choice {
    provider: String,
    /// None for the provider's own model, whatever its entry says later.
    name: Option<String>,
}

thread_local! {
    static PROVIDERS: Registry<Provider> = Registry::default();
    /// By realm. None is the choice for all.
    static CHOICES: RefCell<BTreeMap<Option<String>, Choice>> = RefCell::default();
}

async fn apply(_: NoConfig) -> Result<()> {
    Ok(())
}

/// Never empty. Each comes with the model to ask it for, and the first is the one to use.
async fn ranked() -> Result<Vec<(Rc<Provider>, Model)>> {
    lifecycle::settled().await;
    let providers = PROVIDERS.with(Registry::items).into_iter();
    let mut ranked: Vec<_> =
        providers.map(|provider| (provider.clone(), provider.model.clone())).collect();
    ranked.sort_by_cached_key(|(provider, model)| {
        let entry = lifecycle::lookup(&model.provider);
        (Reverse(provider.realms), entry.map_or(u32::MAX, |entry| entry.position))
    });
    let Some((first, _)) = ranked.first() else {
        return Err(Error::Unavailable("no model is running. Check the `llm` entry".into()));
    };
    // A preset's own model goes before a choice that was made for all.
    let for_all = (first.realms == 0).then_some(None);
    let mut realms = context::realms().into_iter().rev().map(Some).chain(for_all);
    CHOICES.with_borrow(|choices| {
        let Choice { provider, name } = realms.find_map(|realm| choices.get(&realm))?;
        let at = ranked.iter().position(|(_, model)| model.provider == *provider)?;
        ranked[..=at].rotate_right(1);
        ranked[0].1.name = name.clone()?;
        Some(())
    });
    Ok(ranked)
}

#[derive(Deserialize)]
struct Address {
    #[serde(default)]
    provider: String,
    model: String,
}

/// Who a request is for. That is usually at its very start, and the rest can be megabytes.
fn address(request: &str) -> Result<Address> {
    #[derive(Deserialize)]
    struct Request {
        header: Address,
    }
    let start = text::start(request, 1024).split_once(r#","system":"#);
    let early =
        start.and_then(|(start, _)| serde_json::from_str::<Request>(&format!("{start}}}}}")).ok());
    let early = early.filter(|request| !request.header.provider.is_empty());
    Ok(early.map_or_else(|| serde_json::from_str(request), Ok)?.header)
}

struct Router;

impl provide::llm_registry::Guest for Router {
    async fn register(
        owner: &Scope,
        name: String,
        context_window: u32,
        max_output: u32,
        chat: Callback,
    ) -> Result<Effect> {
        let label = format!("model {name}");
        let model = Model { provider: owner.id(), name, context_window, max_output };
        let provider = Provider { model, realms: owner.realms().len(), chat };
        PROVIDERS.with(|providers| providers.add(owner, &label, None, provider))
    }
}

impl provide::llm::Guest for Router {
    async fn models() -> Result<Vec<Model>> {
        Ok(ranked().await?.into_iter().map(|(_, model)| model).collect())
    }

    async fn choose(name: String) -> Result<Model> {
        let ranked = ranked().await?;
        let mut own = ranked.iter().map(|(provider, _)| &provider.model);
        let (model, name) = match own.find(|model| model.provider == name || model.name == name) {
            Some(model) => (model.clone(), None),
            None => (Model { name: name.clone(), ..ranked[0].1.clone() }, Some(name)),
        };
        let choice = Choice { provider: model.provider.clone(), name };
        CHOICES.with_borrow_mut(|choices| choices.insert(context::realms().pop(), choice));
        Ok(model)
    }

    async fn chat(request: String, on_chunk: Option<Callback>) -> Result<String> {
        let header = address(&request)?;
        let ranked = ranked().await?;
        // A listener may have changed the model and left the provider.
        let fit = |(_, model): &&(_, Model)| {
            (model.name != header.model, model.provider != header.provider)
        };
        let (provider, _) = ranked.iter().min_by_key(fit).unwrap_or(&ranked[0]);
        provider.chat.call(request, on_chunk).await
    }
}
