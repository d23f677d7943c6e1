//! Recognises secrets in three ways: by the file that holds them, by their value, and by their shape.
//!
//! The host uses it to keep such files out of searches, and `builtin:redact` to mask text. It does
//! no I/O, so it compiles into both.

mod file;
mod key;
mod set;
mod token;
mod values;

use std::ops::Range;

pub use self::{
    file::{
        HEAD_BYTES, START_BYTES, could_be_key, holds_secrets, is_env_file, may_hold_secrets,
        starts_like_key,
    },
    set::ValueSet,
    values::values,
};

/// The byte ranges of `text` that certainly are tokens or private keys. They may overlap.
pub fn find(text: &str) -> Vec<Range<usize>> {
    let mut found = token::find(text);
    found.extend(key::find(text));
    found
}

/// `text` with `mask` in the place of each of the `secrets`. Ranges that overlap become one mask.
pub fn replace(text: &str, mut secrets: Vec<Range<usize>>, mask: &str) -> String {
    secrets.sort_by_key(|range| range.start);
    let (mut masked, mut done) = (String::with_capacity(text.len()), 0);
    for secret in secrets.into_iter().filter(|secret| !secret.is_empty()) {
        if secret.start >= done {
            masked.extend([&text[done..secret.start], mask]);
        }
        done = done.max(secret.end);
    }
    masked + &text[done..]
}
