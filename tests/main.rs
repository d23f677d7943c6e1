//! The built binary, driven as users drive it, with real components. Only the model is faked.
//! It is one test binary because each would link wasmtime anew.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "a test fails by panicking"
)]

mod agent;
mod authoring;
mod front_ends;
mod host;
mod models;
mod sandbox;
mod support;
mod tools;
