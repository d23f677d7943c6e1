//! Generated from `wit/host`.

#![allow(missing_docs, reason = "generated")]

wasmtime::component::bindgen!({
    path: ["../../wit/kernel", "../../wit/host"],
    world: "cordis:host/imports",
    imports: {
        "cordis:host/fs.workspace": store | trappable,
        "cordis:host/fs.folders": store | trappable,
        "cordis:host/workspace.realm": store | trappable,
        "cordis:host/process.spawn": async | store | trappable,
        default: trappable,
    },
    with: {
        "cordis:kernel/types": crate::wasm::bindings::types,
        "cordis:kernel/effects": crate::wasm::bindings::effects,
        "cordis:host/fs.file": crate::capabilities::fs::File,
        "cordis:host/http.response": crate::capabilities::http::Response,
        "cordis:host/process.child": crate::capabilities::process::Child,
        "cordis:host/terminal.line": crate::capabilities::terminal::Line,
    },
});

pub use cordis::host::*;
