//! Runs the tool calls of one reply. Consecutive calls to safe tools run concurrently, and any
//! other call runs alone. Only the tool bodies overlap: policies see the calls, and the log
//! receives the results, in the order that the model gave.

use std::{cell::Cell, mem, rc::Rc};

use cordis_sdk::{
    Error, Result, callback, clock,
    harness::{
        Content, Image, Invocation, Outcome, Stage, Tool, ToolCall, ToolEnded, ToolResult, append,
        sessions, tools,
    },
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

/// What is learnt about a call while it runs.
#[derive(Default)]
struct Progress {
    /// Dropping this lets the next call begin its policy checks.
    start: Cell<Option<QueueTicket>>,
    started_at: Cell<Option<u64>>,
    ended_at: Cell<Option<u64>>,
    denied_by: Cell<Option<String>>,
    images: Cell<Vec<Image>>,
    /// Why the log could not be synced before the body.
    unsynced: Cell<Option<Error>>,
}

pub async fn run(session: &str, calls: &[&Invocation], tools: &[Tool]) -> Result<()> {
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
    // The reply has the call's signature already.
    append(session, &Invocation { signed: None, ..call.clone() }).await?;

    let progress = Rc::new(Progress { start: Some(start).into(), ..Progress::default() });
    let pace = {
        let (session, progress, ahead) =
            (session.to_owned(), progress.clone(), finish.ahead.clone());
        callback(async move |stage, _| {
            match stage {
                Stage::Denied(entry) => progress.denied_by.set(Some(entry)),
                Stage::Attached(images) => progress.images.set(images),
                Stage::Run => {
                    // Sync the log first, so that a tool has no side effect until its call and its
                    // approval are on disk.
                    let synced = sessions::sync(session.clone()).await;
                    synced.inspect_err(|error| progress.unsynced.set(Some(error.clone())))?;
                    progress.started_at.set(Some(clock::now()));
                    progress.start.take();
                }
                Stage::Finish => {
                    progress.ended_at.set(progress.started_at.get().map(|_| clock::now()));
                    progress.start.take();
                    let _ = ahead.clone().await;
                }
            }
            Ok(())
        })
    };
    let Invocation { id, name, arguments, .. } = call.clone();
    let result =
        tools::execute(ToolCall { id: id.clone(), name: name.clone(), arguments }, Some(pace));
    let result = result.await;
    progress.start.take();
    let ToolResult { content, is_error } = result?;

    let _ = finish.ahead.clone().await;
    let content = Content::from(content).with_images(progress.images.take());
    let ended = ToolEnded {
        outcome: Outcome { id, name, content, is_error },
        started_at: progress.started_at.get(),
        ended_at: progress.ended_at.get(),
        denied_by: progress.denied_by.take(),
    };
    append(session, &ended).await?;
    progress.unsynced.take().map_or(Ok(()), Err)
}
