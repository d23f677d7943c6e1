//! Runs the tool calls of one reply. Consecutive calls to safe tools run concurrently, and any
//! other call runs alone. Only the tool bodies overlap: policies see the calls, and the log
//! receives the results, in the order that the model gave.

use std::{cell::Cell, mem, rc::Rc};

use cordis_sdk::{
    Error, Result, callback,
    harness::{Invocation, Outcome, Tool, ToolCall, ToolResult, record, sessions, tools},
};
use futures::{
    FutureExt, StreamExt, TryStreamExt,
    channel::oneshot::{self, Receiver, Sender},
    future::Shared,
    stream,
};

use crate::{CONFIG, go_on};

/// One call's position in a queue. The next call may proceed once this ticket is dropped.
struct QueueTicket {
    ahead: Shared<Receiver<()>>,
    _held: Sender<()>,
}

fn line() -> impl Iterator<Item = QueueTicket> {
    let (_, mut last) = oneshot::channel();
    std::iter::repeat_with(move || {
        let (_held, behind) = oneshot::channel();
        QueueTicket { ahead: mem::replace(&mut last, behind).shared(), _held }
    })
}

pub async fn run(session: &str, calls: &[Invocation], tools: &[Tool]) -> Result<()> {
    let is_safe = |call: &Invocation| tools.iter().any(|tool| tool.safe && tool.name == call.name);
    for group in calls.chunk_by(|a, b| is_safe(a) && is_safe(b)) {
        let places = group.iter().zip(line().zip(line()));
        let runs = places.map(|(call, (start, finish))| one(session, call, start, finish));
        stream::iter(runs).buffered(CONFIG.get().max_parallel).try_collect::<()>().await?;
    }
    Ok(())
}

async fn one(
    session: &str,
    call: &Invocation,
    start: QueueTicket,
    finish: QueueTicket,
) -> Result<()> {
    let _ = start.ahead.clone().await;
    go_on()?;
    record(session, "tool/call", call).await?;

    let (start, unsynced) = (Rc::new(Cell::new(Some(start))), Rc::new(Cell::new(None::<Error>)));
    let pace = {
        let (session, start, unsynced) = (session.to_owned(), start.clone(), unsynced.clone());
        let ahead = finish.ahead.clone();
        callback(async move |stage: String, _| {
            // Dropping `start` lets the next call begin its policy checks, now that this call has
            // finished its own.
            if stage == "run" {
                // Sync the log first, so that a tool has no side effect until its call and its
                // approval are on disk.
                let synced = sessions::sync(session.clone()).await;
                synced.inspect_err(|error| unsynced.set(Some(error.clone())))?;
                start.take();
            } else {
                start.take();
                let _ = ahead.clone().await;
            }
            Ok(())
        })
    };
    let Invocation { id, name, arguments } = call.clone();
    let result =
        tools::execute(ToolCall { id: id.clone(), name: name.clone(), arguments }, Some(pace));
    let result = result.await;
    start.take();
    let ToolResult { content, is_error } = result?;

    let _ = finish.ahead.clone().await;
    record(session, "tool/result", &Outcome { id, name, content, is_error }).await?;
    unsynced.take().map_or(Ok(()), Err)
}
