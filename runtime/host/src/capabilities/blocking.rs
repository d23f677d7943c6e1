//! Runs blocking work, such as waiting for a file lock, without holding up other tasks.

use std::io;

use tokio::{
    runtime::{Handle, RuntimeFlavor},
    task,
};

/// Runs `work` on one of tokio's blocking threads.
pub async fn on_thread<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    task::spawn_blocking(work).await?
}

/// Runs `work` on this thread, after moving the thread's other tasks to another one. It is for
/// code that cannot await, such as a `Drop`.
pub(super) fn in_place<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|tokio| tokio.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => task::block_in_place(work),
        _ => work(),
    }
}
