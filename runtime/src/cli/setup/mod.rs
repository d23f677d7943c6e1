//! `runtime setup`: finds out which model the user wants, tries it, and stores it as the default.

mod key;
mod server;

use anyhow::{Context as _, Result, bail};
use serde_json::json;

use super::{
    Process,
    args::Setup,
    flags::ROUTER,
    model::{Endpoint, LLM, key_file},
    print, serve,
};
use cordis_bridges::harness::{Fault, Response, llm};
use cordis_host::{capabilities::terminal::Terminal, loader::Sources};
use cordis_kernel::Kernel;

/// How long the server may stay silent. A local one may have to load the model first.
const IDLE_MS: u32 = 120_000;
const UNLISTED: &str = "The catalogue does not list this model, so it gets no images and a window of \
    128,000 tokens. To change that, add --images or --context-window.\n";

pub(super) async fn setup(flags: Setup, process: &Process) -> Result<u8> {
    let questions = async {
        let mut endpoint = server::choose(&flags, process).await?;
        let draft = key::choose(&flags, &mut endpoint, process).await?;
        Ok((endpoint, draft))
    };
    let (mut endpoint, draft) = match serve::until_signal(questions).await? {
        Ok(answers) => answers,
        Err(code) => return Ok(code),
    };
    let code =
        check(&endpoint, process).await.context("the check failed, so nothing was stored")?;
    if code != 0 {
        return Ok(code);
    }
    if let Some(draft) = draft {
        let name = key_file(&endpoint.base_url);
        draft.keep(&name).context("cannot store the key")?;
        endpoint.api_key_file = Some(name);
    }
    endpoint.store(&process.home)?;

    let Endpoint { model, base_url, api_key_env, api_key_file, .. } = &endpoint;
    let key = match (api_key_file, api_key_env) {
        (Some(name), _) => format!("Its key is in {}", process.home.keys().join(name).display()),
        (None, Some(variable)) => format!("Its key is read from {variable}, so keep that exported"),
        (None, None) => "It is sent no key".into(),
    };
    let is_told = flags.images || flags.context_window.is_some();
    let unlisted = match model_catalog::Model::find(None, model) {
        None if !is_told => UNLISTED,
        _ => "",
    };
    let text = format!(
        "{model} at {base_url} answered. It is now the default wherever a config has no model of \
         its own.\n{key}.\n{unlisted}Try: runtime run \"Say hello\"\n"
    );
    print(process, &text).map(|()| 0)
}

/// Sends one request through the plugin that conversations will use. It offers a tool, because some
/// servers refuse only requests that do. Returns 0, or the exit code of a signal.
async fn check(endpoint: &Endpoint, process: &Process) -> Result<u8> {
    let mut entry = endpoint.entry();
    entry["config"]["idleMs"] = IDLE_MS.into();
    let entries = vec![json!({ "id": "router", "name": ROUTER }), entry];
    let parameters = json!({ "type": "object", "properties": { "path": { "type": "string" } } });
    let tool = json!({ "name": "read", "description": "Read a file.", "parameters": parameters });
    let request = json!({
        "header": { "provider": LLM, "model": endpoint.model, "system": "Be brief.", "tools": [tool] },
        "messages": [{ "role": "user", "content": "Say OK." }],
    });
    let ask = async |kernel: &Kernel| {
        tracing::info!("asking {} at {}", endpoint.model, endpoint.base_url);
        let answer = llm::chat(&kernel.embedder_call(), request.to_string(), None).await?;
        let Response { reply, .. } = serde_json::from_str(&answer)?;
        // A reply that ran out of tokens still shows that the key and the model work.
        match reply.error.filter(|failure| failure.code != Fault::Length) {
            Some(failure) => bail!(failure.message),
            None => Ok(0),
        }
    };
    serve::idle(Sources { entries, ..Sources::default() }, process, ask).await
}

/// Whether there is a person to ask for what the flags leave out.
fn can_ask(flags: &Setup, process: &Process) -> bool {
    process.terminal.is_interactive() && !flags.key_stdin
}

/// Asks `question` until `parse` accepts the answer.
async fn ask<T>(process: &Process, question: &str, parse: impl Fn(&str) -> Result<T>) -> Result<T> {
    loop {
        let answer = process.terminal.ask(&[], question).await;
        match parse(answer.context("there was no answer, so nothing was stored")?.trim()) {
            Ok(value) => return Ok(value),
            Err(error) => tracing::warn!("{error:#}"),
        }
    }
}
