//! Wraps `test:greeter`, and puts its own id around each greeting.

#![allow(unsafe_code, reason = "the generated exports")]

use cordis_sdk::{Callback, Effect, Result, Scope, scope};
use exports::test::greeter::greeter::{Everything, Guest};
use test::greeter::greeter as inner;

wit_bindgen::generate!({
    path: ["../../../wit/kernel", "../../wit"],
    world: "test:greeter/wrapper",
    with: {
        "cordis:kernel/types@0.1.0": cordis_sdk::kernel::types,
        "cordis:kernel/effects@0.1.0": cordis_sdk::kernel::effects,
    },
    generate_all,
    additional_derives: [PartialEq],
});
export!(Wrapper);

struct Wrapper;

impl Guest for Wrapper {
    async fn greet(name: String) -> Result<String> {
        Ok(format!("{}({})", scope().id(), inner::greet(name).await?))
    }

    fn echo(value: Everything) -> Everything {
        inner::echo(&value)
    }

    fn hoard(owner: Scope, guest: Callback) {
        inner::hoard(owner, guest);
    }

    async fn revisit() -> Vec<String> {
        inner::revisit().await
    }

    async fn invite(owner: &Scope, guest: Callback) -> Result<Effect> {
        inner::invite(owner, guest).await
    }
}
