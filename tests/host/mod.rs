//! Configs, services, events, reloads and the library.

mod config;
mod crates;
mod events;
mod exercises;
mod layers;
mod library;
mod native;
mod released_wit;
mod reload;
mod seeing;
mod services;
