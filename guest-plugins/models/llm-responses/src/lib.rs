//! A model behind OpenAI's Responses API. The server is told to store nothing, so each request
//! carries the whole conversation, with the model's reasoning in its encrypted form.

mod reply;
mod request;
#[cfg(test)]
mod tests;

llm_wire::provider!(reply::Output, "A model behind OpenAI's Responses API");
