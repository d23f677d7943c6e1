//! Formats a list of stored conversations, one per line.

use cordis_sdk::{clock, fs, harness::LogSummary};

/// How many characters of a title are shown.
const TITLE: usize = 60;

pub fn listing(logs: &[LogSummary]) -> String {
    let (now, here) = (clock::now(), fs::workspace());
    let line = |LogSummary { session, workspace, parent, modified, title }: &LogSummary| {
        let mut shown: String = title.chars().take(TITLE).collect();
        shown.extend((shown.len() < title.len()).then_some('…'));
        shown.extend(parent.as_ref().map(|parent| format!("  (subagent of {parent})")));
        shown.extend((*workspace != here).then(|| format!("  (in {workspace:?})")));
        format!("{session}  {:>11}  {shown}\n", age(now.saturating_sub(*modified)))
    };
    logs.iter().map(line).collect()
}

fn age(milliseconds: u64) -> String {
    match milliseconds / 60_000 {
        0 => "just now".into(),
        minutes @ ..120 => format!("{minutes} min ago"),
        minutes @ ..2880 => format!("{} h ago", minutes / 60),
        minutes => format!("{} days ago", minutes / 1440),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_age_changes_its_unit_at_two_hours_and_at_two_days() {
        let ages = [0, 1, 119, 120, 2879, 2880].map(|minutes| age(minutes * 60_000 + 59_999));
        assert_eq!(
            ages,
            ["just now", "1 min ago", "119 min ago", "2 h ago", "47 h ago", "2 days ago"]
        );
    }
}
