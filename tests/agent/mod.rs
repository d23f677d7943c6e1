//! Turns, conversations and their log.

mod agents;
mod basics;
mod compaction;
mod durability;
mod endurance;
mod fairness;
mod project;
mod self_modification;
mod sessions;
mod subagents;
mod turn;
