//! A call from native code to a service.

use cordis_kernel::{Call, Entered, Error, Result, Wait};
use futures::future::BoxFuture;

use super::{Function, WitValue};
use crate::wasm::{
    provider::{self, function_key},
    transfer::Transfer,
};

/// A call of a service's function, which is made when this is awaited.
///
/// A plugin that imports the service reaches the provider that it is bound to. Any other plugin
/// needs a `use` grant and reaches whichever provider is running, so it is not restarted when that
/// provider reloads.
#[must_use = "the call is made only when it is awaited"]
pub struct Invocation<'a, T> {
    caller: &'a Call,
    function: Function,
    /// The service whose provider is called.
    service: &'static str,
    waits_for_reload: bool,
    arguments: Transfer,
    read: fn(Transfer) -> Option<Result<T>>,
}

impl<'a, T: WitValue> Invocation<'a, T> {
    /// A call of a function that returns `result<T, error>`. Generated code calls this.
    #[doc(hidden)]
    pub fn fallible(caller: &'a Call, function: Function, arguments: impl WitValue) -> Self {
        Self { read: Transfer::into_result, ..Self::plain(caller, function, arguments) }
    }

    /// A call of a function that returns `T`. Generated code calls this.
    #[doc(hidden)]
    pub fn plain(caller: &'a Call, function: Function, arguments: impl WitValue) -> Self {
        Self {
            caller,
            function,
            service: function.service,
            waits_for_reload: true,
            arguments: Transfer::of_arguments(arguments),
            read: |results| results.into_result().map(Ok),
        }
    }

    /// Goes to the provider that is running now, even if a reload is waiting to replace it. This
    /// is for functions that return promptly, such as reads.
    pub fn now(self) -> Self {
        Self { waits_for_reload: false, ..self }
    }

    /// Says that the function's interface is an extension of `service`, whose provider is called.
    pub fn extending(self, service: &'static str) -> Self {
        Self { service, ..self }
    }

    async fn run(self) -> Result<T> {
        let Self { caller, function, service, waits_for_reload, arguments, read } = self;
        let asking = caller.scope().ask(Some(caller), Wait::Working)?;
        let call = enter(&asking, service, waits_for_reload).await?;
        let key = check(&call, function)?;
        let results = provider::invoke(call, &key, arguments).await?;
        let unfit = || format!("`{service}` returned another type from `{}`", function.name);
        read(results).ok_or_else(|| Error::Failed(unfit()))?
    }
}

impl<'a, T: WitValue + 'a> IntoFuture for Invocation<'a, T> {
    type Output = Result<T>;
    type IntoFuture = BoxFuture<'a, Result<T>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.run())
    }
}

async fn enter(asking: &Call, service: &str, waits_for_reload: bool) -> Result<Entered> {
    let scope = asking.scope();
    if let Some(provider) = scope.provider(|import| import.name == service) {
        return asking.enter(provider);
    }
    scope.spec().authority.may_use(scope.id(), service)?;
    if waits_for_reload {
        asking.cancellable(asking.enter_provider(service)).await?
    } else {
        asking.cancellable(asking.enter_current_provider(service)).await?
    }
}

/// Checks that the plugin which `call` has entered has `function` with the same type, and returns
/// the function's key.
fn check(call: &Call, Function { service, name, signature }: Function) -> Result<String> {
    let (id, exports) = (call.scope().id(), &call.scope().spec().exports);
    let export = exports.iter().find_map(|export| export.part(service));
    match export.and_then(|export| Some((export, export.functions.get(name)?))) {
        Some((export, offered)) if offered == signature || offered.is_empty() => {
            Ok(function_key(export, name))
        }
        Some((_, offered)) => Err(Error::Failed(format!(
            "`{id}` was built for another WIT of `{service}`. Rebuild it\n  called: {name}: {signature}\n  provided: {offered}"
        ))),
        None => Err(Error::Unavailable(format!("`{id}` has no `{name}` of `{service}`"))),
    }
}
