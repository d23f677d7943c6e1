//! wasmtime alone, with the product's settings and the same guests: what no host can go below.

use std::{fs, time::Instant};

use wasmtime::{
    Engine, Store,
    component::{Component, InstancePre, Linker},
};

use crate::{
    compiler,
    pool::Pool,
    report::{Figure, alone, median},
    support::plugin,
};

/// Its imports trap.
fn linked(engine: &Engine, name: &str) -> InstancePre<()> {
    let bytes = fs::read(plugin(name)).unwrap();
    let component = Component::new(engine, compiler::componentize(&bytes).unwrap()).unwrap();
    let mut linker = Linker::new(engine);
    linker.define_unknown_imports_as_traps(&component).unwrap();
    linker.instantiate_pre(&component).unwrap()
}

fn store(engine: &Engine) -> Store<()> {
    let mut store = Store::new(engine, ());
    store.set_epoch_deadline(1);
    store
}

async fn each(times: u32, mut work: impl AsyncFnMut()) -> Figure {
    let mut rounds = Vec::new();
    for _ in 0..7 {
        let began = Instant::now();
        for _ in 0..times {
            work().await;
        }
        rounds.push(began.elapsed() / times);
    }
    median(rounds).into()
}

#[tokio::main(flavor = "current_thread")]
pub async fn wasmtime() {
    let engine = Pool::new().unwrap().engine;

    let plain = linked(&engine, "bench-plain");
    let cycle = async || _ = plain.instantiate_async(&mut store(&engine)).await.unwrap();
    alone("wasmtime alone: a pooled instance that is never called", each(500, cycle).await);

    let (mut store, text) = (store(&engine), "x".repeat(16));
    let echo = linked(&engine, "bench-provider").instantiate_async(&mut store).await.unwrap();
    let interface = echo.get_export_index(&mut store, None, "bench:echo/echo");
    let mut figures = Vec::new();
    for name in ["small", "small-async"] {
        let index = echo.get_export_index(&mut store, interface.as_ref(), name).unwrap();
        let func = echo.get_typed_func::<(String,), (String,)>(&mut store, index).unwrap();
        let timed = store.run_concurrent(async |accessor| {
            let call = async || {
                assert_eq!(func.call_concurrent(accessor, (text.clone(),)).await.unwrap().0, text);
            };
            each(20_000, call).await
        });
        figures.push(timed.await.unwrap().to_string());
    }
    alone("wasmtime alone: the callee's half of a call, `func`, `async func`", figures.join(", "));
}
