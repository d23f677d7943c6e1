//! What must hold of each parser for any input. Each function takes arbitrary bytes, and panics if a
//! property fails. `cargo test` feeds them seeded inputs, and `fuzz/` feeds them libFuzzer's.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a property fails by panicking")]

pub mod log;
pub mod rules;
pub mod schema;
pub mod secrets;
pub mod sse;

/// Draws choices from the bytes of an input. Once they run out, each choice is the first.
struct Choices<'a>(std::slice::Iter<'a, u8>);

impl<'a> Choices<'a> {
    fn new(input: &'a [u8]) -> Self {
        Self(input.iter())
    }

    fn below(&mut self, count: usize) -> usize {
        self.0.next().map_or(0, |&byte| usize::from(byte) % count)
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())]
    }

    /// Up to `most` of the `pieces`, joined.
    fn text(&mut self, pieces: &[&str], most: usize) -> String {
        (0..self.below(most + 1)).map(|_| self.pick(pieces)).collect()
    }
}

#[cfg(test)]
mod tests {
    macro_rules! seeded {
        ($($parser:ident),*) => {$(
            #[test]
            fn $parser() {
                for seed in 0..3000 {
                    let mut random = fastrand::Rng::with_seed(seed);
                    let input: Vec<u8> = (0..random.usize(..400)).map(|_| random.u8(..)).collect();
                    let held = std::panic::catch_unwind(|| super::$parser::check(&input));
                    assert!(held.is_ok(), "the seed was {seed}");
                }
            }
        )*};
    }

    seeded!(log, rules, schema, secrets, sse);
}
