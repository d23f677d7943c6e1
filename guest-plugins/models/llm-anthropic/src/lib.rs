//! A model behind Anthropic's Messages API.

mod reply;
mod request;
#[cfg(test)]
mod tests;

llm_wire::provider!(reply::Blocks, "A model behind Anthropic's Messages API", "x-api-key");
