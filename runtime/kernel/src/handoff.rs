//! Tasks that hand a thread on to each other.
//!
//! A call between plugins is a wake-up, and so is its answer. Left to tokio, every few of those wake
//! another thread, which costs more than the call. Here a task that is woken by another runs next on
//! the same thread. Work that fans out, or that takes long, goes to tokio and so to every core.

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

/// How many tasks may wait for one thread, and how long it goes on before tokio has its turn.
const WAITING: usize = 4;
const SLICE: Duration = Duration::from_millis(1);

/// The bits of a task's state. One that is woken while it is being polled is polled again, and one
/// that has finished counts as polled for ever.
const DUE: u8 = 1;
const POLLED: u8 = 2;

thread_local! {
    /// None unless this thread is polling one of these tasks.
    static QUEUE: RefCell<Option<VecDeque<Arc<Task>>>> = const { RefCell::new(None) };
}

struct Task {
    /// Taken out while it is polled, so a panic drops it.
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
        // `SLICE` takes the place of tokio's own budget. A guest is interrupted by its epoch.
        self.tokio.clone().spawn(unconstrained(async { self.lead() }));
    }

    /// Polls this task, and then those that it wakes.
    fn lead(self: Arc<Self>) {
        /// Also after a panic, no task may be left waiting here.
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
