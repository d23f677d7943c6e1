//! How the agent names realms. A realm is a label that a call passes on to the calls that it makes.

/// What the realm of a preset is called, before the preset's name.
pub const PRESET: &str = "preset/";

/// Whether `realm` is a conversation's id. Every other kind of realm has a `/` in its name.
pub fn is_conversation(realm: &str) -> bool {
    !realm.contains('/')
}
