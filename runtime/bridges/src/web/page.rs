//! The files in `page/`, as they are. There is no build step.

use axum::{Router, http::header::CONTENT_TYPE, response::Html, routing::get};

const SCRIPT: &str = "text/javascript; charset=utf-8";

macro_rules! files {
    ($($name:literal: $kind:expr,)*) => { [$(($name, $kind, include_str!(concat!("page/", $name)))),*] };
}

/// The routes that serve the page. Every file except the HTML document is served under `path`.
pub fn routes<S: Clone + Send + Sync + 'static>(path: &str) -> Router<S> {
    let files = files! {
        "style.css": "text/css; charset=utf-8",
        "icon.svg": "image/svg+xml",
        "api.js": SCRIPT,
        "asks.js": SCRIPT,
        "dom.js": SCRIPT,
        "main.js": SCRIPT,
        "markdown.js": SCRIPT,
        "plugins.js": SCRIPT,
        "trace.js": SCRIPT,
        "transcript.js": SCRIPT,
    };
    let document = Html(include_str!("page/index.html").replace("\"./", &format!("\"{path}")));
    files.into_iter().fold(Router::new().route("/", get(document)), |routes, (name, kind, text)| {
        routes.route(&format!("{path}{name}"), get(([(CONTENT_TYPE, kind)], text)))
    })
}
