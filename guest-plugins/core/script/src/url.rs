//! The Rust side of the JavaScript `URL` class.

use cordis_sdk::{Value, json};
use serde::Deserialize;
use url::{Url, quirks};

#[derive(Deserialize)]
pub struct Request {
    url: String,
    base: Option<String>,
    /// A part to change, and its new value.
    set: Option<(String, String)>,
}

/// Parses the URL, applies `set`, and returns the parts. Returns None if the URL is invalid.
pub fn parts(Request { url, base, set }: Request) -> Option<Value> {
    let base = base.as_deref().map(Url::parse).transpose().ok()?;
    let mut parsed = Url::options().base_url(base.as_ref()).parse(&url).ok()?;
    let url = &mut parsed;
    // As in browsers, setting a part to an invalid value is ignored.
    match set.as_ref().map(|(part, value)| (part.as_str(), value.as_str())) {
        Some(("href", value)) => _ = quirks::set_href(url, value),
        Some(("protocol", value)) => _ = quirks::set_protocol(url, value),
        Some(("username", value)) => _ = quirks::set_username(url, value),
        Some(("password", value)) => _ = quirks::set_password(url, value),
        Some(("host", value)) => _ = quirks::set_host(url, value),
        Some(("hostname", value)) => _ = quirks::set_hostname(url, value),
        Some(("port", value)) => _ = quirks::set_port(url, value),
        Some(("pathname", value)) => quirks::set_pathname(url, value),
        Some(("search", value)) => quirks::set_search(url, value),
        Some(("hash", value)) => quirks::set_hash(url, value),
        _ => {}
    }
    Some(json!({
        "href": quirks::href(url),
        "origin": quirks::origin(url),
        "protocol": quirks::protocol(url),
        "username": quirks::username(url),
        "password": quirks::password(url),
        "host": quirks::host(url),
        "hostname": quirks::hostname(url),
        "port": quirks::port(url),
        "pathname": quirks::pathname(url),
        "search": quirks::search(url),
        "hash": quirks::hash(url),
    }))
}
