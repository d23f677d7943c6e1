//! Lets native code call the services that it injects, as a guest would. The types are those that
//! the provider exports, so values are given and returned in their [JSON form](super::json).

use serde::de::DeserializeOwned;
use serde_json::Value;
use wasmtime::component::{Type, Val};

use super::{
    json,
    provider::{self, function_key},
    transfer::{Object, Transfer, error_from},
};
use cordis_kernel::{Call, Callback, Effect, Entered, Error, Result, Wait};

/// One argument of [`Service::call`].
pub enum Argument {
    /// Plain data.
    Data(Value),
    /// A `callback`, or an `option` of one.
    Callback(Callback),
    /// The caller's own `scope`, as a borrow.
    Scope,
}

impl<T: Into<Value>> From<T> for Argument {
    fn from(data: T) -> Self {
        Self::Data(data.into())
    }
}

/// An interface whose functions return `result<_, error>`, by its name without the version.
#[derive(Clone, Copy)]
pub struct Service(pub &'static str);

/// Whether a call waits for a pending reload to replace its provider (`Wait`), or goes to the
/// current provider (`Overtake`).
#[derive(Clone, Copy)]
enum Reload {
    Wait,
    Overtake,
}

impl Service {
    /// Calls a function of the provider that the plugin of `caller` is bound to. If the function
    /// returns an `error`, this method returns it as `Err`.
    pub async fn call<T: DeserializeOwned, const N: usize>(
        self,
        caller: &Call,
        function: &str,
        arguments: [Argument; N],
    ) -> Result<T> {
        let (value, _) = self.invoke(caller, function, arguments.into(), Reload::Wait).await?;
        self.decode(function, value)
    }

    /// Like [`Service::call`], but it does not wait for a reload that is about to replace the
    /// provider. It is for functions that return promptly, such as reads.
    pub async fn call_now<T: DeserializeOwned, const N: usize>(
        self,
        caller: &Call,
        function: &str,
        arguments: [Argument; N],
    ) -> Result<T> {
        let (value, _) = self.invoke(caller, function, arguments.into(), Reload::Overtake).await?;
        self.decode(function, value)
    }

    fn decode<T: DeserializeOwned>(self, function: &str, value: Value) -> Result<T> {
        serde_json::from_value(value).map_err(|error| {
            Error::Failed(format!(
                "`{}` returned something else from `{function}`: {error}",
                self.0
            ))
        })
    }

    /// Like [`Service::call`], for a function that returns an `effect`.
    pub async fn register<const N: usize>(
        self,
        caller: &Call,
        function: &str,
        arguments: [Argument; N],
    ) -> Result<Effect> {
        let (_, effect) = self.invoke(caller, function, arguments.into(), Reload::Wait).await?;
        effect.ok_or_else(|| {
            Error::Failed(format!("`{}` returned no effect from `{function}`", self.0))
        })
    }

    async fn invoke(
        self,
        caller: &Call,
        function: &str,
        arguments: Vec<Argument>,
        reload: Reload,
    ) -> Result<(Value, Option<Effect>)> {
        let asking = caller.scope().ask(Some(caller), Wait::Working)?;
        let call = self.enter(&asking, reload).await?;
        let unfit =
            |why: String| Error::Failed(format!("cannot call `{function}` of `{}`: {why}", self.0));
        let export = call.scope().spec().exports.iter().find(|export| export.name == self.0);
        let key = export.map(|export| function_key(export, function)).unwrap_or_default();
        let ty = provider::type_of(&call, &key).filter(|ty| ty.params().len() == arguments.len());
        let ty = ty.ok_or_else(|| unfit("its provider was built for another WIT".into()))?;
        let mut transfer = Transfer::plain(Vec::new());
        for ((_, ty), argument) in ty.params().zip(arguments) {
            match argument {
                Argument::Data(data) => transfer.push(json::read(&ty, &data).map_err(unfit)?),
                Argument::Callback(callback) => {
                    transfer.push_object(Object::Callback(callback), matches!(ty, Type::Option(_)))
                }
                Argument::Scope => {
                    transfer.push_object(Object::Scope(caller.scope().clone()), false)
                }
            }
        }
        let (mut values, effect) = provider::invoke(call, &key, transfer).await?.into_effect();
        match values.pop() {
            Some(Val::Result(Ok(value))) => {
                Ok((value.map_or(Value::Null, |value| json::write(*value)), effect))
            }
            Some(Val::Result(Err(Some(error)))) => Err(error_from(*error)),
            _ => Err(unfit("it does not return `result<_, error>`".into())),
        }
    }

    /// Begins a call into the service's provider. A plugin that imports the service uses the
    /// provider that it is bound to. Any other plugin needs a `use` grant and gets whichever
    /// provider is running, so it is not restarted when that provider reloads.
    async fn enter(self, asking: &Call, reload: Reload) -> Result<Entered> {
        match asking.scope().provider(|import| import.name == self.0) {
            Some(provider) => asking.enter(provider),
            None => {
                asking.scope().spec().authority.may_use(asking.scope().id(), self.0)?;
                match reload {
                    Reload::Wait => asking.cancellable(asking.enter_provider(self.0)).await?,
                    Reload::Overtake => {
                        asking.cancellable(asking.enter_current_provider(self.0)).await?
                    }
                }
            }
        }
    }
}
