//! The `limits` of an entry.

use std::time::Duration;

use bytesize::ByteSize;
use serde::{Deserialize, Deserializer, de::Error as _};

use cordis_kernel::Bounds;

/// A call in flight holds a few handles: its callbacks, its subtasks and their waitable set.
const HANDLES_PER_CALL: usize = 32;

/// What one plugin may use. `docs/security.md` has the defaults in a table.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// The total size of the plugin's memories and tables.
    #[serde(deserialize_with = "size")]
    pub memory: ByteSize,
    /// The most data that the plugin may pass in one call or result.
    #[serde(deserialize_with = "size")]
    pub message: ByteSize,
    /// How much the plugin may log or print in a minute.
    #[serde(deserialize_with = "size")]
    pub log: ByteSize,
    /// How much CPU time the plugin may use at a stretch. The count is reset when the plugin
    /// finishes a call, or has been idle for a second.
    #[serde(deserialize_with = "duration")]
    pub cpu: Duration,
    /// See [`Bounds::time`].
    #[serde(deserialize_with = "duration")]
    pub time: Duration,
    /// See [`Bounds::lifecycle`].
    #[serde(deserialize_with = "duration")]
    pub lifecycle: Duration,
    /// See [`Bounds::calls`].
    pub calls: usize,
    /// See [`Bounds::effects`].
    pub effects: usize,
    /// See [`Bounds::children`].
    pub children: usize,
    /// How many handles, of any kind, the plugin may hold.
    pub handles: usize,
    /// How many files, responses and processes the plugin may have open. The same number applies
    /// separately to its WASI objects.
    pub open: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            memory: ByteSize::mib(256),
            message: ByteSize::mib(8),
            log: ByteSize::mib(1),
            cpu: Duration::from_secs(5),
            time: Duration::from_secs(60),
            lifecycle: Duration::from_secs(10),
            calls: 64,
            effects: 1024,
            children: 16,
            handles: 10_000,
            open: 256,
        }
    }
}

impl Limits {
    /// Returns the limits that the kernel enforces.
    pub fn bounds(&self) -> Bounds {
        let Self { time, lifecycle, calls, effects, children, .. } = *self;
        Bounds { time, lifecycle, calls, effects, children }
    }

    /// Raises `handles` to what the plugin needs to serve as many calls at once as `calls` allows.
    pub fn with_handles_for_calls(self) -> Self {
        Self { handles: self.handles.max(self.calls.saturating_mul(HANDLES_PER_CALL)), ..self }
    }

    /// Returns, for each limit, the lower of the values in `self` and `other`.
    pub fn within(self, other: &Self) -> Self {
        macro_rules! lower {
            ($($limit:ident),*) => { Self { $($limit: self.$limit.min(other.$limit)),* } };
        }
        lower!(memory, message, log, cpu, time, lifecycle, calls, effects, children, handles, open)
    }
}

/// Converts a size to a number of bytes, saturating at `usize::MAX`.
pub fn bytes(size: ByteSize) -> usize {
    usize::try_from(size.as_u64()).unwrap_or(usize::MAX)
}

fn size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ByteSize, D::Error> {
    let text = String::deserialize(deserializer).ok();
    let size = text.and_then(|text| text.parse().ok()).filter(|size| *size > ByteSize(0));
    size.ok_or_else(|| D::Error::custom("expected a size with its unit, such as 64MiB"))
}

fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let text = String::deserialize(deserializer).ok();
    let time = text.and_then(|text| humantime::parse_duration(&text).ok()).filter(|t| !t.is_zero());
    time.ok_or_else(|| D::Error::custom("expected a time with its unit, such as 500ms or 2s"))
}
