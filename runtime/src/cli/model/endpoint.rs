//! A model with its server and its key, and the file in which `runtime setup` stores the default.

use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use model_catalog::{PROVIDERS, Provider};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::LLM;
use cordis_host::capabilities::{Home, write_private};

const VERSION: u32 = 1;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(in crate::cli) enum Protocol {
    /// OpenAI's chat/completions, which most servers have
    Chat,
    /// OpenAI's Responses API
    Responses,
    /// Anthropic's Messages API
    Anthropic,
}

impl Protocol {
    /// The plugin that speaks it, as the list of names that an override takes.
    pub fn plugin(self) -> &'static [&'static str; 1] {
        match self {
            Self::Chat => &["builtin:llm-openai"],
            Self::Responses => &["builtin:llm-responses"],
            Self::Anthropic => &["builtin:llm-anthropic"],
        }
    }

    pub fn of(provider: &Provider) -> Self {
        match provider.protocol {
            model_catalog::Protocol::ChatCompletions => Self::Chat,
            model_catalog::Protocol::Responses => Self::Responses,
            model_catalog::Protocol::Messages => Self::Anthropic,
        }
    }
}

/// All that it takes to ask one model. It never holds the key itself.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(in crate::cli) struct Endpoint {
    pub protocol: Protocol,
    pub base_url: String,
    pub model: String,
    /// The hosted provider that `base_url` is a proxy for.
    pub provider: Option<String>,
    pub api_key_env: Option<String>,
    pub api_key_file: Option<String>,
    /// What the user has said of `model`, in the place of the catalogue's facts.
    pub images: Option<bool>,
    pub context_window: Option<u32>,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    content: T,
}

impl Endpoint {
    /// A model of a hosted provider, with the key that is stored for it, or else its usual variable.
    pub fn hosted(provider: &Provider, model: &str, home: &Home) -> Self {
        let file = Some(key_file(provider.base_url)).filter(|name| home.keys().join(name).exists());
        Self {
            protocol: Protocol::of(provider),
            base_url: provider.base_url.into(),
            model: model.into(),
            provider: None,
            api_key_env: file.is_none().then(|| provider.key_variable.into()),
            api_key_file: file,
            images: None,
            context_window: None,
        }
    }

    /// The model called `name` on the same server.
    pub fn with_model(self, name: &str) -> Self {
        match name == self.model {
            true => self,
            false => Self { model: name.into(), images: None, context_window: None, ..self },
        }
    }

    /// The hosted provider whose own address this has.
    pub fn host(&self) -> Option<&'static Provider> {
        PROVIDERS.iter().find(|provider| self.is_at(provider.base_url))
    }

    pub fn is_at(&self, url: &str) -> bool {
        self.base_url.trim_end_matches('/') == url.trim_end_matches('/')
    }

    /// The `llm` entry that asks this model.
    pub fn entry(&self) -> Value {
        let keys = [
            ("baseUrl", json!(self.base_url)),
            ("model", json!(self.model)),
            ("provider", json!(self.provider)),
            ("apiKeyEnv", json!(self.api_key_env)),
            ("apiKeyFile", json!(self.api_key_file)),
            ("images", json!(self.images)),
            ("contextWindow", json!(self.context_window)),
        ];
        let given = keys.into_iter().filter(|(_, value)| !value.is_null());
        let config: Map<_, _> = given.map(|(key, value)| (key.into(), value)).collect();
        json!({ "id": LLM, "name": self.protocol.plugin()[0], "config": config })
    }

    /// The file that holds the default.
    pub fn file(home: &Home) -> PathBuf {
        home.data.join("model.json")
    }

    /// Reads the content of [`Endpoint::file`].
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let Versioned::<Value> { version, content } = serde_json::from_slice(bytes)?;
        ensure!(version == VERSION, "it has version {version}, and this program reads {VERSION}");
        Ok(serde_json::from_value(content)?)
    }

    /// Makes this the default.
    pub fn store(&self, home: &Home) -> Result<()> {
        let text = serde_json::to_string_pretty(&Versioned { version: VERSION, content: self })?;
        let file = Self::file(home);
        write_private(&file, (text + "\n").as_bytes())
            .with_context(|| format!("cannot write {}", file.display()))
    }
}

/// The name under which the key for `base_url` is stored, such as `api.deepseek.com_v1.json`.
pub(in crate::cli) fn key_file(base_url: &str) -> String {
    let address = base_url.split_once("://").map_or(base_url, |(_, address)| address);
    let address = address.split(['?', '#']).next().unwrap_or_default().trim_matches(['/', '.']);
    let name = address.replace(|c: char| !c.is_ascii_alphanumeric() && !".-".contains(c), "_");
    format!("{name:.200}.json")
}

/// Splits `PROVIDER/NAME`, if the catalogue has that provider.
pub(in crate::cli) fn split(name: &str) -> Option<(&'static Provider, &str)> {
    let (id, model) = name.split_once('/').filter(|(_, model)| !model.is_empty())?;
    Some((Provider::named(id)?, model))
}

/// The hosted providers, for a message.
pub(in crate::cli) fn provider_ids() -> String {
    PROVIDERS.iter().map(|provider| provider.id).collect::<Vec<_>>().join(", ")
}
