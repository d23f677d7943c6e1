//! Provide or wrap one of the harness's services: implement its `Guest` trait on a type, and name
//! both in [`provide!`](crate::provide!).

/// Exports a service of the harness, as in `provide!(shell, ReadOnly)`.
#[macro_export]
macro_rules! provide {
    ($service:ident, $provider:ident) => {
        $crate::provide::$service::export!($provider with_types_in $crate::provide::$service);
    };
}

// Each service is a world of its own, as a component must export all that its worlds do.
macro_rules! providers {
    ($($service:ident: $world:literal,)*) => {$(
        #[doc = concat!("For a provider of `", stringify!($service), "`.")]
        #[allow(missing_docs, reason = "generated")]
        pub mod $service {
            wit_bindgen::generate!({
                path: ["../../wit/kernel", "../../wit/harness"],
                world: $world,
                with: {
                    "cordis:kernel/types@0.1.0": crate::bindings::cordis::kernel::types,
                    "cordis:kernel/effects@0.1.0": crate::bindings::cordis::kernel::effects,
                    "cordis:harness/types@0.1.0": crate::bindings::cordis::harness::types,
                },
                generate_all,
                pub_export_macro: true,
            });
            pub use exports::cordis::harness::$service::Guest;
        }
    )*};
}

providers! {
    log_store: "cordis:harness/provides-log-store",
    sessions: "cordis:harness/provides-sessions",
    session_deltas: "cordis:harness/provides-session-deltas",
    prompt: "cordis:harness/provides-prompt",
    llm_registry: "cordis:harness/provides-llm-registry",
    llm: "cordis:harness/provides-llm",
    llm_deltas: "cordis:harness/provides-llm-deltas",
    tool_registry: "cordis:harness/provides-tool-registry",
    tools: "cordis:harness/provides-tools",
    shell: "cordis:harness/provides-shell",
    agent_loop: "cordis:harness/provides-agent-loop",
    jobs: "cordis:harness/provides-jobs",
    files: "cordis:harness/provides-files",
    file_bytes: "cordis:harness/provides-file-bytes",
    images: "cordis:harness/provides-images",
    agent_images: "cordis:harness/provides-agent-images",
    agents: "cordis:harness/provides-agents",
    agent_workspaces: "cordis:harness/provides-agent-workspaces",
    compaction: "cordis:harness/provides-compaction",
    scripts: "cordis:harness/provides-scripts",
}
