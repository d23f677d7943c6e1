//! Where each hosted provider is, and how to talk to it.

/// An HTTP API for models.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    /// OpenAI's `chat/completions`, which most servers copy.
    ChatCompletions,
    /// OpenAI's Responses API.
    Responses,
    /// Anthropic's Messages API.
    Messages,
}

/// A service that hosts models.
#[derive(Debug)]
pub struct Provider {
    /// The `PROVIDER` of `PROVIDER/NAME`.
    pub id: &'static str,
    /// The `baseUrl` of its API.
    pub base_url: &'static str,
    /// The protocol to use there.
    pub protocol: Protocol,
    /// The environment variable that usually holds its key.
    pub key_variable: &'static str,
    /// The model to suggest.
    pub default_model: &'static str,
}

/// Every provider, by id.
pub const PROVIDERS: &[Provider] = {
    use Protocol::{ChatCompletions as Chat, Messages, Responses};
    const fn row(
        id: &'static str,
        base_url: &'static str,
        protocol: Protocol,
        key_variable: &'static str,
        default_model: &'static str,
    ) -> Provider {
        Provider { id, base_url, protocol, key_variable, default_model }
    }
    &[
        row(
            "anthropic",
            "https://api.anthropic.com",
            Messages,
            "ANTHROPIC_API_KEY",
            "claude-opus-5-6",
        ),
        row("cerebras", "https://api.cerebras.ai/v1", Chat, "CEREBRAS_API_KEY", "gpt-oss-120b"),
        row("deepseek", "https://api.deepseek.com/v1", Chat, "DEEPSEEK_API_KEY", "deepseek-flash"),
        row(
            "gemini",
            "https://generativelanguage.googleapis.com/v1beta/openai",
            Chat,
            "GEMINI_API_KEY",
            "gemini-pro-latest",
        ),
        row("groq", "https://api.groq.com/openai/v1", Chat, "GROQ_API_KEY", "openai/gpt-oss-120b"),
        row(
            "mistral",
            "https://api.mistral.ai/v1",
            Chat,
            "MISTRAL_API_KEY",
            "mistral-medium-latest",
        ),
        row("openai", "https://api.openai.com/v1", Responses, "OPENAI_API_KEY", "gpt-6.2-sol"),
        row(
            "openrouter",
            "https://openrouter.ai/api/v1",
            Chat,
            "OPENROUTER_API_KEY",
            "anthropic/claude-sonnet-5.6",
        ),
        row("xai", "https://api.x.ai/v1", Chat, "XAI_API_KEY", "grok-4.7"),
    ]
};

impl Provider {
    /// The provider with this id.
    pub fn named(id: &str) -> Option<&'static Self> {
        PROVIDERS.iter().find(|provider| provider.id == id)
    }

    /// The provider whose server `url` names, whatever the path.
    pub fn at(url: &str) -> Option<&'static Self> {
        let host = |url| str::split(url, ['/', '?']).nth(2);
        PROVIDERS.iter().find(|provider| host(provider.base_url) == host(url))
    }
}
