//! Counts a guest's CPU time, and makes the guest yield regularly so that other tasks can run.
//!
//! wasmtime's epoch measures elapsed time, not CPU time, so a guest that wakes from a long wait is
//! past its deadline at once. A tick is therefore charged to the guest only if it happened while
//! the guest's store was being polled.

use std::{
    future::poll_fn,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst},
    },
    thread::{self, Thread},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use wasmtime::UpdateDeadline;

use cordis_kernel::{Error, Id};

const TICK: Duration = Duration::from_millis(5);
/// If no tick has been charged to a guest for this long, its CPU count is reset to zero.
const REST: Duration = Duration::from_secs(1);

/// Advances the engines' epoch while any guest runs, and sleeps otherwise.
pub(super) struct Ticker {
    clock: Arc<Clock>,
    thread: Thread,
}

#[derive(Default)]
struct Clock {
    epoch: AtomicU64,
    running: AtomicUsize,
    asleep: AtomicBool,
    stopped: AtomicBool,
    engines: Mutex<Vec<wasmtime::Engine>>,
}

impl Ticker {
    pub fn start() -> std::io::Result<Self> {
        let clock = Arc::new(Clock::default());
        let shared = clock.clone();
        let thread = thread::Builder::new().name("epoch".into()).spawn(move || {
            while !shared.stopped.load(SeqCst) {
                shared.asleep.store(true, SeqCst);
                if shared.running.load(SeqCst) == 0 {
                    thread::park();
                }
                shared.asleep.store(false, SeqCst);
                thread::sleep(TICK);
                shared.epoch.fetch_add(1, SeqCst);
                shared.engines.lock().iter().for_each(wasmtime::Engine::increment_epoch);
            }
        })?;
        Ok(Self { clock, thread: thread.thread().clone() })
    }

    pub fn add(&self, engine: &wasmtime::Engine) {
        self.clock.engines.lock().push(engine.clone());
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.clock.stopped.store(true, SeqCst);
        self.thread.unpark();
    }
}

/// Tracks the CPU time that one store has used against its limit.
pub(super) struct Meter {
    probe: Probe,
    limit: Duration,
    used: Duration,
    charged_at: Instant,
}

/// The part of a [`Meter`] that is used outside the store, to record when the store is polled.
#[derive(Clone)]
pub(super) struct Probe {
    ticker: Arc<Ticker>,
    /// The epoch in which the current poll began.
    polled_in: Arc<AtomicU64>,
}

impl Meter {
    pub fn new(ticker: Arc<Ticker>, limit: Duration) -> Self {
        let probe = Probe { ticker, polled_in: Arc::default() };
        Self { probe, limit, used: Duration::ZERO, charged_at: Instant::now() }
    }

    pub fn probe(&self) -> Probe {
        self.probe.clone()
    }

    pub fn call_finished(&mut self) {
        self.used = Duration::ZERO;
    }

    /// Must be called whenever the guest passes its epoch deadline. If the tick happened during the
    /// current poll, this charges it to the guest and makes the guest yield. Fails once the guest
    /// is over its limit.
    pub fn deadline(&mut self, id: &Id) -> Result<UpdateDeadline, Error> {
        if self.probe.ticker.clock.epoch.load(SeqCst) == self.probe.polled_in.load(SeqCst) {
            return Ok(UpdateDeadline::Continue(1));
        }
        if self.charged_at.elapsed() > REST {
            self.used = Duration::ZERO;
        }
        (self.used, self.charged_at) = (self.used + TICK, Instant::now());
        if self.used > self.limit {
            let limit = self.limit;
            return Err(Error::Limit(format!(
                "`{id}` used more than {limit:?} of CPU (limits.cpu)"
            )));
        }
        Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now())))
    }
}

impl Probe {
    /// Runs `work`, and keeps the ticker awake during each poll. Nothing but `work` may drive the
    /// store, or the guest's CPU time would be miscounted.
    pub async fn measure<T>(&self, work: impl Future<Output = T>) -> T {
        let (mut work, clock) = (pin!(work), &self.ticker.clock);
        poll_fn(|cx| {
            clock.running.fetch_add(1, SeqCst);
            if clock.asleep.load(SeqCst) {
                self.ticker.thread.unpark();
            }
            self.polled_in.store(clock.epoch.load(SeqCst), SeqCst);
            let poll = work.as_mut().poll(cx);
            clock.running.fetch_sub(1, SeqCst);
            poll
        })
        .await
    }
}
