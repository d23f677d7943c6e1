//! What a turn has used: tokens, money and the model's window.

use cordis_sdk::harness::Usage;

/// The usage of a turn's requests, including those of subagents and summaries.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    total: Usage,
    /// How much of the window the conversation's own last reply filled, in percent.
    filled: Option<u64>,
}

impl Tally {
    pub fn add(self, more: Option<Usage>) -> Self {
        let (sum, more) = (self.total, more.unwrap_or_default());
        let total = Usage {
            input: sum.input.saturating_add(more.input),
            cached: sum.cached.saturating_add(more.cached),
            output: sum.output.saturating_add(more.output),
            cost: sum.cost.into_iter().chain(more.cost).reduce(|a, b| a + b),
            window: None,
        };
        Self { total, ..self }
    }

    /// Like [`Tally::add`], for a reply in the conversation itself.
    pub fn add_own(self, more: Option<Usage>) -> Self {
        let percent = |usage: Usage| {
            let (used, window) =
                (usage.input.saturating_add(usage.output), usage.window.filter(|size| *size > 0)?);
            Some(used.saturating_mul(100).div_ceil(window.into()))
        };
        Self { filled: more.and_then(percent), ..self.add(more) }
    }

    /// One line for the user, or None if the provider has counted nothing.
    pub fn describe(&self) -> Option<String> {
        let Usage { input, cached, output, cost, .. } = self.total;
        let cost = cost.map(|dollars| format!(", ${dollars:.4}")).unwrap_or_default();
        let filled =
            self.filled.map(|percent| format!(", window {percent}% full")).unwrap_or_default();
        (input > 0 || output > 0)
            .then(|| format!("tokens: {input} in ({cached} cached), {output} out{cost}{filled}"))
    }
}

#[test]
fn a_subagent_adds_to_the_cost_but_not_to_the_window() {
    let usage =
        |input| Some(Usage { input, cached: 1, output: 10, cost: Some(0.25), window: Some(1000) });
    let tally = Tally::default().add_own(usage(100)).add_own(usage(240)).add(usage(900));
    assert_eq!(
        tally.describe().unwrap(),
        "tokens: 1240 in (3 cached), 30 out, $0.7500, window 25% full"
    );
    assert_eq!(Tally::default().add_own(None).describe(), None);
}
