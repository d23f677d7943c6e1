//! The guest that Extism is timed with.

#![allow(unsafe_code, reason = "the generated exports")]

#[extism_pdk::plugin_fn]
pub fn echo(input: Vec<u8>) -> extism_pdk::FnResult<Vec<u8>> {
    Ok(input)
}
