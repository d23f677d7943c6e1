//! Which model the agent uses: the one on the command line, the config's own, or the default that
//! `runtime setup` has stored.

mod choice;
mod endpoint;
mod notice;

pub(super) use self::{
    choice::Choice,
    endpoint::{Endpoint, Protocol, key_file, provider_ids, split},
    notice::Notice,
};

/// The id of the model's entry in the shipped config.
pub(super) const LLM: &str = "llm";
/// The scripted model. An entry for it that has no `script` only holds the place of a real one.
const SCRIPTED: &str = "builtin:llm-fake";
/// The service that every model's plugin imports.
const REGISTRY: &str = "cordis:harness/llm-registry";
