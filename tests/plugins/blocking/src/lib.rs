//! A guest that can only wait by blocking, as one in C does. Its tool dispatches an event that it
//! listens to itself.

#![allow(unsafe_code, reason = "the generated exports")]

use cordis::{
    harness::{tool_registry, types::Tool},
    kernel::{
        effects, events,
        types::{Callback, Error},
    },
};

wit_bindgen::generate!({
    path: ["../../../wit/kernel", "../../../wit/harness"],
    inline: "
        package test:blocking;
        world blocking {
            include cordis:kernel/guest@0.1.0;
            import cordis:harness/tool-registry@0.1.0;
        }
    ",
    world: "test:blocking/blocking",
    generate_all,
    async: false,
});
export!(Blocking);

struct Blocking;

impl exports::cordis::kernel::plugin::Guest for Blocking {
    fn manifest() -> String {
        "{}".into()
    }

    fn apply(_: String) -> Result<(), Error> {
        events::on(
            "ping",
            Callback::new(0),
            &events::Options { priority: 0, once: false, realm: None },
        )?;
        let tool = Tool {
            safe: false,
            realm: None,
            name: "blocking".into(),
            description: String::new(),
            parameters: r#"{"type":"object"}"#.into(),
        };
        tool_registry::register(&effects::current(), &tool, Callback::new(1)).map(drop)
    }

    fn handle(handler: u32, input: String, _: Option<Callback>) -> Result<String, Error> {
        if handler == 1 && input != "{}" {
            events::serial("ping", "null")?;
        }
        Ok(r#""answered""#.into())
    }
}
