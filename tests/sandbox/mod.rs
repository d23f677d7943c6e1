//! Grants, limits, trust and the confinement of commands.

mod authority;
mod containment;
mod exhaustion;
mod files;
mod git;
mod network;
mod shell;
mod trust;
