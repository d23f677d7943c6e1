//! Forwards a guest's log messages to `tracing`, with a rate limit so that the guest cannot fill a
//! disk or flood a screen.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bytesize::ByteSize;
use parking_lot::Mutex;

use super::{bindings::log::Level, limits::bytes};
use cordis_kernel::{Error, Id, Result};

const WINDOW: Duration = Duration::from_secs(60);
/// The bytes that each message counts against the limit in addition to its text.
const OVERHEAD: usize = 128;
/// A `fatal` message is truncated to this many bytes. It is kept to explain the trap that follows.
const LAST_WORDS: usize = 2048;

/// The frames of a backtrace that are shown.
const FRAMES: usize = 8;

/// The log of one life of a plugin. Clones share it.
#[derive(Clone)]
pub struct Log(Arc<Shared>);

struct Shared {
    id: Id,
    limit: ByteSize,
    /// When the current window began, and the bytes written in it.
    window: Mutex<(Instant, usize)>,
    last_words: Mutex<Option<String>>,
}

impl Log {
    pub(super) fn new(id: Id, limit: ByteSize) -> Self {
        let window = Mutex::new((Instant::now(), 0));
        Self(Arc::new(Shared { id, limit, window, last_words: Mutex::new(None) }))
    }

    /// Logs what the guest wrote to its standard output or standard error.
    pub fn print(&self, text: &str) -> Result<()> {
        self.write(Level::Info, text)
    }

    pub(super) fn write(&self, level: Level, text: &str) -> Result<()> {
        self.charge(text.len() + OVERHEAD)?;
        let id = &self.0.id;
        match level {
            Level::Trace => tracing::trace!(plugin = %id, "{text}"),
            Level::Debug => tracing::debug!(plugin = %id, "{text}"),
            Level::Info => tracing::info!(plugin = %id, "{text}"),
            Level::Warn => tracing::warn!(plugin = %id, "{text}"),
            Level::Error => tracing::error!(plugin = %id, "{text}"),
            Level::Fatal => {
                *self.0.last_words.lock() =
                    Some(text[..text.floor_char_boundary(LAST_WORDS)].into());
            }
        }
        Ok(())
    }

    /// Shows where the guest was when it trapped, without the frames of Rust's own panicking.
    pub(super) fn backtrace(&self, trap: &wasmtime::Error) {
        let Some(backtrace) = trap.downcast_ref::<wasmtime::WasmBacktrace>() else { return };
        let text = backtrace.to_string();
        let frames = text.lines().filter_map(|line| Some(line.split_once('!')?.1));
        let frames = frames.filter(|frame| {
            !["panicking::", "__rustc", "__rust_end"].iter().any(|name| frame.contains(name))
        });
        let frames: String =
            frames.take(FRAMES).map(|frame| format!("\nat {frame:.160}")).collect();
        tracing::error!(plugin = %self.0.id, "backtrace:{frames}");
    }

    pub(super) fn last_words(&self) -> Option<String> {
        self.0.last_words.lock().take()
    }

    fn charge(&self, cost: usize) -> Result<()> {
        let Shared { id, limit, window, .. } = &*self.0;
        let mut window = window.lock();
        if window.0.elapsed() > WINDOW {
            *window = (Instant::now(), 0);
        }
        window.1 = window.1.saturating_add(cost);
        if window.1 > bytes(*limit) {
            return Err(Error::Limit(format!(
                "`{id}` logged more than {limit} in a minute (limits.log)"
            )));
        }
        Ok(())
    }
}
