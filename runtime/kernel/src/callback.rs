//! Functions that plugins hand to each other.

use std::sync::Arc;

use futures::future::BoxFuture;
use serde::{Serialize, de::DeserializeOwned};

use super::{Call, Entered, Error, Json, Result, Scope, events::Next};

/// The code behind a callback.
pub trait Handler: Send + Sync {
    /// Runs the function. `call` must be kept until the plugin is done with it, even if the future
    /// is dropped earlier: that is how the kernel knows what is in flight.
    fn handle(
        &self,
        call: Entered,
        input: Json,
        next: Option<Callback>,
    ) -> BoxFuture<'_, Result<Json>>;
}

/// For native code that needs no `next`.
impl<F, W> Handler for F
where
    F: Fn(Entered, Json) -> W + Send + Sync,
    W: Future<Output = Result<Json>> + Send + 'static,
{
    fn handle(
        &self,
        call: Entered,
        input: Json,
        _: Option<Callback>,
    ) -> BoxFuture<'_, Result<Json>> {
        Box::pin(self(call, input))
    }
}

/// A function that can be called until its plugin unloads.
#[derive(Clone)]
pub struct Callback(Target);

#[derive(Clone)]
enum Target {
    Plugin(Scope, Arc<dyn Handler>),
    /// The rest of a waterfall.
    Next(Arc<Next>),
}

impl Callback {
    /// Creates a callback that runs `handler` in the plugin `owner`.
    pub fn new(owner: Scope, handler: impl Handler + 'static) -> Self {
        Self(Target::Plugin(owner, Arc::new(handler)))
    }

    /// Like [`Callback::new`], for native code. The input is deserialized from JSON, and the result
    /// is serialized to JSON.
    pub fn typed<I, O, W>(
        owner: &Scope,
        body: impl Fn(Entered, I) -> W + Send + Sync + 'static,
    ) -> Self
    where
        I: DeserializeOwned,
        O: Serialize,
        W: Future<Output = Result<O>> + Send + 'static,
    {
        let unfit = |error| Error::Failed(format!("the JSON is not as expected: {error}"));
        Self::new(owner.clone(), move |call, input: Json| {
            let work = serde_json::from_str(&input).map(|input| body(call, input));
            async move { Ok(serde_json::to_string(&work.map_err(unfit)?.await?).map_err(unfit)?.into()) }
        })
    }

    pub(super) fn next(next: Arc<Next>) -> Self {
        Self(Target::Next(next))
    }

    pub(super) fn owner(&self) -> Option<&Scope> {
        match &self.0 {
            Target::Plugin(owner, _) => Some(owner),
            Target::Next(_) => None,
        }
    }

    /// Calls the function as part of `caller`.
    pub fn call<'a>(
        &'a self,
        caller: &'a Call,
        input: Json,
        next: Option<Callback>,
    ) -> BoxFuture<'a, Result<Json>> {
        Box::pin(async move {
            match &self.0 {
                Target::Plugin(owner, handler) => {
                    handler.handle(caller.enter(owner)?, input, next).await
                }
                Target::Next(rest) => rest.resume(caller, input).await,
            }
        })
    }

    /// The handler, if it is a function of `owner`.
    pub(super) fn handler_of(&self, owner: &Scope) -> Option<Arc<dyn Handler>> {
        match &self.0 {
            Target::Plugin(scope, handler) if scope == owner => Some(handler.clone()),
            _ => None,
        }
    }
}
