//! The built-in tools and policies.

mod file_tools;
mod honest_results;
mod jobs;
mod policies;
mod secrets;
