//! One target for all parsers, so that they share a build. `PARSER` names the one to fuzz.

#![no_main]

use std::sync::LazyLock;

static CHECK: LazyLock<fn(&[u8])> = LazyLock::new(|| match std::env::var("PARSER").as_deref() {
    Ok("log") => properties::log::check,
    Ok("rules") => properties::rules::check,
    Ok("schema") => properties::schema::check,
    Ok("secrets") => properties::secrets::check,
    Ok("sse") => properties::sse::check,
    _ => panic!("set PARSER to log, rules, schema, secrets or sse"),
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| CHECK(input));
