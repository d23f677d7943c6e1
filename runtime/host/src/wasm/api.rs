//! The host's implementation of `wit/kernel`. Each function only translates between the guest's
//! types and the kernel's; the kernel enforces the rules.

use std::{
    future::pending,
    time::{Duration, SystemTime},
};

use wasmtime::{
    AsContextMut, Result,
    component::{Access, Accessor, HasSelf, Resource},
};

use super::{
    Guest, StoreData, ask,
    bindings::{
        self, Reply, clock, context, effects, events, lifecycle, log, random, reply, types,
    },
    guest::{ask_in, serving},
    handler::GuestHandler,
};
use cordis_kernel::{self as kernel, Callback, Effect, Json, ListenOptions, Scope, State, Wait};

type Api = HasSelf<Guest>;

impl Guest {
    fn hand_out(&mut self, effect: kernel::Result<Effect>) -> Reply<Resource<Effect>> {
        match effect {
            Ok(effect) => Ok(Ok(self.table.push(effect)?)),
            Err(error) => reply(Err(error)),
        }
    }
}

fn take<T>(
    accessor: &Accessor<T, Api>,
    callback: Option<Resource<Callback>>,
) -> Result<Option<Callback>> {
    Ok(callback
        .map(|callback| accessor.with(|mut a| a.get().table.delete(callback)))
        .transpose()?)
}

fn text(json: Json) -> String {
    json.as_ref().to_owned()
}

impl types::Host for Guest {}

impl types::HostCallback for Guest {
    fn new(&mut self, number: u32) -> Result<Resource<Callback>> {
        let handler =
            GuestHandler { mailbox: self.mailbox.clone(), number, released: self.released.clone() };
        Ok(self.table.push(Callback::new(self.scope.clone(), handler))?)
    }

    fn released(&mut self) -> Result<Vec<u32>> {
        Ok(self.released.take())
    }

    fn drop(&mut self, callback: Resource<Callback>) -> Result<()> {
        Ok(self.table.delete(callback).map(drop)?)
    }
}

impl<T: StoreData> types::HostCallbackWithStore<T> for Api {
    async fn call(
        accessor: &Accessor<T, Self>,
        callback: Resource<Callback>,
        input: String,
        next: Option<Resource<Callback>>,
    ) -> Reply<String> {
        let callback = accessor.with(|mut a| a.get().table.get(&callback).cloned())?;
        let (next, input) = (take(accessor, next)?, input.into());
        let call = ask(accessor, Wait::Working);
        reply(async { callback.call(&*call?, input, next).await.map(text) }.await)
    }
}

impl effects::Host for Guest {
    fn current(&mut self) -> Result<Resource<Scope>> {
        Ok(self.table.push(self.scope.clone())?)
    }
}

impl effects::HostScope for Guest {
    fn id(&mut self, scope: Resource<Scope>) -> Result<String> {
        Ok(self.table.get(&scope)?.id().to_string())
    }

    fn realms(&mut self, scope: Resource<Scope>) -> Result<Vec<String>> {
        Ok(self.table.get(&scope)?.spec().realms.clone())
    }

    fn defer(
        &mut self,
        scope: Resource<Scope>,
        label: String,
        cleanup: Resource<Callback>,
    ) -> Reply<Resource<Effect>> {
        let cleanup = self.table.delete(cleanup)?;
        self.hand_out(self.table.get(&scope)?.defer(&label, cleanup))
    }

    fn drop(&mut self, scope: Resource<Scope>) -> Result<()> {
        Ok(self.table.delete(scope).map(drop)?)
    }
}

impl effects::HostEffect for Guest {
    fn drop(&mut self, effect: Resource<Effect>) -> Result<()> {
        Ok(self.table.delete(effect).map(drop)?)
    }
}

impl<T: StoreData> effects::HostEffectWithStore<T> for Api {
    async fn dispose(accessor: &Accessor<T, Self>, effect: Resource<Effect>) -> Result<()> {
        let effect = accessor.with(|mut a| a.get().table.get(&effect).cloned())?;
        effect.dispose(&*ask(accessor, Wait::Working)?).await;
        Ok(())
    }
}

impl events::Host for Guest {
    fn on(
        &mut self,
        event: String,
        listener: Resource<Callback>,
        options: events::Options,
    ) -> Reply<Resource<Effect>> {
        let events::Options { priority, once, realm } = options;
        let listener = self.table.delete(listener)?;
        self.hand_out(self.scope.on(&event, &listener, ListenOptions { priority, once, realm }))
    }
}

impl<T: StoreData> events::HostWithStore<T> for Api {
    async fn emit(accessor: &Accessor<T, Self>, event: String, payload: String) -> Reply<()> {
        reply(async { ask(accessor, Wait::Working)?.emit(&event, payload.into()).await }.await)
    }

    async fn parallel(
        accessor: &Accessor<T, Self>,
        event: String,
        payload: String,
    ) -> Result<Result<(), Vec<bindings::Error>>> {
        let outcome = match ask(accessor, Wait::Working) {
            Ok(call) => call.parallel(&event, payload.into()).await,
            Err(error) => Err(vec![error]),
        };
        Ok(outcome.map_err(|errors| errors.into_iter().map(Into::into).collect()))
    }

    async fn serial(
        accessor: &Accessor<T, Self>,
        event: String,
        payload: String,
    ) -> Reply<Option<String>> {
        let answer = async { ask(accessor, Wait::Working)?.serial(&event, payload.into()).await };
        reply(answer.await.map(|answer| answer.map(text)))
    }

    async fn waterfall(
        accessor: &Accessor<T, Self>,
        event: String,
        payload: String,
        last: Option<Resource<Callback>>,
        frozen: bool,
    ) -> Reply<String> {
        let (last, call) = (take(accessor, last)?, ask(accessor, Wait::Working));
        reply(async { call?.waterfall(&event, payload.into(), last, frozen).await.map(text) }.await)
    }

    async fn decide(
        accessor: &Accessor<T, Self>,
        event: String,
        payload: String,
        last: Resource<Callback>,
    ) -> Result<(Result<String, bindings::Error>, Option<String>)> {
        let last = accessor.with(|mut a| a.get().table.delete(last))?;
        let (result, decider) = match ask(accessor, Wait::Working) {
            Ok(call) => call.decide(&event, payload.into(), last).await,
            Err(error) => (Err(error), None),
        };
        Ok((result.map(text).map_err(Into::into), decider.map(|id| id.to_string())))
    }

    async fn flush(accessor: &Accessor<T, Self>) -> Result<()> {
        ask(accessor, Wait::Working)?.flush().await;
        Ok(())
    }
}

impl context::Host for Guest {
    fn cancel(&mut self, realm: String) -> Result<()> {
        self.scope.cancel_in(&realm);
        Ok(())
    }
}

impl<T: StoreData> context::HostWithStore<T> for Api {
    fn chain(mut access: Access<T, Self>) -> Result<Vec<String>> {
        let chain = serving(access.as_context_mut()).map(|call| call.chain());
        let chain = chain.unwrap_or_else(|| vec![access.get().scope.id().clone()]);
        Ok(chain.iter().map(ToString::to_string).collect())
    }

    fn realms(mut access: Access<T, Self>) -> Result<Vec<String>> {
        let call = serving(access.as_context_mut());
        Ok(call.iter().flat_map(|call| call.realms()).map(ToString::to_string).collect())
    }

    fn intercept(mut access: Access<T, Self>, service: String) -> Result<Vec<String>> {
        let layers = serving(access.as_context_mut()).map(|call| call.intercept(&service));
        Ok(layers.into_iter().flatten().map(text).collect())
    }

    fn is_cancelled(mut access: Access<T, Self>) -> Result<bool> {
        Ok(serving(access.as_context_mut()).is_some_and(|call| call.is_cancelled()))
    }

    async fn cancelled(accessor: &Accessor<T, Self>, grace_ms: u32) -> Reply<()> {
        let waited = async {
            let call = ask(accessor, Wait::Idle)?;
            let _ = call.cancellable(pending::<()>()).await;
            tokio::time::sleep(Duration::from_millis(grace_ms.into())).await;
            Ok(())
        };
        reply(waited.await)
    }

    async fn within(
        accessor: &Accessor<T, Self>,
        realm: String,
        body: Resource<Callback>,
    ) -> Reply<String> {
        let body = accessor.with(|mut a| a.get().table.delete(body))?;
        let call = accessor.with(|mut a| ask_in(a.as_context_mut(), Some(&realm), Wait::Working));
        reply(async { body.call(&*call?, "null".into(), None).await.map(text) }.await)
    }
}

impl lifecycle::Host for Guest {
    fn lookup(&mut self, id: String) -> Result<Option<lifecycle::Entry>> {
        let Some(status) = self.scope.kernel().status(&id) else { return Ok(None) };
        let state = match status.state {
            State::Pending => lifecycle::State::Pending,
            State::Loading => lifecycle::State::Loading,
            State::Active => lifecycle::State::Active,
            State::Unloading => lifecycle::State::Unloading,
            State::Failed => lifecycle::State::Failed,
            State::Disposed => return Ok(None),
        };
        Ok(Some(lifecycle::Entry {
            position: status.position.try_into().unwrap_or(u32::MAX),
            state,
        }))
    }

    fn bound_realms(&mut self) -> Result<Vec<String>> {
        Ok(self.scope.kernel().bound_realms().into_iter().collect())
    }

    fn provider(&mut self, service: String) -> Result<lifecycle::Binding> {
        let import = self.scope.spec().imports.iter().position(|import| import.name == service);
        Ok(match import.map(|at| (&self.scope.wiring()[at], &self.scope.providers()[at])) {
            Some((_, Some(_))) => lifecycle::Binding::Up,
            Some((Some(_), None)) => lifecycle::Binding::Down,
            None if self.scope.extension_provider(&service).is_some() => lifecycle::Binding::Up,
            _ => lifecycle::Binding::Absent,
        })
    }

    fn on_config(&mut self, update: Resource<Callback>) -> Reply<Resource<Effect>> {
        let update = self.table.delete(update)?;
        self.hand_out(self.scope.on_config(update))
    }

    fn keep(&mut self, state: String) -> Result<()> {
        self.scope.keep(state.into());
        Ok(())
    }

    fn kept(&mut self) -> Result<Option<String>> {
        Ok(self.scope.kept().map(text))
    }
}

impl<T: StoreData> lifecycle::HostWithStore<T> for Api {
    async fn settled(accessor: &Accessor<T, Self>) -> Result<()> {
        let call = ask(accessor, Wait::Working)?;
        let _pause = call.pause_timeout();
        let _ = call.cancellable(call.scope().settled_in(call.realms())).await;
        Ok(())
    }
}

impl clock::Host for Guest {
    fn now(&mut self) -> Result<u64> {
        Ok(SystemTime::UNIX_EPOCH.elapsed()?.as_millis().try_into()?)
    }

    fn set_interval(
        &mut self,
        milliseconds: u64,
        tick: Resource<Callback>,
    ) -> Reply<Resource<Effect>> {
        let tick = self.table.delete(tick)?;
        self.hand_out(self.scope.set_interval(Duration::from_millis(milliseconds), tick))
    }
}

impl<T: StoreData> clock::HostWithStore<T> for Api {
    async fn sleep(accessor: &Accessor<T, Self>, milliseconds: u64) -> Reply<()> {
        let sleep = tokio::time::sleep(Duration::from_millis(milliseconds));
        reply(async { ask(accessor, Wait::Idle)?.cancellable(sleep).await }.await)
    }
}

impl random::Host for Guest {
    fn bits(&mut self) -> Result<u64> {
        getrandom::u64().map_err(wasmtime::Error::msg)
    }
}

impl log::Host for Guest {
    fn write(&mut self, level: log::Level, message: String) -> Result<()> {
        Ok(self.log.write(level, &message)?)
    }
}
