//! What other plugins want the model to go on seeing word for word.

use cordis_sdk::{Result, context, events, harness::CompactionKeep, log, text};

/// The most bytes of a text's first line that are used to name it.
const MAX_TITLE: usize = 200;
/// How many of the texts that did not fit are named.
const MAX_NAMED: usize = 10;

#[derive(Default)]
pub struct Kept {
    /// Each has a first line that says what it is. If room is short, later texts are preferred.
    pub texts: Vec<String>,
    /// The tools whose results are spared from pruning.
    pub tools: Vec<String>,
}

impl Kept {
    /// Asks the listeners of `compaction/keep`. If one fails or is down, nothing is kept this time,
    /// because a conversation that cannot be shortened cannot go on.
    pub async fn ask(session: &str) -> Result<Self> {
        let keep = CompactionKeep { session: session.into(), texts: Vec::new(), tools: Vec::new() };
        match events::waterfall(keep).await {
            Ok(CompactionKeep { texts, tools, .. }) => Ok(Self { texts, tools }),
            Err(error) if context::is_cancelled() => Err(error),
            Err(error) => {
                log!(Warn, "shortening without the texts that plugins keep: {}", error.message());
                Ok(Self::default())
            }
        }
    }

    /// Returns what to add to a summary: the texts that fit in `room` bytes, and the first lines of
    /// those that do not. A text is left out if a remaining message shows all below its first line.
    pub fn appendix(&self, mut room: usize, is_shown: impl Fn(&str) -> bool) -> String {
        let (mut whole, mut named) = (Vec::new(), Vec::new());
        for kept in self.texts.iter().rev().map(|kept| kept.trim()) {
            let (title, body) = kept.split_once('\n').unwrap_or((kept, kept));
            if whole.contains(&kept) || is_shown(body.trim()) {
                continue;
            }
            if kept.len() <= room {
                room -= kept.len();
                whole.push(kept);
            } else if named.len() < MAX_NAMED {
                named.push(text::start(title, MAX_TITLE).trim_end_matches(':'));
            }
        }
        let mut appendix: String = whole.iter().rev().map(|kept| format!("\n\n{kept}")).collect();
        if !named.is_empty() {
            appendix += "\n\nThere was no room to keep these. Load them again if you need them:";
            appendix.extend(named.iter().rev().map(|title| format!("\n- {title}")));
        }
        appendix
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept(texts: &[&str]) -> Kept {
        Kept { texts: texts.iter().map(|&text| text.into()).collect(), tools: Vec::new() }
    }

    #[test]
    fn a_text_is_added_once_and_not_while_a_message_still_shows_it() {
        let kept = kept(&["A:\none", "B:\n\ntwo", "A:\none", "three"]);
        assert_eq!(kept.appendix(100, |text| text == "two"), "\n\nA:\none\n\nthree");
    }

    #[test]
    fn later_texts_get_the_room_and_the_rest_are_named() {
        assert_eq!(
            kept(&["A:\none", "B:\ntwo", "C:\nfar too long"]).appendix(8, |_| false),
            "\n\nB:\ntwo\n\nThere was no room to keep these. Load them again if you need them:\n- A\n- C"
        );
    }
}
