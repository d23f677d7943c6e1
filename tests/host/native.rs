//! Native code that calls and provides services with the types of their WIT.

use std::sync::{Arc, Mutex};

use runtime::{
    Runtime, Service,
    capabilities::{Home, Machine, terminal::Headless},
    harness::{ShellExit, ShellRequest, ShellResult, ToolCall, shell, tools},
    kernel::{self, Call, Callback, Effect, Error, Scope},
    loader::{Catalog, Native},
    wasm::native::Borrowed,
};

use self::wit::{
    greeter::{self, Provider as _},
    types::{Everything, Marks, Mood, Shape},
};
use crate::support::*;

mod wit {
    runtime::bindgen!("../wit/kernel", "../tests/wit");
}

fn everything() -> Everything {
    Everything {
        truth: true,
        small: (1, -2, 3, -4),
        large: (u64::MAX, i64::MIN, 0.5),
        letter: 'é',
        text: "text".into(),
        bytes: vec![0, 255],
        shapes: vec![Shape::Dot, Shape::Line(1.5), Shape::Box((7, -7))],
        maybe: Some(Some(Mood::Cross)),
        marks: Marks { bold: false, quiet: true },
        outcome: Err(9),
    }
}

async fn start(world: &World) -> Runtime {
    Runtime::start_in(world.path("."), Home::at(world.path("../home")), None).await.unwrap()
}

/// Greets by calling each guest that has been invited.
#[derive(Default)]
struct NativeGreeter(Arc<Mutex<Vec<Callback>>>);

impl greeter::Provider for NativeGreeter {
    async fn greet(&self, call: &Call, name: String) -> kernel::Result<String> {
        let (guests, mut greeting) = (self.0.lock().unwrap().clone(), format!("hi {name}"));
        for guest in guests {
            greeting += &guest.call(call, "null".into(), None).await?;
        }
        if name.is_empty() { Err(Error::Denied("no name".into())) } else { Ok(greeting) }
    }

    async fn echo(&self, _: &Call, value: Everything) -> kernel::Result<Everything> {
        Ok(value)
    }

    async fn invite(
        &self,
        _: &Call,
        owner: Borrowed<Scope>,
        guest: Callback,
    ) -> kernel::Result<Effect> {
        self.0.lock().unwrap().push(guest);
        let guests = self.0.clone();
        owner.effect("guest", move || guests.lock().unwrap().clear())
    }

    async fn hoard(&self, _: &Call, _: Scope, _: Callback) -> kernel::Result<()> {
        Ok(())
    }

    async fn revisit(&self, _: &Call) -> kernel::Result<Vec<String>> {
        Ok(Vec::new())
    }
}

/// Uses every kind of value and resource on whichever provider `runtime` has.
async fn exercise(runtime: &Runtime) {
    let call = runtime.caller();
    assert_eq!(greeter::echo(&call, everything()).await, Ok(everything()));
    let guest = Callback::typed(call.scope(), async |_, (): ()| Ok("the host"));
    let invited =
        greeter::invite(&call, Borrowed(call.scope().clone()), guest.clone()).await.unwrap();
    assert_has(&greeter::greet(&call, "Ada".into()).await.unwrap(), "the host");
    invited.dispose(&call).await;
    assert_lacks(&greeter::greet(&call, "Ada".into()).await.unwrap(), "the host");
    assert_eq!(greeter::hoard(&call, call.scope().clone(), guest).await, Ok(()));
    assert!(greeter::revisit(&call).await.is_ok());
}

#[tokio::test]
async fn native_code_calls_a_component_with_every_kind_of_value() {
    let runtime = start(&World::new()).await;
    runtime.mount(json!({ "id": "greeter", "name": plugin("greeter") })).await.unwrap();
    exercise(&runtime).await;
}

#[tokio::test]
async fn a_native_provider_takes_every_kind_of_value_through_a_component_that_wraps_it() {
    let runtime = start(&World::new()).await;
    runtime.provide("native", NativeGreeter::default().into_service()).await.unwrap();
    let grants = json!({ "use": [greeter::NAME], "provide": [greeter::NAME] });
    runtime
        .mount(json!({ "id": "wrapper", "name": plugin("greeter-wrapper"), "grants": grants }))
        .await
        .unwrap();
    exercise(&runtime).await;
    assert_eq!(
        greeter::greet(&runtime.caller(), String::new()).await,
        Err(Error::Denied("no name".into()))
    );
}

#[tokio::test]
async fn a_native_plugin_in_the_catalog_provides_its_service_under_its_grant() {
    const NATIVE: Native = Native {
        name: "builtin:greeter",
        manifest: || json!({ "grants": { "provide": [greeter::NAME] } }),
        provides: &[greeter::INTERFACE],
        lasting: false,
        prepare: |_| Ok(Arc::new(Service::exports([NativeGreeter::default().into_service()])?)),
    };
    let world = World::new();
    let machine =
        Machine::new(world.path("."), Home::at(world.path("../home")), Arc::new(Headless));
    let catalog = Catalog { natives: &[NATIVE], ..Catalog::default() };
    let runtime = cordis_host::Runtime::start_with(machine, catalog, None).await.unwrap();
    runtime.mount(json!({ "id": "greeter", "name": "builtin:greeter" })).await.unwrap();
    assert_eq!(greeter::greet(&runtime.caller(), "Ada".into()).await.unwrap(), "hi Ada");
}

#[tokio::test]
async fn a_provider_with_another_type_is_refused_before_it_is_called() {
    mod other {
        runtime::bindgen!("../wit/kernel", "../tests/fixtures/other-counter.wit");
    }
    struct Other;
    impl other::counter::Provider for Other {
        async fn add(&self, _: &Call, _: String) -> kernel::Result<u64> {
            Ok(0)
        }
    }
    let (runtime, name) = (start(&World::new()).await, other::counter::NAME);
    runtime.mount(json!({ "id": "counter", "name": plugin("counter") })).await.unwrap();
    let error = other::counter::add(&runtime.caller(), "1".into()).await.unwrap_err();
    assert_has(&error.to_string(), "was built for another WIT");
    runtime.unmount("counter").await.unwrap();

    runtime.provide("other", other::counter::Provider::into_service(Other)).await.unwrap();
    let consumer = json!({ "id": "ticker", "name": plugin("ticker"), "config": { "everyMs": 600_000 }, "grants": { "use": [name] } });
    assert_has(&format!("{:#}", runtime.mount(consumer).await.unwrap_err()), "disagree on `add`");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_native_shell_streams_to_the_agents_background_jobs() {
    struct Parrot;
    impl shell::Provider for Parrot {
        async fn run(
            &self,
            call: &Call,
            request: ShellRequest,
            on_output: Option<Callback>,
        ) -> kernel::Result<ShellResult> {
            on_output.unwrap().call(call, json!(request.command).to_string().into(), None).await?;
            Ok(ShellResult { output: String::new(), exit: ShellExit::Code(3) })
        }

        async fn warning(&self, _: &Call) -> kernel::Result<Option<String>> {
            Ok(None)
        }
    }
    let world = World::new().without("shell").without("approval");
    let runtime = world.embed().await;
    runtime.provide("parrot", shell::Provider::into_service(Parrot)).await.unwrap();
    let call = async |name: &str, arguments: Value| {
        let wanted =
            ToolCall { id: "1".into(), name: name.into(), arguments: arguments.to_string() };
        tools::execute(&runtime.caller(), wanted, None).await.unwrap().content
    };
    call("bash", json!({ "command": "squawk", "run_in_background": true })).await;
    assert_eq!(
        call("job_output", json!({ "job_id": 1, "wait_ms": 60_000 })).await,
        "squawk\n[exit code: 3]"
    );
}
