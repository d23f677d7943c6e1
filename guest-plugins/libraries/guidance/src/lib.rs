//! What the `instructions` and `skills` plugins share.
//!
//! Both have the same kind of `fs` grant: first the user's own places, and last the repository
//! around the workspace.

mod loaded;
pub mod places;
pub mod reader;

pub use self::loaded::{Loaded, is_shown};
