//! `runtime call` and `runtime dispatch`, which try a running tree from outside.

use crate::cli::Process;
use anyhow::{Result, anyhow, bail};
use serde_json::Value;

use super::{args::Dispatch, print};
use crate::Val;
use cordis_host::wasm::{self, Arguments};
use cordis_kernel::Kernel;

pub(super) async fn call(
    kernel: &Kernel,
    process: &Process,
    service: &str,
    function: &str,
    arguments: Vec<String>,
) -> Result<u8> {
    let result =
        wasm::call(&kernel.embedder_call(), service, function, Arguments::Wave(arguments)).await?;
    if let Some(value) = &result {
        print(process, &(value.to_wave().map_err(|error| anyhow!("{error:#}"))? + "\n"))?;
    }
    Ok(u8::from(matches!(result, Some(Val::Result(Err(_))))))
}

pub(super) async fn dispatch(
    kernel: &Kernel,
    process: &Process,
    mode: Dispatch,
    event: &str,
    payload: Value,
) -> Result<u8> {
    let (call, payload) = (kernel.embedder_call(), payload.to_string().into());
    let answer = match mode {
        Dispatch::Emit => call.emit(event, payload).await.map(|()| None)?,
        Dispatch::Parallel => match call.parallel(event, payload).await {
            Ok(()) => None,
            Err(errors) => {
                bail!(errors.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))
            }
        },
        Dispatch::Serial => {
            Some(call.serial(event, payload).await?.unwrap_or_else(|| "null".into()))
        }
        Dispatch::Waterfall => Some(call.waterfall(event, payload, None, false).await?),
    };
    answer.map_or(Ok(()), |answer| print(process, &format!("{answer}\n"))).map(|()| 0)
}
