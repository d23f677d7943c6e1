//! Checks JSON against a JSON Schema (draft 2020-12) that nobody has vetted.
//!
//! Schemas come from plugins: the host checks their config, and the tool registry their arguments.
//! A few nested `$ref`s can make a full validator run for years, and neither of those may be held
//! up, so all work here is counted against a budget. It is also small enough to compile into a guest.
//!
//! `$ref` must point into the same document. `format`, `unevaluated*` and `$dynamicRef` are not
//! checked, nor is a `pattern` that needs look-around or Unicode classes.

mod defaults;
mod keywords;

use std::fmt;

use serde_json::Value;

pub use self::defaults::fill_defaults;

/// The work that one check may take. A unit is about one keyword, or one byte compared.
const BUDGET: usize = 20_000_000;
/// What applying one schema to one value costs.
const VISIT: usize = 100;
const MAX_DEPTH: usize = 100;

/// The first place where a value does not fit.
#[derive(Debug, PartialEq)]
pub struct Violation {
    /// The keys and indices that lead to it.
    pub path: Vec<String>,
    /// What is wrong there.
    pub message: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.path[..] {
            [] => f.write_str(&self.message),
            path => write!(f, "{}: {}", path.join("."), self.message),
        }
    }
}

/// Checks `value` against `schema`.
pub fn check(schema: &Value, value: &Value) -> Result<(), Violation> {
    let mut walk = Walk::new(schema);
    let outcome = walk.check(schema, value);
    // Running out inside `not` or `anyOf` must not pass for an answer.
    if walk.budget == 0 {
        return Err(Violation::new(
            "the schema is too costly to check, or refers to itself endlessly",
        ));
    }
    outcome
}

/// Says that `key` is not among `known`, and which of them was probably meant.
pub fn unknown_key<'a>(key: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    match (closest(key, known.iter().copied()), &known[..]) {
        (Some(meant), _) => format!("unknown key. Did you mean `{meant}`?"),
        (None, []) => "unknown key. No keys are taken here".into(),
        (None, known) => format!("unknown key. The keys are {}", known.join(", ")),
    }
}

/// The one of `known` that `name` looks like a misspelling of.
pub fn closest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let short = |text: &str| text.chars().take(64).collect::<String>().to_lowercase();
    let scored = known.into_iter().map(|k| (strsim::jaro_winkler(&short(name), &short(k)), k));
    scored.filter(|(score, _)| *score > 0.85).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, k)| k)
}

impl Violation {
    fn new(message: impl Into<String>) -> Self {
        Self { path: Vec::new(), message: message.into() }
    }

    fn inside(mut self, key: impl ToString) -> Self {
        self.path.insert(0, key.to_string());
        self
    }
}

/// One pass over a schema.
struct Walk<'a> {
    root: &'a Value,
    budget: usize,
    depth: usize,
}

impl<'a> Walk<'a> {
    fn new(root: &'a Value) -> Self {
        Self { root, budget: BUDGET, depth: 0 }
    }

    fn spend(&mut self, cost: usize) -> Result<(), Violation> {
        self.budget = self.budget.saturating_sub(cost);
        if self.budget == 0 { Err(Violation::new("")) } else { Ok(()) }
    }

    /// Runs `visit` one level further in.
    fn descend(
        &mut self,
        visit: impl FnOnce(&mut Self) -> Result<(), Violation>,
    ) -> Result<(), Violation> {
        self.spend(if self.depth < MAX_DEPTH { VISIT } else { usize::MAX })?;
        self.depth += 1;
        let outcome = visit(self);
        self.depth -= 1;
        outcome
    }

    /// What the `$ref` of `schema` points to, if it has one.
    fn referenced(&mut self, schema: &Value) -> Result<Option<&'a Value>, Violation> {
        let Some(reference) = schema["$ref"].as_str() else { return Ok(None) };
        self.spend(reference.len())?;
        let target = reference.strip_prefix('#').and_then(|pointer| self.root.pointer(pointer));
        target.map(Some).ok_or_else(|| Violation::new(format!("the schema has no `{reference}`")))
    }
}

#[cfg(test)]
mod tests;
