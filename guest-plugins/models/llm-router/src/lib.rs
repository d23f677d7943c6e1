//! Sends each request to a model provider. Providers register here instead of being the `llm`
//! service themselves, so that swapping one restarts nothing else.

mod choice;
mod providers;

use std::rc::Rc;

use cordis_sdk::{
    Callback, Effect, Result, Scope,
    harness::{Model, Request, Response},
    provide,
};
use schemars::JsonSchema;
use serde::{Deserialize, de::IgnoredAny};

use self::providers::{Provider, REGISTERED, Registered, refusal};

cordis_sdk::plugin!(apply, {
    "description": "Routes requests to the registered model providers",
    "optional": [SESSIONS],
    "extensions": { "cordis:harness/llm-deltas": "cordis:harness/llm" },
    "grants": {
        "provide": ["cordis:harness/llm", "cordis:harness/llm-registry"],
        "use": [SESSIONS],
        // The graph is needed to see the providers that are down.
        "graph": true,
    },
    "limits": { "memory": "1GiB", "message": "128MiB", "calls": 4096 },
});
provide!(llm, Router);
provide!(llm_deltas, Router);
provide!(llm_registry, Router);

const SESSIONS: &str = "cordis:harness/sessions";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Config {
    /// The entry that gets each conversation for which no model has been named. --model and --base-url set it.
    chosen: Option<String>,
    /// Whether `chosen` also gets the first conversation that is used, whichever model that had.
    /// --resume and --continue set it.
    override_first: bool,
}

async fn apply(config: Config) -> Result<()> {
    choice::start(config)
}

/// The fields of a request's header that say where it goes.
#[derive(Deserialize)]
struct Address {
    #[serde(default)]
    provider: String,
    model: String,
}

/// A request, read only as far as routing needs.
type Envelope = Request<Address, IgnoredAny>;

/// Finds the running provider that a request is for.
async fn route(Address { provider: id, model }: Address) -> Result<Rc<Registered>> {
    let all = providers::visible().await?;
    let has_model = |provider: &&Provider| provider.model().is_some_and(|own| own.name == model);
    let named =
        all.iter().filter(|provider| provider.entry.id == id).min_by_key(|own| !has_model(own));
    let provider = match named {
        None if !id.is_empty() => {
            let cause = format!("the request is for `{id}`, which is no model's entry");
            return Err(refusal(&cause, &all));
        }
        Some(named) if has_model(&named) || named.registered.is_none() => named,
        // A listener may have changed the request's model without changing its provider.
        _ => match choice::select(&all).await? {
            (at, selected)
                if selected.name == model && named.is_none_or(|_| selected.provider == id) =>
            {
                &all[at]
            }
            (at, _) => all.iter().find(has_model).or(named).unwrap_or(&all[at]),
        },
    };
    provider.running(&all).cloned()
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
        let provider = Registered { model, chat, takes_deltas: false.into() };
        REGISTERED.with(|registered| registered.add(owner, &label, None, provider))
    }
}

impl provide::llm::Guest for Router {
    async fn models() -> Result<Vec<Model>> {
        let all = providers::visible().await?;
        let (selected, model) = choice::select(&all).await?;
        let others = all.iter().enumerate().filter(|(at, _)| *at != selected);
        Ok([model]
            .into_iter()
            .chain(others.filter_map(|(_, other)| other.model().cloned()))
            .collect())
    }

    async fn choose(name: String) -> Result<Model> {
        let all = providers::visible().await?;
        let is_named = |provider: &&Provider| {
            provider.entry.id == name || provider.model().is_some_and(|model| model.name == name)
        };
        let (provider, name) = match all.iter().find(is_named) {
            Some(provider) => (provider, None),
            None => (&all[choice::select(&all).await?.0], Some(name)),
        };
        let model = provider.running(&all)?.model_named(name.clone());
        choice::choose(provider, name).await.map(|()| model)
    }

    async fn chat(request: String, on_chunk: Option<Callback>) -> Result<String> {
        let Envelope { header, .. } = serde_json::from_str(&request)?;
        route(header).await?.chat.call(request, on_chunk).await
    }
}

impl provide::llm_deltas::Guest for Router {
    async fn chat(request: String, on_chunk: Option<Callback>) -> Result<Option<String>> {
        let Envelope { header, base, .. } = serde_json::from_str(&request)?;
        let provider = route(header).await?;
        if base.is_some() && !provider.takes_deltas.get() {
            return Ok(None);
        }
        let json = provider.chat.call(request, on_chunk).await?;
        let Some(Response { kept, .. }) = serde_json::from_str(&json)? else { return Ok(None) };
        provider.takes_deltas.update(|known| known || kept);
        Ok(Some(json))
    }
}
