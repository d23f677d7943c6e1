//! Typed events. The type of a closure's argument says which event it listens to.

use std::marker::PhantomData;

pub use cordis_protocol::{Event, priority};

pub use crate::bindings::cordis::kernel::events::flush;
use crate::{Callback, Effect, Error, Result, bindings::cordis::kernel::events as bus, callback};

/// The rest of a waterfall.
pub struct Next<E>(Callback, PhantomData<E>);

impl<E: Event> Next<E> {
    /// Runs the listeners after this one, and then the dispatcher's own end of the chain.
    pub async fn run(self, event: &E) -> Result<E::Answer> {
        self.0.invoke(event).await
    }
}

impl<E: Event<Answer = E>> Next<E> {
    /// Like [`Next::run`], and quicker for a large event that comes back as it went.
    pub async fn pass(self, event: E) -> Result<E> {
        round_trip(event, async |sent| self.0.call(sent, None).await).await
    }
}

async fn round_trip<E: Event>(
    event: E,
    send: impl AsyncFnOnce(String) -> Result<String>,
) -> Result<E> {
    let sent = serde_json::to_string(&event)?;
    let answer = send(sent.clone()).await?;
    if answer == sent { Ok(event) } else { Ok(serde_json::from_str(&answer)?) }
}

/// How to listen, where the free functions' defaults will not do.
#[derive(Clone, Default)]
pub struct Listen {
    /// Higher runs earlier. [`priority`] names the values that the built-in plugins use.
    pub priority: i32,
    /// Hear one dispatch only.
    pub once: bool,
    /// Hear only dispatches made in this realm.
    pub realm: Option<String>,
}

impl Listen {
    /// See [`on`].
    pub fn on<E: Event>(self, listener: impl AsyncFn(E) -> Result<()> + 'static) -> Result<Effect> {
        self.named(E::NAME, callback(async move |event, _| listener(event).await))
    }

    /// See [`answer`].
    pub fn answer<E: Event>(
        self,
        listener: impl AsyncFn(E) -> Result<Option<E::Answer>> + 'static,
    ) -> Result<Effect> {
        self.named(E::NAME, callback(async move |event, _| listener(event).await))
    }

    /// See [`intercept`].
    pub fn intercept<E: Event>(
        self,
        listener: impl AsyncFn(E, Next<E>) -> Result<E::Answer> + 'static,
    ) -> Result<Effect> {
        let listener = callback(async move |event, next| {
            let next = next.ok_or_else(|| {
                Error::Failed(format!("`{}` was not dispatched as a waterfall", E::NAME))
            })?;
            listener(event, Next(next, PhantomData)).await
        });
        self.named(E::NAME, listener)
    }

    /// Listens to an event whose name is not known until run time.
    pub fn named(self, event: &str, listener: Callback) -> Result<Effect> {
        let Self { priority, once, realm } = self;
        bus::on(event, listener, &bus::Options { priority, once, realm })
    }
}

/// Hears [`emit`] and [`parallel`]. It needs the `listen` grant.
pub fn on<E: Event>(listener: impl AsyncFn(E) -> Result<()> + 'static) -> Result<Effect> {
    Listen::default().on(listener)
}

/// Answers [`serial`], or leaves that to the next listener with `None`. It needs the `guard` grant.
pub fn answer<E: Event>(
    listener: impl AsyncFn(E) -> Result<Option<E::Answer>> + 'static,
) -> Result<Effect> {
    Listen::default().answer(listener)
}

/// Takes part in a [`waterfall`]. One that only observes must run `next`. It needs the `guard` grant.
pub fn intercept<E: Event>(
    listener: impl AsyncFn(E, Next<E>) -> Result<E::Answer> + 'static,
) -> Result<Effect> {
    Listen::default().intercept(listener)
}

/// Queues `event` for each listener, without waiting for them.
pub async fn emit<E: Event>(event: &E) -> Result<()> {
    bus::emit(E::NAME.into(), serde_json::to_string(event)?).await
}

/// Runs all listeners at once, and reports every failure.
pub async fn parallel<E: Event>(event: &E) -> Result<(), Vec<Error>> {
    bus::parallel(E::NAME.into(), serde_json::to_string(event).map_err(|error| vec![error.into()])?)
        .await
}

/// Asks listeners one by one until one answers.
pub async fn serial<E: Event>(event: &E) -> Result<Option<E::Answer>> {
    let answer = bus::serial(E::NAME.into(), serde_json::to_string(event)?).await?;
    Ok(answer.as_deref().map(serde_json::from_str).transpose()?)
}

/// Passes `event` through the listeners, each of which may change it or cut the chain short.
pub async fn waterfall<E: Event<Answer = E>>(event: E) -> Result<E> {
    round_trip(event, async |sent| bus::waterfall(E::NAME.into(), sent, None, false).await).await
}

/// A [`waterfall`] around `last`.
pub async fn around<E: Event>(
    event: &E,
    last: impl AsyncFn(E) -> Result<E::Answer> + 'static,
) -> Result<E::Answer> {
    chain(event, Some(callback(async move |event, _| last(event).await)), false).await
}

/// Like [`around`], but every listener sees `event` as it is here.
pub async fn frozen<E: Event>(
    event: &E,
    last: impl AsyncFn(E) -> Result<E::Answer> + 'static,
) -> Result<E::Answer> {
    chain(event, Some(callback(async move |event, _| last(event).await)), true).await
}

/// Like [`frozen`], and also returns the id of the entry whose listener decided the answer.
pub async fn decide<E: Event>(
    event: &E,
    last: impl AsyncFn(E) -> Result<E::Answer> + 'static,
) -> (Result<E::Answer>, Option<String>) {
    let last = callback(async move |event, _| last(event).await);
    let (answer, decider) = match serde_json::to_string(event) {
        Ok(payload) => bus::decide(E::NAME.into(), payload, last).await,
        Err(error) => (Err(error.into()), None),
    };
    let unfit = |error| {
        let (who, name) = (decider.as_deref().unwrap_or("a listener"), E::NAME);
        Error::Failed(format!(
            "`{who}` gave no valid answer to `{name}` ({error}). To pass it on, return what `next` returns"
        ))
    };
    (answer.and_then(|answer| serde_json::from_str(&answer).map_err(unfit)), decider)
}

async fn chain<E: Event>(event: &E, last: Option<Callback>, frozen: bool) -> Result<E::Answer> {
    let answer =
        bus::waterfall(E::NAME.into(), serde_json::to_string(event)?, last, frozen).await?;
    Ok(serde_json::from_str(&answer)?)
}
