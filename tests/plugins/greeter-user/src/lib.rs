//! Uses `test:greeter`, through two tools that are named after its entry.

use cordis_sdk::{Result, Value, callback, defer, log, scope, tool};
use schemars::JsonSchema;
use serde::Deserialize;
use test::greeter::{
    greeter,
    types::{Everything, Marks, Mood, Shape},
};

wit_bindgen::generate!({
    path: ["../../../wit/kernel", "../../wit"],
    world: "test:greeter/consumer",
    with: {
        "cordis:kernel/types@0.1.0": cordis_sdk::kernel::types,
        "cordis:kernel/effects@0.1.0": cordis_sdk::kernel::effects,
    },
    generate_all,
    additional_derives: [PartialEq],
});
cordis_sdk::plugin!(apply, {});

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    text: String,
}

async fn apply(_: Value) -> Result<()> {
    let id = scope().id();
    greeter::invite(&scope(), callback(async |(), _| Ok(scope().id()))).await?;
    greeter::hoard(scope(), callback(async |(), _| Ok("alive")));
    tool(&id, "", async |Arguments { text }| greeter::greet(text).await).await?;
    tool(&format!("{id}_echo"), "", async |Arguments { text }| {
        let sent = everything(text);
        Ok(greeter::echo(&sent) == sent)
    })
    .await?;
    defer("farewell", async || {
        log!(Info, "{}", greeter::greet("and goodbye".into()).await?);
        Ok(())
    })?;
    log!(Info, "consumer is up");
    Ok(())
}

fn everything(text: String) -> Everything {
    Everything {
        truth: true,
        small: (u16::MAX, i16::MIN, u32::MAX, i32::MIN),
        large: (u64::MAX, i64::MIN, f64::MIN_POSITIVE),
        letter: '🦀',
        text,
        bytes: (0..=255).collect(),
        shapes: vec![Shape::Dot, Shape::Line(0.5), Shape::Box((255, -128))],
        maybe: Some(Some(Mood::Cross)),
        marks: Marks::QUIET,
        outcome: Err(7),
    }
}
