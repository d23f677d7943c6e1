//! Writing and adding plugins in each language.

mod add;
mod expose;
mod languages;
mod mini_harness;
mod scripts;
