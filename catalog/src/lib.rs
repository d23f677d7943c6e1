//! The hosted providers and their models. The command line uses this to turn `PROVIDER/NAME` into a
//! config, and the model plugins use it for the limits and prices that a config leaves out.
//!
//! The models are generated from the data of `@earendil-works/pi-ai`, by `./x catalog`.

#![warn(missing_docs)]

mod providers;

pub use self::providers::{PROVIDERS, Protocol, Provider};

/// Every model, sorted by provider and name.
pub const MODELS: &[Model] = include!("models.in");

/// Names that a provider still accepts, each with the model that it stands for.
const ALIASES: [(&str, &str); 1] = [("deepseek-v4-flash", "deepseek-flash")];

/// One model of one provider.
#[derive(Debug)]
pub struct Model {
    /// The id of its [`Provider`].
    pub provider: &'static str,
    /// Its name in that provider's API.
    pub name: &'static str,
    /// The tokens of a request and its reply together.
    pub context_window: u32,
    /// The most tokens in a reply.
    pub max_output: u32,
    /// Whether a request may hold images.
    pub takes_images: bool,
    /// Empty if they are unknown. A later item is for longer requests.
    prices: &'static [Prices],
}

/// US dollars for a million tokens, in the order of the fields of [`Tokens`].
#[derive(Debug)]
struct Prices {
    /// These prices are for requests of more tokens than this.
    above: u64,
    dollars: [f64; 4],
}

/// The tokens of one request and its reply, by what they cost.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tokens {
    /// Input that was neither read from the provider's cache nor written to it.
    pub uncached: u64,
    /// Input that was read from the cache.
    pub cache_read: u64,
    /// Input that was written to the cache.
    pub cache_write: u64,
    /// The reply, with its reasoning.
    pub output: u64,
}

impl Tokens {
    /// All of the request.
    pub fn input(&self) -> u64 {
        self.uncached.saturating_add(self.cache_read).saturating_add(self.cache_write)
    }
}

const fn prices(above: u64, dollars: [f64; 4]) -> Prices {
    Prices { above, dollars }
}

const fn model(
    provider: &'static str,
    name: &'static str,
    context_window: u32,
    max_output: u32,
    takes_images: bool,
    prices: &'static [Prices],
) -> Model {
    Model { provider, name, context_window, max_output, takes_images, prices }
}

impl Model {
    /// The model called `name` at `provider`. If the provider is unknown, as behind a proxy, it is
    /// the first model of that name at any provider.
    pub fn find(provider: Option<&Provider>, name: &str) -> Option<&'static Self> {
        let name =
            ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, meant)| meant);
        MODELS
            .iter()
            .find(|model| model.name == name && provider.is_none_or(|own| own.id == model.provider))
    }

    /// What `tokens` cost at the provider's list prices, in US dollars.
    pub fn cost(&self, tokens: Tokens) -> Option<f64> {
        let prices =
            self.prices.iter().rfind(|prices| prices.above <= tokens.input().saturating_sub(1))?;
        let counts = [tokens.uncached, tokens.cache_read, tokens.cache_write, tokens.output];
        Some(
            counts
                .iter()
                .zip(prices.dollars)
                .map(|(count, price)| *count as f64 * price)
                .sum::<f64>()
                / 1e6,
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_provider_has_its_default_model_and_is_found_by_its_url() {
        for provider in PROVIDERS {
            assert!(
                Model::find(Some(provider), provider.default_model).is_some(),
                "{}",
                provider.id
            );
            assert_eq!(Provider::at(&format!("{}/", provider.base_url)).unwrap().id, provider.id);
        }
        assert!(Provider::at("https://api.openai.com.example/v1").is_none());
        assert!(MODELS.iter().all(|model| Provider::named(model.provider).is_some()));
    }

    #[test]
    fn an_alias_gives_the_model_that_it_stands_for() {
        let found = Model::find(Provider::named("deepseek"), "deepseek-v4-flash").unwrap();
        assert_eq!(found.name, "deepseek-flash");
        assert!(Model::find(Provider::named("groq"), "deepseek-flash").is_none());
    }

    #[test]
    fn a_long_request_is_priced_by_its_tier() {
        const TIERED: Model = model(
            "p",
            "m",
            0,
            0,
            false,
            &[prices(0, [1., 0.5, 2., 4.]), prices(3_000_000, [2., 0., 0., 0.])],
        );
        let million = 1_000_000;
        let tokens = Tokens {
            uncached: million,
            cache_read: million,
            cache_write: million,
            output: million,
        };
        assert_eq!(TIERED.cost(tokens), Some(7.5));
        assert_eq!(TIERED.cost(Tokens { uncached: 2 * million, ..tokens }), Some(4.));
        assert_eq!(Model { prices: &[], ..TIERED }.cost(tokens), None);
    }
}
