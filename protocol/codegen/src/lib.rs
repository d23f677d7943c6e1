//! Generates the TypeScript types, the Python types and the reference from `cordis-protocol`.
//!
//! `schemas` collects the crate's JSON Schemas, `types` reads each into a small model, and
//! `protocol` puts them together. `typescript`, `python` and `markdown` each print the result.

mod markdown;
mod protocol;
mod python;
mod schemas;
mod text;
mod types;
mod typescript;

use anyhow::Result;

use self::protocol::Protocol;

/// The root of the repository.
pub const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// What each generated file starts with.
const NOTICE: &str =
    "This file is generated from protocol/src. To change it, edit that and run `./x generate`.";

/// Returns each generated file's path in the repository, and its text.
pub fn files() -> Result<[(&'static str, String); 3]> {
    let protocol = Protocol::read()?;
    Ok([
        ("sdk/js/protocol.d.ts", typescript::file(&protocol)),
        ("sdk/python/cordis_protocol.py", python::file(&protocol)?),
        ("docs/protocol.md", markdown::file(&protocol)),
    ])
}

#[cfg(test)]
mod tests;
