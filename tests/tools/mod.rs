//! The built-in tools and policies.

mod fetch;
mod file_tools;
mod grep_options;
mod honest_results;
mod jobs;
mod long_commands;
mod policies;
mod secrets;
