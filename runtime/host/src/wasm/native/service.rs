//! A service that native code provides.

use std::{collections::HashMap, sync::Arc};

use cordis_kernel::{Call, Error, Exports, Interface, Result};
use futures::{FutureExt, future::BoxFuture};
use wasmtime::component::Val;

use super::WitValue;
use crate::wasm::{
    provider::{Provider, function_key},
    transfer::Transfer,
};

/// Serves one call of a native function: it takes the arguments and returns the results.
pub(in crate::wasm) type NativeFunction =
    Box<dyn Fn(Call, Transfer) -> BoxFuture<'static, Result<Transfer>> + Send + Sync>;

/// One function of a WIT interface.
#[derive(Clone, Copy)]
pub struct Function {
    /// The interface's name, without its version.
    pub service: &'static str,
    /// The function's name in the WIT.
    pub name: &'static str,
    /// Its type, as in [`Interface::functions`].
    pub signature: &'static str,
}

/// A WIT interface, as a constant.
#[derive(Clone, Copy)]
pub struct Declaration {
    /// The interface's name, with its version.
    pub name: &'static str,
    /// All of its functions.
    pub functions: &'static [Function],
}

impl Declaration {
    pub(crate) fn interface(&self) -> Result<Interface> {
        interface(
            self.name,
            self.functions.iter().map(|function| (function.name, function.signature)),
        )
    }
}

fn interface<'a>(
    name: &str,
    functions: impl Iterator<Item = (&'a str, &'a str)>,
) -> Result<Interface> {
    let named =
        Interface::named(name).map_err(|error| Error::Failed(format!("`{name}`: {error}")))?;
    let functions = functions.map(|(name, signature)| (name.into(), signature.into()));
    Ok(Interface { functions: Arc::new(functions.collect()), ..named })
}

/// A service that native code provides. Make one from the `Provider` trait that
/// [`bindgen!`](crate::bindgen) generates, or with no WIT from [`Service::new`].
pub struct Service {
    name: String,
    /// Each function's name, signature and code. An empty signature matches any import.
    functions: Vec<(String, &'static str, NativeFunction)>,
}

impl Service {
    /// Creates a service with no functions. `name` is the name of the WIT interface, including its
    /// version, as in `example:counter/store@1.0.0`.
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), functions: Vec::new() }
    }

    /// Adds a function that works on untyped values. `body` receives the call's arguments and
    /// returns the result, or `None` if the function has no result. It cannot take a callback, a
    /// scope or an effect, and a result that does not match the WIT traps the calling plugin.
    #[must_use]
    pub fn function<F>(
        mut self,
        name: &str,
        body: impl Fn(Vec<Val>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Option<Val>>> + Send + 'static,
    {
        let serve = move |_, arguments: Transfer| {
            let result = arguments.into_plain().map(&body);
            async move { Ok(Transfer::plain(result?.await?.into_iter().collect())) }.boxed()
        };
        self.functions.push((name.into(), "", Box::new(serve)));
        self
    }

    /// Adds a function whose arguments are the tuple `A`. Generated code calls this.
    #[doc(hidden)]
    #[must_use]
    pub fn typed_function<A: WitValue, R: WitValue, F>(
        mut self,
        function: Function,
        body: impl Fn(Call, A) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<R>> + Send + 'static,
    {
        let Function { service, name, signature } = function;
        let serve = move |call, arguments: Transfer| {
            let result = arguments.into_arguments().map(|arguments| body(call, arguments));
            let unfit = move || {
                Error::Failed(format!(
                    "the arguments do not fit `{name}: {signature}` of `{service}`"
                ))
            };
            async move { result.ok_or_else(unfit)?.await.map(Transfer::of_result) }.boxed()
        };
        self.functions.push((name.into(), signature, Box::new(serve)));
        self
    }

    pub(crate) fn interface(&self) -> Result<Interface> {
        interface(
            &self.name,
            self.functions.iter().map(|(name, signature, _)| (name.as_str(), *signature)),
        )
    }

    /// The value that a native plugin's `start` returns in order to provide `services`.
    pub fn exports(services: impl IntoIterator<Item = Self>) -> Result<Exports> {
        let mut functions = HashMap::new();
        for service in services {
            let interface = service.interface()?;
            let keyed = service
                .functions
                .into_iter()
                .map(|(name, _, serve)| (function_key(&interface, &name), serve));
            functions.extend(keyed);
        }
        Ok(Arc::new(Provider::Native(functions)))
    }
}
