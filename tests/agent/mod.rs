//! Turns, conversations and their log.

mod agents;
mod basics;
mod compaction;
mod deltas;
mod durability;
mod endurance;
mod fairness;
mod project;
mod prompt;
mod records;
mod self_modification;
mod sessions;
mod subagents;
mod turn;
mod workspaces;
