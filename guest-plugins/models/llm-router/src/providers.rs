//! The entries that provide a model, including those that are not running.

use std::{cell::Cell, cmp::Reverse, rc::Rc};

use cordis_sdk::{
    Callback, Error, Registry, Result, context,
    graph::{self, Consumer},
    harness::Model,
    lifecycle,
};

pub struct Registered {
    pub model: Model,
    pub chat: Callback,
    /// Whether the provider has said that it keeps requests. Any other would mistake the new
    /// messages of a delta for the whole conversation.
    pub takes_deltas: Cell<bool>,
}

thread_local! {
    pub static REGISTERED: Registry<Registered> = Registry::default();
}

/// One model of an entry, or an entry that is down and so has registered none.
pub struct Provider {
    pub entry: Consumer,
    pub registered: Option<Rc<Registered>>,
}

impl Provider {
    pub fn model(&self) -> Option<&Model> {
        self.registered.as_ref().map(|registered| &registered.model)
    }

    /// Returns the registered model, or fails if the entry is down. The error suggests alternatives
    /// from `all`.
    pub fn running(&self, all: &[Self]) -> Result<&Rc<Registered>> {
        self.registered.as_ref().ok_or_else(|| {
            let (id, why) = (&self.entry.id, self.entry.down.as_deref().unwrap_or_default());
            refusal(&format!("the model's entry `{id}` is not running: {why}"), all)
        })
    }
}

/// Builds the error for a conversation whose model is unavailable. The router never switches to
/// another model by itself, so the error lists the entries that the user could choose.
pub fn refusal(cause: &str, all: &[Provider]) -> Error {
    let running: Vec<&str> =
        all.iter().filter_map(|other| Some(&*other.model()?.provider)).collect();
    let others = if running.is_empty() {
        String::new()
    } else {
        format!(" These entries are running: {}.", running.join(", "))
    };
    Error::Unavailable(format!(
        "{cause}. Nothing was sent. Mend the config, or name a model with /model or --model.{others}"
    ))
}

/// The providers that are visible to the call. Those bound to more realms, such as a preset's, come
/// first. Ties are in the order of the config file.
pub async fn visible() -> Result<Vec<Provider>> {
    lifecycle::settled().await;
    let (realms, registered) = (context::realms(), REGISTERED.with(Registry::items));
    let mut providers = Vec::new();
    for entry in graph::consumers("cordis:harness/llm-registry")? {
        let own = registered.iter().filter(|registered| registered.model.provider == entry.id);
        let models: Vec<_> = match entry.down {
            Some(_) => vec![None],
            None => own.cloned().map(Some).collect(),
        };
        if entry.realms.iter().all(|realm| realms.contains(realm)) {
            providers.extend(
                models.into_iter().map(|registered| Provider { entry: entry.clone(), registered }),
            );
        }
    }
    providers.sort_by_key(|Provider { entry, .. }| (Reverse(entry.realms.len()), entry.position));
    Ok(providers)
}

impl Registered {
    /// The provider's own model, or another of its server's by `name`. The registered window is
    /// lowered if the catalogue knows that the other model's is smaller.
    pub fn model_named(&self, name: Option<String>) -> Model {
        let own = self.model.clone();
        let Some(name) = name else { return own };
        match model_catalog::Model::find(None, &name).map(|listed| listed.context_window) {
            Some(context_window) if context_window < own.context_window => {
                let max_output = own.max_output.min(context_window / 4);
                Model { name, context_window, max_output, ..own }
            }
            _ => Model { name, ..own },
        }
    }
}
