//! Closures behind the kernel's numbered callbacks.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    pin::Pin,
    rc::Rc,
};

use serde::{Serialize, de::DeserializeOwned};

use crate::{Callback, Effect, Error, Result, clock, context, lifecycle, scope};

type Handler =
    Rc<dyn Fn(String, Option<Callback>) -> Pin<Box<dyn Future<Output = Result<String>>>>>;

thread_local! {
    static HANDLERS: RefCell<BTreeMap<u32, Handler>> = const { RefCell::new(BTreeMap::new()) };
    static LAST: Cell<u32> = const { Cell::new(0) };
}

/// Turns a closure into a callback. Its second argument is the `next` that the caller passed.
pub fn callback<I: DeserializeOwned, O: Serialize>(
    body: impl AsyncFn(I, Option<Callback>) -> Result<O> + 'static,
) -> Callback {
    raw_callback(async move |input, next| body(serde_json::from_str(&input)?, next).await)
}

/// Like [`callback`], with the input as the JSON text that it came as.
pub fn raw_callback<O: Serialize>(
    body: impl AsyncFn(String, Option<Callback>) -> Result<O> + 'static,
) -> Callback {
    let body = Rc::new(body);
    register(Rc::new(move |input, next| {
        let body = body.clone();
        Box::pin(async move { Ok(serde_json::to_string(&body(input, next).await?)?) })
    }))
}

fn register(handler: Handler) -> Callback {
    for released in Callback::released() {
        // Dropped outside the borrow, since what a closure owns may do anything as it goes.
        drop(HANDLERS.with_borrow_mut(|handlers| handlers.remove(&released)));
    }
    let number = LAST.replace(LAST.get().wrapping_add(1));
    HANDLERS.with_borrow_mut(|handlers| handlers.insert(number, handler));
    Callback::new(number)
}

#[doc(hidden)]
pub async fn handle(handler: u32, input: String, next: Option<Callback>) -> Result<String> {
    let found = HANDLERS.with_borrow(|handlers| handlers.get(&handler).cloned());
    found.ok_or_else(|| Error::Unavailable("the callback has been released".into()))?(input, next)
        .await
}

impl Callback {
    /// [`Callback::call`] with typed input and output.
    pub async fn invoke<O: DeserializeOwned>(&self, input: &impl Serialize) -> Result<O> {
        Ok(serde_json::from_str(&self.call(serde_json::to_string(input)?, None).await?)?)
    }
}

/// Runs `cleanup` when this plugin unloads. Its providers can still be called then.
pub fn defer(label: &str, cleanup: impl AsyncFn() -> Result<()> + 'static) -> Result<Effect> {
    scope().defer(label, callback(async move |(), _| cleanup().await))
}

/// Runs `tick` at this interval until the plugin unloads.
pub fn every(milliseconds: u64, tick: impl AsyncFn() -> Result<()> + 'static) -> Result<Effect> {
    clock::set_interval(milliseconds, callback(async move |(), _| tick().await))
}

/// Takes each change of config in place, where the plugin would otherwise be restarted.
pub fn on_config<C: DeserializeOwned>(
    update: impl AsyncFn(C) -> Result<()> + 'static,
) -> Result<Effect> {
    lifecycle::on_config(callback(async move |config, _| update(config).await))
}

/// Runs `work` in one more `realm`, which all the calls that it makes carry along.
pub async fn within<T: 'static>(realm: &str, work: impl Future<Output = T> + 'static) -> Result<T> {
    let (work, outcome) = (Cell::new(Some(Box::pin(work))), Rc::new(Cell::new(None)));
    let slot = outcome.clone();
    let body = callback(async move |(), _| {
        if let Some(work) = work.take() {
            slot.set(Some(work.await));
        }
        Ok(())
    });
    context::within(realm.to_owned(), body).await?;
    outcome.take().ok_or(Error::Cancelled)
}

/// Like [`within`] if there is a `realm`. With none, it just runs `work`.
pub async fn within_any<T: 'static>(
    realm: Option<String>,
    work: impl Future<Output = T> + 'static,
) -> Result<T> {
    match realm {
        Some(realm) => within(&realm, work).await,
        None => Ok(work.await),
    }
}
