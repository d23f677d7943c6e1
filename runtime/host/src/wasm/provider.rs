//! Calls the provider of a service, which is either a guest or native code.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use wasmtime::component::{Val, types::ComponentFunc};

use super::{
    Export,
    instance::{Mailbox, Request},
    native::NativeFunction,
    transfer::Transfer,
    value,
};
use cordis_kernel::{Call, Entered, Error, Interface, Result};

/// The concrete type behind a running plugin's [exports](cordis_kernel::Exports). Consumers downcast to it in order to
/// call the plugin.
pub(super) enum Provider {
    Guest { mailbox: Mailbox, functions: Arc<BTreeMap<String, Export>> },
    Native(HashMap<String, NativeFunction>),
}

pub(super) fn function_key(service: &Interface, function: &str) -> String {
    format!("{}#{function}", service.key())
}

fn provider(call: &Call) -> Option<&Provider> {
    call.scope().exports()?.downcast_ref()
}

/// Returns the type of the function `key` in the plugin that `call` has entered. Returns `None` if
/// the function does not exist or is native.
fn type_of(call: &Call, key: &str) -> Option<ComponentFunc> {
    match provider(call)? {
        Provider::Guest { functions, .. } => Some(functions.get(key)?.ty.clone()),
        Provider::Native(_) => None,
    }
}

/// Calls a function of the plugin that `call` has entered.
pub(super) async fn invoke(call: Entered, key: &str, arguments: Transfer) -> Result<Transfer> {
    let callee = call.clone();
    let missing = || Error::Unavailable(format!("`{}` has no `{key}`", callee.scope().id()));
    match provider(&callee).ok_or_else(missing)? {
        Provider::Guest { mailbox, functions } => {
            let target = functions.get(key).ok_or_else(missing)?.target;
            mailbox.send(call, |answer| Request::Service(target, arguments, answer)).await
        }
        Provider::Native(functions) => {
            let result = functions.get(key).ok_or_else(missing)?(callee.clone(), arguments);
            call.cancellable(result).await?
        }
    }
}

/// The arguments of a call from outside the tree.
pub enum Arguments {
    /// Arguments that are already wasmtime values.
    Values(Vec<Val>),
    /// Arguments as text in WAVE, the WebAssembly Value Encoding. A string argument needs no
    /// quotes.
    Wave(Vec<String>),
}

/// Calls `function` of `service` as part of `caller`. Arguments that do not match the function's
/// type are refused here, because passing them on would crash the guest.
pub async fn call(
    caller: &Call,
    service: &str,
    function: &str,
    arguments: Arguments,
) -> Result<Option<Val>> {
    let named =
        Interface::named(service).map_or_else(|_| service.to_owned(), |service| service.key());
    let call = caller.enter_provider(&named).await?;
    let mut exports = call.scope().spec().exports.iter();
    let export = exports
        .find(|export| export.name == named || export.key() == named)
        .cloned()
        .unwrap_or_default();
    let Some(signature) = export.functions.get(function) else {
        let known: Vec<&str> = export.functions.keys().map(String::as_str).collect();
        return Err(Error::Failed(format!(
            "`{service}` has no `{function}`. It has {}",
            known.join(", ")
        )));
    };
    let key = function_key(&export, function);
    let values = match (type_of(&call, &key), arguments) {
        (Some(ty), arguments) => value::arguments(&ty, arguments),
        (None, Arguments::Values(values)) => Ok(values),
        (None, Arguments::Wave(_)) => Err("it is native, and has no types to read text by".into()),
    };
    let values = values
        .map_err(|why| Error::Failed(format!("cannot call `{function}: {signature}`: {why}")))?;
    Ok(invoke(call, &key, Transfer::plain(values)).await?.into_plain()?.pop())
}
