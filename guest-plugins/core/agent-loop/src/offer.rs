//! Chooses which tools a request offers. If tool descriptions filled the model's context window,
//! every request would fail, and compaction cannot shorten them.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
};

use cordis_sdk::{
    Result, events,
    harness::{Model, Tool, ToolOwners},
    log,
};

/// JSON is dense, so a token is taken to be this many bytes.
const BYTES_PER_TOKEN: u64 = 3;
/// The smallest budget for tool definitions, so that a model with a small context window still gets
/// the built-in tools.
const MIN_BYTES: u64 = 16 << 10;

thread_local! {
    /// The entries whose tools were left out and that the user has already been warned about.
    static WARNED: RefCell<BTreeSet<String>> = RefCell::default();
}

fn bytes(tool: &Tool) -> u64 {
    (tool.name.len() + tool.description.len() + tool.parameters.len()) as u64
}

/// Drops tools a whole plugin at a time, largest plugin first, until the rest fit in half of the
/// input space of `model`, or in `MIN_BYTES` if that is more.
pub async fn fitting(mut tools: Vec<Tool>, model: &Model) -> Result<Vec<Tool>> {
    let room = u64::from(model.context_window.saturating_sub(model.max_output));
    let (budget, mut total) =
        (MIN_BYTES.max(room * BYTES_PER_TOKEN / 2), tools.iter().map(bytes).sum::<u64>());
    if total <= budget {
        return Ok(tools);
    }
    let owners = events::serial(&ToolOwners {}).await?.unwrap_or_default();
    let owner = |tool: &Tool| owners.get(&tool.name).unwrap_or(&tool.name).clone();
    let mut sizes = BTreeMap::<String, u64>::new();
    tools.iter().for_each(|tool| *sizes.entry(owner(tool)).or_default() += bytes(tool));
    let mut sizes: Vec<_> = sizes.into_iter().collect();
    sizes.sort_by_key(|(_, size)| *size);
    while total > budget
        && let Some((largest, size)) = sizes.pop()
    {
        total -= size;
        tools.retain(|tool| owner(tool) != largest);
        if WARNED.with_borrow_mut(|warned| warned.insert(largest.clone())) {
            log!(
                Warn,
                "the tools of `{largest}` are left out: their descriptions take {} KiB, and {} has room for {} KiB \
                 of tools in all. Shorten them, remove other tools, or correct the model's `contextWindow`",
                size >> 10,
                model.name,
                budget >> 10
            );
        }
    }
    Ok(tools)
}
