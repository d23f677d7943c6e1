//! Finds any of many known values in a text, in one pass.

use std::{
    collections::{BTreeSet, HashMap},
    ops::Range,
};

/// No value is shorter than this, so its start can serve as its key.
const PREFIX: usize = 8;

/// A set of secret values. A repository's test keys can come to tens of thousands of lines, and
/// adding one must stay cheap, which rules out building an automaton.
pub struct ValueSet {
    by_prefix: HashMap<[u8; PREFIX], BTreeSet<String>>,
    /// A bit for the hash of each prefix, which spares most positions a lookup.
    filter: Vec<u64>,
}

impl Default for ValueSet {
    fn default() -> Self {
        Self { by_prefix: HashMap::new(), filter: vec![0; 1 << 10] }
    }
}

/// The word of the filter and the bit in it.
fn bit(prefix: &[u8; PREFIX]) -> (usize, u64) {
    let hash = u64::from_le_bytes(*prefix).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48;
    ((hash >> 6) as usize, 1 << (hash & 63))
}

impl ValueSet {
    /// Returns how many bytes that adds. A value of under 8 bytes is ignored.
    pub fn insert(&mut self, value: String) -> usize {
        let Some(&prefix) = value.as_bytes().first_chunk() else { return 0 };
        let ((word, bit), known) = (bit(&prefix), self.by_prefix.entry(prefix).or_default());
        self.filter[word] |= bit;
        let length = value.len();
        if known.insert(value) { length } else { 0 }
    }

    /// Every occurrence of a value, including those that overlap.
    pub fn find(&self, text: &str) -> Vec<Range<usize>> {
        let (bytes, mut found) = (text.as_bytes(), Vec::new());
        for at in 0..if self.by_prefix.is_empty() { 0 } else { bytes.len() } {
            let Some(prefix) = bytes[at..].first_chunk() else { break };
            let (word, bit) = bit(prefix);
            if self.filter[word] & bit != 0 {
                let values = self.by_prefix.get(prefix).into_iter().flatten();
                let here = values.filter(|value| bytes[at..].starts_with(value.as_bytes()));
                found.extend(here.map(|value| at..at + value.len()));
            }
        }
        found
    }
}
