//! Model providers, and the choice between them.

mod anthropic;
mod model_choice;
mod openai;
mod retries;
