//! Where the key comes from, by the flags of `runtime setup` or by the user's answers. No message
//! here quotes what the user gave, since that could be the key.

use std::io::Read;

use anyhow::{Context as _, Result, bail, ensure};

use super::{ask, can_ask};
use crate::cli::{
    Process,
    args::Setup,
    model::{Endpoint, key_file},
};
use cordis_host::capabilities::{http::DraftKey, terminal::Terminal};

/// The most bytes in a key. Servers refuse longer headers.
const MAX_KEY: usize = 16 << 10;

/// Names the key in `endpoint`. A new key is returned as a draft, to be kept if it works.
pub(super) async fn choose(
    flags: &Setup,
    endpoint: &mut Endpoint,
    process: &Process,
) -> Result<Option<DraftKey>> {
    if let Some(variable) = &flags.api_key_env {
        ensure!(
            is_set(variable),
            "--api-key-env names no variable that is set. Export the key, and give the variable's name"
        );
        endpoint.api_key_env = Some(variable.clone());
        return Ok(None);
    }
    let file = key_file(&endpoint.base_url);
    let stored = Some(file).filter(|name| process.home.keys().join(name).exists());
    let usual = endpoint.host().map(|provider| provider.key_variable);
    let exported = usual.filter(|variable| is_set(variable));

    let mut key = String::new();
    if flags.key_stdin {
        key = if process.terminal.is_interactive() {
            typed("", process).await?
        } else {
            piped().await?
        };
        ensure!(!key.is_empty(), "--key-stdin found no key. Pipe it in");
    } else if can_ask(flags, process) {
        if let Some(variable) = exported {
            let question =
                format!("Read the key from {variable}, and store only that name? [Y/n] ");
            if ask(process, &question, yes_or_no).await? {
                endpoint.api_key_env = Some(variable.into());
                return Ok(None);
            }
        }
        let hint = match (&stored, usual) {
            (Some(_), _) => "; Enter keeps the stored one",
            (None, None) => "; Enter for none",
            (None, Some(_)) => "",
        };
        key = typed(hint, process).await?;
    }

    if !key.is_empty() {
        ensure!(
            key.len() <= MAX_KEY && key.bytes().all(|byte| byte.is_ascii_graphic()),
            "that is not a key, which is one word of ASCII. Copy it again, with nothing around it"
        );
        let draft = DraftKey::new(&process.home, endpoint.base_url.parse()?, key)
            .with_context(|| format!("cannot write in {}", process.home.keys().display()))?;
        endpoint.api_key_file = Some(draft.name());
        return Ok(Some(draft));
    }
    match (stored, usual) {
        (Some(name), _) => endpoint.api_key_file = Some(name),
        (None, Some(variable)) if exported.is_some() && !can_ask(flags, process) => {
            endpoint.api_key_env = Some(variable.into());
        }
        (None, Some(variable)) => {
            bail!("this provider needs a key. Export it as {variable}, or pipe it to --key-stdin")
        }
        (None, None) => {}
    }
    Ok(None)
}

fn is_set(variable: &str) -> bool {
    std::env::var(variable).is_ok_and(|value| !value.trim().is_empty())
}

fn yes_or_no(answer: &str) -> Result<bool> {
    match answer.to_lowercase().as_str() {
        "" | "y" | "yes" => Ok(true),
        "n" | "no" => Ok(false),
        _ => bail!("answer y or n"),
    }
}

async fn typed(hint: &str, process: &Process) -> Result<String> {
    let key = process.terminal.ask_secret(&format!("Key (it is not shown{hint}): ")).await;
    Ok(key.context("there was no answer, so nothing was stored")?.trim().into())
}

async fn piped() -> Result<String> {
    let read = || {
        let mut bytes = Vec::new();
        std::io::stdin().take(2 * MAX_KEY as u64).read_to_end(&mut bytes).map(|_| bytes)
    };
    let bytes = tokio::task::spawn_blocking(read).await?.context("cannot read the key")?;
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').trim().into())
}
