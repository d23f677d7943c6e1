//! QuickJS, with the modules of `js/` and the script in it.

use std::cell::{OnceCell, RefCell};

use cordis_sdk::{Error, Result, fail, source};
use rquickjs::{
    Context, Ctx, Exception, FromJs, Function, IntoJs, Module, Object, Persistent, Runtime,
    TypedArray, Value,
    function::IntoArgs,
    loader::{BuiltinLoader, ImportAttributes, Resolver},
};

use crate::{later, now, task};

const MAIN: &str = "./main.js";
const MODULES: [(&str, &str); 6] = [
    (MAIN, include_str!("../js/main.js")),
    ("./console.js", include_str!("../js/console.js")),
    ("./context.js", include_str!("../../../../sdk/js/context.js")),
    ("./host.js", include_str!("../js/host.js")),
    ("./timers.js", include_str!("../js/timers.js")),
    ("./web.js", include_str!("../js/web.js")),
];
/// The QuickJS stack limit, in bytes. Deeper recursion throws a `RangeError`. The limit is well
/// below the size of the guest's own stacks, because overflowing those would trap.
const MAX_STACK: usize = 448 << 10;

/// The result of a request that the script made.
#[derive(Default)]
pub struct Reply {
    pub json: serde_json::Value,
    pub bytes: Option<Vec<u8>>,
}

impl<T: Into<serde_json::Value>> From<T> for Reply {
    fn from(json: T) -> Self {
        Self { json: json.into(), bytes: None }
    }
}

impl<'js> IntoJs<'js> for Reply {
    fn into_js(self, ctx: &Ctx<'js>) -> rquickjs::Result<Value<'js>> {
        let reply = Object::new(ctx.clone())?;
        reply.set("json", self.json.to_string())?;
        reply.set(
            "bytes",
            self.bytes.map(|bytes| TypedArray::new(ctx.clone(), bytes)).transpose()?,
        )?;
        Ok(reply.into_value())
    }
}

thread_local! {
    static CONTEXT: OnceCell<Context> = const { OnceCell::new() };
    /// The exports of `main.js`.
    static EXPORTS: RefCell<Option<Persistent<Object<'static>>>> = const { RefCell::new(None) };
}

/// A resolver that lets the engine's modules import each other, and lets a script import nothing.
struct OwnModules;

impl Resolver for OwnModules {
    fn resolve<'js>(
        &mut self,
        ctx: &Ctx<'js>,
        base: &str,
        name: &str,
        _: Option<ImportAttributes<'js>>,
    ) -> rquickjs::Result<String> {
        if MODULES.iter().any(|(own, _)| *own == base) {
            return Ok(name.into());
        }
        Err(Exception::throw_message(
            ctx,
            &format!("{base} cannot import `{name}`. A script is one file, so bundle it first"),
        ))
    }
}

pub fn manifest() -> Result<String> {
    start()?;
    enter(|ctx| call(&ctx, "manifest", (script(&ctx)?,)))
}

pub fn apply(task: u32, config: String) -> Result<()> {
    start()?;
    enter(|ctx| call(&ctx, "apply", (task, script(&ctx)?, config)))
}

pub fn handle(task: u32, handler: i32, input: String, has_next: bool) -> Result<()> {
    enter(|ctx| call(&ctx, "handle", (task, handler, input, has_next)))
}

pub fn complete(ticket: u32, reply: Result<Reply>) -> Result<()> {
    enter(|ctx| match reply {
        Ok(reply) => call(&ctx, "complete", (ticket, reply)),
        Err(error) => call(&ctx, "complete", (ticket, error.message())),
    })
}

pub fn fire(timer: u32, is_wanted: bool) -> Result<()> {
    enter(|ctx| call(&ctx, "fire", (timer, is_wanted)))
}

fn start() -> Result<()> {
    let broken =
        |error: rquickjs::Error| Error::Failed(format!("cannot start the engine: {error}"));
    let runtime = Runtime::new().map_err(broken)?;
    runtime.set_max_stack_size(MAX_STACK);
    let modules = MODULES
        .into_iter()
        .fold(BuiltinLoader::default(), |all, (name, text)| all.with_module(name, text));
    runtime.set_loader(OwnModules, modules);
    runtime.set_host_promise_rejection_tracker(Some(Box::new(
        |ctx, promise, reason, is_handled| {
            let _ = call::<()>(&ctx, "rejected", (promise, reason, is_handled));
        },
    )));
    let context = Context::full(&runtime).map_err(broken)?;
    CONTEXT.with(|slot| drop(slot.set(context)));
    enter(|ctx| {
        let native = Object::new(ctx.clone())?;
        native.set("now", Function::new(ctx.clone(), now)?)?;
        native.set("later", Function::new(ctx.clone(), later)?)?;
        ctx.globals().set("native", native)?;
        let exports = evaluate(&ctx, MAIN, MODULES[0].1)?;
        EXPORTS.set(Some(Persistent::save(&ctx, exports)));
        Ok(())
    })
}

fn now<'js>(
    ctx: Ctx<'js>,
    request: String,
    bytes: Option<TypedArray<'js, u8>>,
) -> rquickjs::Result<Reply> {
    let reply =
        serde_json::from_str(&request).map_err(misuse).and_then(|op| now::perform(op, copy(bytes)));
    reply.map_err(|error| Exception::throw_message(&ctx, error.message()))
}

fn later<'js>(
    ctx: Ctx<'js>,
    ticket: u32,
    request: String,
    bytes: Option<TypedArray<'js, u8>>,
) -> rquickjs::Result<()> {
    let op = serde_json::from_str(&request).map_err(misuse);
    let begun = op.and_then(|op: later::Request| {
        let (uses_workspace, request) = (op.uses_workspace(), later::perform(op, copy(bytes)));
        if uses_workspace {
            return task::begin_in_workspace(ticket, request);
        }
        task::begin(ticket, request);
        Ok(())
    });
    begun.map_err(|error| Exception::throw_message(&ctx, error.message()))
}

/// Reports a bad argument. The line and column are removed from the message, because they refer to
/// the request's JSON and not to the script.
fn misuse(error: serde_json::Error) -> Error {
    Error::Failed(format!(
        "wrong argument: {}",
        error.to_string().split(" at line ").next().unwrap_or_default()
    ))
}

fn copy(bytes: Option<TypedArray<u8>>) -> Option<Vec<u8>> {
    // SAFETY: no JavaScript runs while the slice is borrowed.
    unsafe { Some(bytes?.as_bytes()?.to_vec()) }
}

fn script<'js>(ctx: &Ctx<'js>) -> rquickjs::Result<Object<'js>> {
    let Some(source::File { name, text }) = source::get() else {
        return Err(ctx.throw("name the script itself, as in `name: ./tool.js`".into_js(ctx)?));
    };
    evaluate(ctx, &name, &text)
}

fn evaluate<'js>(ctx: &Ctx<'js>, name: &str, text: &str) -> rquickjs::Result<Object<'js>> {
    let (module, evaluated) = Module::declare(ctx.clone(), name, text)?.eval()?;
    evaluated.finish::<()>()?;
    module.namespace()
}

fn call<'js, R: FromJs<'js>>(
    ctx: &Ctx<'js>,
    function: &str,
    arguments: impl IntoArgs<'js>,
) -> rquickjs::Result<R> {
    let exports = EXPORTS.with_borrow(Clone::clone).ok_or(rquickjs::Error::Unknown)?;
    exports.restore(ctx)?.get::<_, Function>(function)?.call(arguments)
}

/// Runs `work` in the JavaScript context, and then runs all the promise jobs that it has queued.
fn enter<R>(work: impl FnOnce(Ctx) -> rquickjs::Result<R>) -> Result<R> {
    let Some(context) = CONTEXT.with(|slot| slot.get().cloned()) else {
        fail!("the engine has not started")
    };
    context.with(|ctx| {
        let done = work(ctx.clone()).map_err(|error| match error {
            rquickjs::Error::Exception => {
                let thrown = ctx.catch();
                call(&ctx, "describe", (thrown.clone(),)).unwrap_or_else(|_| format!("{thrown:?}"))
            }
            rquickjs::Error::WouldBlock => {
                "it waits for something at its top level. Move that into `apply`".into()
            }
            other => other.to_string(),
        });
        let done = done.map_err(Error::Failed)?;
        // A job that throws has rejected its promise, which `rest` reports.
        while ctx.drain_jobs().is_err() {}
        let _ = call::<()>(&ctx, "rest", ());
        Ok(done)
    })
}
