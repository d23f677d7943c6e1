//! The config that every HTTP provider has, with the catalogue's values for what it leaves out.

use std::collections::BTreeMap;

use cordis_sdk::Value;
use model_catalog::{Model, Provider, Tokens};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Map;

/// The context window of a model that the catalogue does not list.
const USUAL_WINDOW: u32 = 128_000;
/// The tokens reserved for a reply when `maxTokens` is not set: for an unlisted model, and at most
/// for a listed one. No more than a quarter of the context window is reserved.
const USUAL_OUTPUT: u32 = 16_384;
const LARGEST_OUTPUT: u32 = 64_000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    /// Where the API is, as in `https://api.deepseek.com/v1`.
    pub base_url: String,
    /// The model's name there.
    pub(crate) model: String,
    /// The name of the environment variable that holds the key. Leave it out if none is needed.
    #[schemars(regex(pattern = "^[A-Za-z_][A-Za-z0-9_]*$"))]
    pub(crate) api_key_env: Option<String>,
    /// A key that `runtime setup` has stored.
    pub(crate) api_key_file: Option<String>,
    /// The provider behind a proxy, such as `gemini`, whose rules and prices then apply.
    pub(crate) provider: Option<String>,
    /// How long the server may stay silent.
    #[serde(default = "five_minutes")]
    #[schemars(range(min = 1, max = u32::MAX))]
    pub(crate) idle_ms: u32,
    /// The tokens that the model takes, for a request and its reply together.
    #[schemars(range(min = 1, max = u32::MAX))]
    context_window: Option<u32>,
    /// The most tokens in a reply.
    #[schemars(range(min = 1, max = u32::MAX))]
    pub max_tokens: Option<u32>,
    /// Whether the model takes images.
    images: Option<bool>,
    /// More headers for each request.
    #[serde(default)]
    headers: BTreeMap<String, String>,
    /// More fields for each request, such as `temperature`. A null takes one of the usual away.
    #[serde(default)]
    pub(crate) body: Map<String, Value>,
}

fn five_minutes() -> u32 {
    300_000
}

impl Config {
    /// The provider that the config or the server's address names.
    fn named_provider(&self) -> Option<&'static Provider> {
        self.provider.as_deref().and_then(Provider::named).or_else(|| Provider::at(&self.base_url))
    }

    fn listed(&self, model: &str) -> Option<&'static Model> {
        Model::find(self.named_provider(), model)
    }

    /// The id of the provider whose rules a request to `model` must follow, or `""` if that is not
    /// known. For an unknown server, the model's name decides.
    pub fn vendor(&self, model: &str) -> &'static str {
        let by_family = || ["deepseek", "gemini"].into_iter().find(|family| model.contains(family));
        let by_name = || self.listed(model).map(|listed| listed.provider).or_else(by_family);
        self.named_provider().map(|provider| provider.id).or_else(by_name).unwrap_or_default()
    }

    pub(crate) fn window(&self, model: &str) -> u32 {
        self.context_window
            .or(self.listed(model).map(|listed| listed.context_window))
            .unwrap_or(USUAL_WINDOW)
    }

    pub fn max_output(&self, model: &str) -> u32 {
        let usual =
            self.listed(model).map_or(USUAL_OUTPUT, |listed| listed.max_output.min(LARGEST_OUTPUT));
        self.max_tokens.unwrap_or(usual.min(self.window(model) / 4))
    }

    pub(crate) fn takes_images(&self, model: &str) -> bool {
        self.images.or(self.listed(model).map(|listed| listed.takes_images)).unwrap_or(false)
    }

    /// The most images in one request. A provider refuses every request that has more, which would
    /// end a conversation for good.
    pub(crate) fn image_limit(&self, model: &str) -> Option<usize> {
        match self.vendor(model) {
            "groq" => Some(3),
            "mistral" => Some(8),
            "anthropic" => Some(100),
            "openai" => Some(500),
            _ => None,
        }
    }

    /// The list price of `tokens`. An unknown server has none, as it may be the user's own.
    pub(crate) fn cost(&self, model: &str, tokens: Tokens) -> Option<f64> {
        Model::find(Some(self.named_provider()?), model)?.cost(tokens)
    }

    /// The `usual` headers of a request, and the config's, which replace those of the same name.
    pub(crate) fn headers(&self, usual: &[(&str, &str)]) -> Vec<(String, String)> {
        let usual = [("content-type", "application/json")].into_iter().chain(usual.iter().copied());
        let all = usual.chain(self.headers.iter().map(|(name, value)| (&**name, &**value)));
        all.map(|(name, value)| (name.to_lowercase(), value.into()))
            .collect::<BTreeMap<_, _>>()
            .into_iter()
            .collect()
    }

    /// Merges the config's `body` over the `usual` fields of a request, and removes null fields.
    pub fn fields(&self, usual: Value) -> Map<String, Value> {
        let mut fields = if let Value::Object(usual) = usual { usual } else { Map::new() };
        fields.extend(self.body.clone());
        fields.retain(|_, value| !value.is_null());
        fields
    }

    /// Joins `baseUrl` and `path`. Leading segments of `path` that `baseUrl` already ends with are
    /// not repeated. A query string, such as Azure's `api-version`, stays at the end.
    pub(crate) fn url(&self, path: &str) -> String {
        let url = &self.base_url;
        let (base, query) = url.split_at(url.find('?').unwrap_or(url.len()));
        let base = base.trim_end_matches('/');
        let after_scheme = base.split_once("://").map_or(base, |(_, rest)| rest);
        let mut ends = path.match_indices('/').map(|(at, _)| at).chain([path.len()]).rev();
        let given = ends.find(|&end| after_scheme.ends_with(&path[..end])).unwrap_or(0);
        format!("{base}{}{query}", &path[given..])
    }
}
