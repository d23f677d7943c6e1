//! A small executor on top of tokio, in which a task hands its thread to the task that it wakes.
//!
//! A call between plugins wakes the callee's task, and the answer wakes the caller's. Under tokio's
//! scheduler, every few of those wake-ups also wake another thread, which costs more than the call
//! itself. Here, a task that is woken by another task runs next on the same thread. When many tasks
//! are woken at once, or a thread has been busy for long, the remaining tasks go to tokio, which
//! spreads them over all cores.

use std::{
    cell::RefCell,
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicU8, Ordering::SeqCst},
    },
    task::{Context, Wake, Waker},
    time::{Duration, Instant},
};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::{runtime::Handle, task::coop::unconstrained};

/// `WAITING` is how many tasks may queue for one thread. `SLICE` is how long the thread keeps
/// running queued tasks before it hands the rest to tokio.
const WAITING: usize = 4;
const SLICE: Duration = Duration::from_millis(1);

/// The bits of a task's state. `DUE` means that the task has been woken, and `POLLED` that it is
/// being polled. A task that is woken during a poll is polled again afterwards. A finished task
/// keeps `POLLED` set, so it is never scheduled again.
const DUE: u8 = 1;
const POLLED: u8 = 2;

thread_local! {
    /// The tasks to run next on this thread. `None` unless the thread is polling one of these
    /// tasks.
    static QUEUE: RefCell<Option<VecDeque<Arc<Task>>>> = const { RefCell::new(None) };
}

struct Task {
    /// The future is taken out while it is polled, so that a panic drops it.
    work: Mutex<Option<BoxFuture<'static, ()>>>,
    state: AtomicU8,
    tokio: Handle,
}

/// Like `tokio::spawn`. The task is dropped if nothing can wake it any more.
pub(super) fn spawn(work: impl Future<Output = ()> + Send + 'static) {
    let work = Mutex::new(Some(Box::pin(work) as BoxFuture<()>));
    Arc::new(Task { work, state: DUE.into(), tokio: Handle::current() }).schedule();
}

impl Task {
    fn schedule(self: Arc<Self>) {
        let enqueue = |queue: &RefCell<Option<VecDeque<_>>>| {
            let mut queue = queue.borrow_mut();
            queue
                .as_mut()
                .filter(|queue| queue.len() < WAITING)
                .map(|queue| queue.push_back(self.clone()))
        };
        if QUEUE.try_with(enqueue) != Ok(Some(())) {
            self.hand_to_tokio();
        }
    }

    fn hand_to_tokio(self: Arc<Self>) {
        // Turn off tokio's cooperative budget, because `SLICE` does the same job. A guest that
        // computes for long is made to yield by wasmtime's epoch interruption.
        self.tokio.clone().spawn(unconstrained(async { self.lead() }));
    }

    /// Polls this task, and then those that it wakes.
    fn lead(self: Arc<Self>) {
        /// Hands the tasks that are still queued on this thread to tokio when `lead` ends, even if
        /// it ends in a panic.
        struct Leading;
        impl Drop for Leading {
            fn drop(&mut self) {
                QUEUE.take().into_iter().flatten().for_each(Task::hand_to_tokio);
            }
        }
        QUEUE.set(Some(VecDeque::with_capacity(WAITING)));
        let (_leading, began) = (Leading, Instant::now());
        self.poll();
        while began.elapsed() < SLICE
            && let Some(next) = QUEUE.with_borrow_mut(|queue| queue.as_mut()?.pop_front())
        {
            next.poll();
        }
    }

    fn poll(self: Arc<Self>) {
        self.state.store(POLLED, SeqCst);
        let Some(mut work) = self.work.lock().take() else { return };
        if work.as_mut().poll(&mut Context::from_waker(&Waker::from(self.clone()))).is_pending() {
            *self.work.lock() = Some(work);
            if self.state.fetch_and(!POLLED, SeqCst) & DUE != 0 {
                self.schedule();
            }
        }
    }
}

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        if self.state.fetch_or(DUE, SeqCst) == 0 {
            self.schedule();
        }
    }
}
