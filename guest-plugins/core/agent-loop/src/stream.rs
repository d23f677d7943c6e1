//! Logs the text of a reply as it arrives.

use std::pin::pin;

use cordis_sdk::{
    Callback, Result, callback, clock,
    harness::{Chunk, append},
};
use futures::{
    StreamExt,
    channel::{mpsc, oneshot},
    future::{join, select},
};

/// Text that arrives within this time is logged as one event. An event for each token would make
/// the log many times longer than the conversation.
const BATCH_MS: u64 = 40;

/// Runs `ask`, and logs each [`Chunk`] that is passed to a callback which its argument has made.
pub async fn logged<T>(
    session: &str,
    ask: impl AsyncFnOnce(&dyn Fn() -> Callback) -> Result<T>,
) -> Result<T> {
    let ((sender, chunks), (finished, mut finish)) = (mpsc::unbounded(), oneshot::channel::<()>());
    let on_chunk = || {
        let sink = sender.clone();
        callback(async move |chunk: Chunk, _| {
            // Sending fails only after the reply has ended, when the chunk is no longer needed.
            let _ = sink.unbounded_send(chunk);
            Ok(())
        })
    };
    let ask = async {
        let reply = ask(&on_chunk).await;
        sender.close_channel();
        drop(finished);
        reply
    };
    let log = async {
        let mut batches = chunks.ready_chunks(1 << 12);
        while let Some(batch) = batches.next().await {
            let content = batch.iter().map(|chunk| &*chunk.content).collect();
            let reasoning = batch.iter().map(|chunk| &*chunk.reasoning).collect();
            append(session, &Chunk { content, reasoning }).await?;
            select(&mut finish, pin!(clock::sleep(BATCH_MS))).await;
        }
        Ok(())
    };
    let (reply, logged): (_, Result<()>) = join(ask, log).await;
    logged.and(reply)
}
