//! The built binary, driven as users drive it, with real components. Only the model is faked.
//! It is one test binary because each would link wasmtime anew.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "a test fails by panicking"
)]

mod add;
mod agent;
mod agents;
mod anthropic;
mod authority;
mod chat;
mod compaction;
mod config;
mod containment;
mod durability;
mod endurance;
mod events;
mod exercises;
mod exhaustion;
mod expose;
mod fairness;
mod file_tools;
mod files;
mod git;
mod honest_results;
mod jobs;
mod languages;
mod layers;
mod library;
mod mcp_client;
mod mcp_server;
mod mini_harness;
mod model_choice;
mod network;
mod openai;
mod page;
mod policies;
mod project;
mod reload;
mod retries;
mod scripts;
mod secrets;
mod seeing;
mod self_modification;
mod services;
mod sessions;
mod shell;
mod subagents;
mod support;
mod terminal;
mod trust;
mod turn;
mod web;
