//! The built binary, driven as users drive it, with real components. Only the model is faked.
//! It is one test binary because each would link wasmtime anew.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "a test fails by panicking"
)]

mod agent;
mod authority;
mod config;
mod containment;
mod events;
mod exercises;
mod files;
mod layers;
mod library;
mod network;
mod openai;
mod reload;
mod seeing;
mod services;
mod sessions;
mod shell;
mod support;
mod terminal;
mod trust;
