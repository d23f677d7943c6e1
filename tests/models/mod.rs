//! Model providers, and the choice between them.

mod anthropic;
mod images;
mod model_choice;
mod openai;
mod retries;
mod setup;
mod strict;
