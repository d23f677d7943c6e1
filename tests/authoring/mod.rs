//! Writing and adding plugins in each language.

mod add;
mod docs;
mod expose;
mod languages;
mod mini_harness;
mod scripts;
