//! The server and the model, from the flags of `runtime setup` or from the user's answers.

use std::fmt::Write;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use clap::ValueEnum;
use model_catalog::{PROVIDERS, Provider};
use url::Url;

use super::{ask, can_ask};
use crate::cli::{
    Process,
    args::Setup,
    model::{Endpoint, Protocol, provider_ids, split},
};

/// The item of the menu for a server that the catalogue does not have.
const OTHER: &str = "other";

/// Returns the endpoint, with no key yet.
pub(super) async fn choose(flags: &Setup, process: &Process) -> Result<Endpoint> {
    let mut provider = flags.provider.as_deref().map(named).transpose()?;
    let mut url = flags.base_url.as_deref().map(checked_url).transpose()?;
    let (mut model, mut protocol) = (flags.model.clone(), flags.protocol);
    if provider.is_none() && url.is_none() {
        if let Some((hosted, name)) = flags.model.as_deref().and_then(split) {
            (provider, model) = (Some(hosted), Some(name.into()));
        } else if can_ask(flags, process) {
            provider = ask(process, &menu(), picked).await?;
            if provider.is_none() {
                let question = "Its URL, such as http://localhost:8080/v1: ";
                url = Some(ask(process, question, checked_url).await?);
                let question = "Its protocol: chat, responses or anthropic [chat]: ";
                protocol = Some(ask(process, question, typed_protocol).await?);
            }
        }
    }
    let Some(base_url) = url.or(provider.map(|provider| provider.base_url.into())) else {
        bail!("name a server with --provider or --base-url. The providers are {}", provider_ids())
    };
    let provider = provider.or(PROVIDERS.iter().find(|provider| provider.base_url == base_url));
    let usual = provider.map(|provider| provider.default_model);
    let or_usual = |name: &str| {
        let name = Some(name.trim()).filter(|name| !name.is_empty()).or(usual);
        name.map(str::to_owned).context("the model needs a name. Give the one that the server uses")
    };
    let model = match model {
        Some(name) => or_usual(&name)?,
        None if can_ask(flags, process) => {
            let question = usual.map_or("Model: ".into(), |usual| format!("Model [{usual}]: "));
            ask(process, &question, or_usual).await?
        }
        None => usual.context("name the server's model with --model")?.into(),
    };
    Ok(Endpoint {
        protocol: protocol.or(provider.map(Protocol::of)).unwrap_or(Protocol::Chat),
        provider: provider.filter(|own| own.base_url != base_url).map(|own| own.id.into()),
        base_url,
        model,
        api_key_env: None,
        api_key_file: None,
        images: flags.images.then_some(true),
        context_window: flags.context_window,
    })
}

fn menu() -> String {
    let hosted = PROVIDERS.iter().map(|provider| (provider.id, provider.base_url));
    let mut text = String::new();
    for (number, (id, place)) in (1..).zip(hosted.chain([(OTHER, "a local server or a proxy")])) {
        let _ = writeln!(text, "{number:>3}  {id:<12}{place}");
    }
    text + "Provider: "
}

/// The provider that `answer` names by its id or its number in the menu. None stands for [`OTHER`].
fn picked(answer: &str) -> Result<Option<&'static Provider>> {
    match answer.parse::<usize>() {
        Ok(number) if (1..=PROVIDERS.len() + 1).contains(&number) => Ok(PROVIDERS.get(number - 1)),
        _ if answer.eq_ignore_ascii_case(OTHER) => Ok(None),
        _ => named(answer).map(Some),
    }
}

fn named(id: &str) -> Result<&'static Provider> {
    Provider::named(&id.to_lowercase())
        .with_context(|| format!("there is no such provider. The providers are {}", provider_ids()))
}

fn typed_protocol(answer: &str) -> Result<Protocol> {
    if answer.is_empty() {
        return Ok(Protocol::Chat);
    }
    Protocol::from_str(answer, true).map_err(|_| anyhow!("there is no such protocol"))
}

fn checked_url(text: &str) -> Result<String> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.context("the server's URL must start with http:// or https://")?;
    ensure!(
        url.username().is_empty() && url.password().is_none(),
        "the server's URL holds a credential, which would be shown and logged. Give it as the key"
    );
    Ok(url.as_str().trim_end_matches('/').into())
}
