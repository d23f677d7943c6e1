//! One call into the script, and all that it waits for.
//!
//! The host tells calls apart by the guest task that makes them, but JavaScript has a single job
//! queue for all calls. So each request or timer belongs to the task of the call that created it.
//! That task awaits it and then resumes the script, which preserves the call's realms and cancel
//! signal across an `await`. Requests and timers that are still pending when the call returns
//! continue in the background.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    future::pending,
    pin::pin,
    rc::Rc,
};

use cordis_sdk::{
    Callback, Error, Result, clock, context, fail, log, spawn, within_any, workspace,
};
use futures::{
    FutureExt, StreamExt,
    channel::mpsc::{self, UnboundedReceiver, UnboundedSender},
    future::LocalBoxFuture,
    select_biased,
    stream::FuturesUnordered,
};

use crate::engine::{self, Reply};

type Request = LocalBoxFuture<'static, (u32, Result<Reply>)>;

enum Message {
    Request(Request),
    SetTimer(u32, u64),
    ClearTimer(u32),
    Settle(Result<String>),
}

struct Task {
    id: u32,
    inbox: UnboundedReceiver<Message>,
    requests: FuturesUnordered<Request>,
    /// Each timer's deadline.
    timers: BTreeMap<u32, u64>,
}

struct Address {
    inbox: UnboundedSender<Message>,
    next: Option<Rc<Callback>>,
    /// The realm of the call's workspace.
    workspace: Option<String>,
    /// Whether the call has not ended and has no request or timer of its own. It is then waiting
    /// for something that it shares with other calls, such as a lock.
    is_parked: bool,
}

thread_local! {
    static TASKS: RefCell<BTreeMap<u32, Address>> = RefCell::default();
    /// The id of the task that the script is running in, or 0 for none. `LAST` is the id of the
    /// most recently created task.
    static CURRENT: Cell<u32> = const { Cell::new(0) };
    static LAST: Cell<u32> = const { Cell::new(0) };
}

/// Sends `message` to a task. No task exists while the manifest is being read, so the message is
/// then dropped.
fn send(task: u32, message: Message) {
    TASKS
        .with_borrow(|tasks| drop(tasks.get(&task).map(|task| task.inbox.unbounded_send(message))));
}

pub fn is_running() -> bool {
    CURRENT.get() != 0
}

pub fn begin(ticket: u32, request: impl Future<Output = Result<Reply>> + 'static) {
    send(CURRENT.get(), Message::Request(request.map(move |reply| (ticket, reply)).boxed_local()));
}

/// Like [`begin`], for a request that works on the workspace's files. Even after the call has
/// returned, the request is made in the call's workspace.
///
/// A parked call goes on in the task of whichever call wakes it, and nothing tells its requests from
/// that task's own. So the request is refused while a call of another workspace is parked.
pub fn begin_in_workspace(
    ticket: u32,
    request: impl Future<Output = Result<Reply>> + 'static,
) -> Result<()> {
    let (own, is_unclear) = TASKS.with_borrow(|tasks| {
        let own = tasks.get(&CURRENT.get()).and_then(|task| task.workspace.clone());
        let is_unclear = tasks.values().any(|other| other.is_parked && other.workspace != own);
        (own, is_unclear)
    });
    if is_unclear {
        fail!(
            "it is unclear which workspace this is for, because calls from two workspaces are waiting \
             for each other in this script. Do not share a lock or a queue between workspaces"
        );
    }
    begin(ticket, within_any(own, request).map(Result::flatten));
    Ok(())
}

fn set_parked(task: u32, is_parked: bool) {
    TASKS.with_borrow_mut(|tasks| tasks.get_mut(&task).map(|task| task.is_parked = is_parked));
}

pub fn set_timer(id: u32, delay: u64) {
    send(CURRENT.get(), Message::SetTimer(id, clock::now() + delay));
}

pub fn clear_timer(id: u32) {
    let all: Vec<u32> = TASKS.with_borrow(|tasks| tasks.keys().copied().collect());
    all.into_iter().for_each(|task| send(task, Message::ClearTimer(id)));
}

pub fn settle(task: u32, result: Result<String>) {
    set_parked(task, false);
    send(task, Message::Settle(result));
}

pub fn next_of(task: u32) -> Option<Rc<Callback>> {
    TASKS.with_borrow(|tasks| tasks.get(&task)?.next.clone())
}

/// Enters the script through `start`, and drives it until it resolves or rejects the call.
pub async fn run(next: Option<Callback>, start: impl FnOnce(u32) -> Result<()>) -> Result<String> {
    LAST.set(LAST.get().wrapping_add(1).max(1));
    let ((sender, inbox), id) = (mpsc::unbounded(), LAST.get());
    TASKS.with_borrow_mut(|tasks| {
        tasks.insert(
            id,
            Address {
                inbox: sender,
                next: next.map(Rc::new),
                workspace: workspace::realm(),
                is_parked: false,
            },
        )
    });
    let mut task = Task { id, inbox, requests: FuturesUnordered::new(), timers: BTreeMap::new() };
    task.resume(|| start(id))?;
    let result = select_biased! {
        result = task.until_settled().fuse() => result?,
        _ = context::cancelled(0).fuse() => Err(Error::Cancelled),
    };
    if result == Err(Error::Cancelled) {
        return task.abandon().and(result);
    }
    if !task.is_idle() {
        spawn(async move {
            while !task.is_idle() {
                let _ = task.step().await.inspect_err(|error| log!(Error, "{}", error.message()));
            }
        });
    }
    result
}

impl Task {
    fn resume(&self, script: impl FnOnce() -> Result<()>) -> Result<()> {
        CURRENT.set(self.id);
        (script(), CURRENT.set(0)).0
    }

    fn is_idle(&mut self) -> bool {
        while let Some(Some(message)) = self.inbox.next().now_or_never() {
            self.receive(message);
        }
        self.requests.is_empty() && self.timers.is_empty()
    }

    async fn until_settled(&mut self) -> Result<Result<String>> {
        loop {
            set_parked(self.id, self.requests.is_empty() && self.timers.is_empty());
            if let Some(result) = self.step().await? {
                set_parked(self.id, false);
                return Ok(result);
            }
        }
    }

    /// Handles the next message, finished request or timer. Returns the call's result once the
    /// script has delivered it.
    async fn step(&mut self) -> Result<Option<Result<String>>> {
        let first = self.timers.iter().map(|(&id, &deadline)| (deadline, id)).min();
        let mut timer = pin!(
            async {
                let Some((deadline, id)) = first else { return pending().await };
                (id, clock::sleep(deadline.saturating_sub(clock::now())).await)
            }
            .fuse()
        );
        select_biased! {
            message = self.inbox.select_next_some() => return Ok(self.receive(message)),
            (ticket, reply) = self.requests.select_next_some() => self.resume(|| engine::complete(ticket, reply))?,
            (id, slept) = timer => match slept {
                // The call that set this timer has already returned. The cancellation was for that
                // call's turn, so the timer is kept.
                Err(Error::Cancelled) if !context::is_cancelled() => {}
                Err(Error::Cancelled) => return Ok(Some(Err(Error::Cancelled))),
                slept => {
                    self.timers.remove(&id);
                    self.resume(|| engine::fire(id, slept.is_ok())).and(slept)?;
                }
            },
        }
        Ok(None)
    }

    fn receive(&mut self, message: Message) -> Option<Result<String>> {
        match message {
            Message::Request(request) => self.requests.push(request),
            Message::SetTimer(id, deadline) => drop(self.timers.insert(id, deadline)),
            Message::ClearTimer(id) => drop(self.timers.remove(&id)),
            Message::Settle(result) => return Some(result),
        }
        None
    }

    /// Drops the pending requests and timers of a cancelled call, so that none of its work
    /// continues.
    fn abandon(mut self) -> Result<()> {
        self.is_idle();
        self.timers.keys().try_for_each(|&id| engine::fire(id, false))
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        drop(TASKS.with_borrow_mut(|tasks| tasks.remove(&self.id)));
    }
}
