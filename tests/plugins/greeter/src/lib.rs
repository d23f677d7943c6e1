//! Provides `test:greeter`.

#![allow(unsafe_code, reason = "the generated exports")]

use std::cell::Cell;

use cordis_sdk::{Callback, Effect, Registry, Result, Scope, Value, callback, context, defer, log};
use exports::test::greeter::greeter::{Everything, Guest};

wit_bindgen::generate!({
    path: ["../../../wit/kernel", "../../wit"],
    world: "test:greeter/provider",
    with: {
        "cordis:kernel/types@0.1.0": cordis_sdk::kernel::types,
        "cordis:kernel/effects@0.1.0": cordis_sdk::kernel::effects,
    },
    generate_all,
    additional_derives: [PartialEq],
});
export!(Greeter);
cordis_sdk::plugin!(apply, {});

thread_local! {
    static GUESTS: Registry<Callback> = Registry::default();
    static HOARD: Cell<Option<(Scope, Callback)>> = const { Cell::new(None) };
}

async fn apply(_: Value) -> Result<()> {
    log!(Info, "greeter is up");
    defer("farewell", async || {
        log!(Info, "greeter is down, with {} guests", GUESTS.with(Registry::items).len());
        Ok(())
    })?;
    Ok(())
}

struct Greeter;

impl Guest for Greeter {
    async fn greet(name: String) -> Result<String> {
        assert_ne!(name, "trap");
        let mut guests = Vec::new();
        for guest in GUESTS.with(Registry::items) {
            guests.push(guest.invoke::<String>(&()).await?);
        }
        Ok(format!("hello {name} from {} with [{}]", context::chain().join(">"), guests.join(",")))
    }

    fn echo(value: Everything) -> Everything {
        assert_ne!(value.text, "trap");
        value
    }

    fn hoard(owner: Scope, guest: Callback) {
        HOARD.set(Some((owner, guest)));
    }

    async fn revisit() -> Vec<String> {
        let Some((owner, guest)) = HOARD.take() else { return Vec::new() };
        let deferred =
            owner.defer("late", callback(async |(), _| Ok(()))).map(|_| "deferred".into());
        let attempts = [guest.invoke(&()).await, deferred];
        HOARD.set(Some((owner, guest)));
        attempts.map(|attempt| attempt.unwrap_or_else(|error| error.message().into())).into()
    }

    async fn invite(owner: &Scope, guest: Callback) -> Result<Effect> {
        GUESTS.with(|guests| guests.add(owner, "guest", None, guest))
    }
}
