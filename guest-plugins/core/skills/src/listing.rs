//! The list of skills in the prompt.

use cordis_sdk::log;

use crate::discovery::Skills;

/// One line for each skill that the model may load. If the descriptions come to more than `limit`
/// characters, the longest are cut to one length, so that every skill is still named.
pub fn list(skills: &Skills, limit: usize) -> String {
    let listed = skills.values().filter(|skill| !skill.is_manual);
    let cut =
        cut_at(listed.clone().map(|skill| skill.description.chars().count()).collect(), limit);
    if let Some(length) = cut {
        log!(
            Warn,
            "skills' descriptions are cut at {length} characters. Raise `maxListChars`, or remove some skills"
        );
    }
    let start = |text: &str| text.chars().take(cut.unwrap_or(usize::MAX)).collect::<String>();
    listed.map(|skill| format!("\n- {}: {}", skill.name, start(&skill.description))).collect()
}

/// The greatest length at which `lengths` can be cut to fit in `room`. None if they fit uncut.
fn cut_at(mut lengths: Vec<usize>, mut room: usize) -> Option<usize> {
    lengths.sort_unstable();
    for (done, &length) in lengths.iter().enumerate() {
        let share = room / (lengths.len() - done);
        if length > share {
            return Some(share);
        }
        room -= length;
    }
    None
}
