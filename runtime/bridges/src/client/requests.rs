//! Brings each approval and each question back to the request that led to it.
//!
//! Each request runs in a realm of its own. Approvals and questions that come from any other realm
//! are left for another front end to answer.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use cordis_kernel::{Call, Entered, Result, Scope, Wait};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use crate::harness::{self, ApprovalRequest, Consent, Question, priority};

/// What the agent wants from the user.
#[derive(Clone)]
pub enum Ask {
    /// A call that runs only if the user says yes.
    Approval(ApprovalRequest),
    /// A question from the model.
    Question(Question),
}

impl Ask {
    /// The conversation whose user is asked, unless a tool was called without one.
    pub fn conversation(&self) -> Option<&str> {
        let (Self::Approval(ApprovalRequest { session, .. })
        | Self::Question(Question { session, .. })) = self;
        session.as_deref()
    }
}

/// The user's answer to an [`Ask`]. One of the wrong kind counts as no answer.
pub enum Answer {
    /// To an approval.
    Consent(Consent),
    /// To a question.
    Text(String),
}

/// An ask that awaits its answer. Dropping it refuses the approval, or leaves the question
/// unanswered.
pub struct Asked {
    /// What is asked.
    pub ask: Ask,
    answer: oneshot::Sender<Answer>,
}

impl Asked {
    /// Gives the answer.
    pub fn answer(self, answer: Answer) {
        // If the call has been cancelled, nobody needs the answer.
        let _ = self.answer.send(answer);
    }

    /// Returns once the answer is no longer wanted, because the call has been cancelled.
    pub async fn withdrawn(&mut self) {
        self.answer.closed().await;
    }
}

/// A turn or a tool call that a client has asked for. It runs while [`Request::next`] is awaited,
/// and dropping it cancels it.
pub struct Request<T> {
    work: BoxFuture<'static, Result<T>>,
    asks: mpsc::UnboundedReceiver<Asked>,
}

/// What [`Request::next`] returns.
pub enum Progress<T> {
    /// The request needs something from the user. `--yes` has not covered it.
    Asked(Asked),
    /// The request has ended.
    Ended(Result<T>),
}

impl<T> Request<T> {
    /// Runs the request until it asks something or ends. Do not call it again after the end.
    pub async fn next(&mut self) -> Progress<T> {
        tokio::select! {
            outcome = &mut self.work => Progress::Ended(outcome),
            Some(asked) = self.asks.recv() => Progress::Asked(asked),
        }
    }
}

/// The requests of one client that are in progress.
pub(super) struct Requests {
    scope: Scope,
    /// By the name of each request's realm.
    open: Mutex<HashMap<Arc<str>, Open>>,
    opened: AtomicU64,
}

struct Open {
    conversation: Option<String>,
    yes: bool,
    call: Call,
    asked: mpsc::UnboundedSender<Asked>,
}

/// Keeps a request in [`Requests`] until it is dropped.
struct Registration(Arc<Requests>, Arc<str>);

impl Drop for Registration {
    fn drop(&mut self) {
        self.0.open.lock().remove(&self.1);
    }
}

impl Requests {
    pub fn new(scope: &Scope) -> Result<Arc<Self>> {
        let requests =
            Arc::new(Self { scope: scope.clone(), open: Mutex::default(), opened: 0.into() });
        let (approvals, questions) = (requests.clone(), requests.clone());
        harness::listen(scope, priority::CLIENT, move |call, request| {
            approvals.clone().approve(call, request)
        })?;
        harness::listen(scope, priority::CLIENT, move |call, question| {
            questions.clone().inquire(call, question)
        })?;
        Ok(requests)
    }

    /// Begins a request, which does `work` in the call that it is given. With `yes`, the request's
    /// calls are approved without asking.
    pub fn begin<T, W>(
        self: &Arc<Self>,
        conversation: Option<&str>,
        yes: bool,
        work: impl FnOnce(Call) -> W,
    ) -> Result<Request<T>>
    where
        W: Future<Output = Result<T>> + Send + 'static,
    {
        let realm: Arc<str> =
            format!("{}/{}", self.scope.id(), self.opened.fetch_add(1, Relaxed)).into();
        let (call, (asked, asks)) =
            (self.scope.ask_in(Some(&realm), None, Wait::Working)?, mpsc::unbounded_channel());
        let open =
            Open { conversation: conversation.map(String::from), yes, call: call.clone(), asked };
        self.open.lock().insert(realm.clone(), open);
        let (work, registration) = (work(call.clone()), Registration(self.clone(), realm));
        let work = Box::pin(async move {
            let _held = (call, registration);
            work.await
        });
        Ok(Request { work, asks })
    }

    /// Cancels the requests that were begun for `conversation`.
    pub fn cancel(&self, conversation: &str) {
        let open = self.open.lock();
        let own = open.values().filter(|open| open.conversation.as_deref() == Some(conversation));
        own.for_each(|open| open.call.cancel());
    }

    /// The `yes` and the channel of the request that led to `call`, if that is one of ours.
    fn origin(&self, call: &Call) -> Option<(bool, mpsc::UnboundedSender<Asked>)> {
        let open = self.open.lock();
        call.realms()
            .iter()
            .find_map(|realm| open.get(realm))
            .map(|open| (open.yes, open.asked.clone()))
    }

    async fn approve(
        self: Arc<Self>,
        call: Entered,
        request: ApprovalRequest,
    ) -> Result<Option<Consent>> {
        let Some((yes, asked)) = self.origin(&call) else { return Ok(None) };
        if let Some(consent) = request.answer_for(yes) {
            return Ok(Some(consent));
        }
        Ok(Some(match ask(&call, &asked, Ask::Approval(request)).await? {
            Some(Answer::Consent(consent)) => consent,
            _ => Consent::No,
        }))
    }

    async fn inquire(self: Arc<Self>, call: Entered, question: Question) -> Result<Option<String>> {
        let Some((_, asked)) = self.origin(&call) else { return Ok(None) };
        Ok(match ask(&call, &asked, Ask::Question(question)).await? {
            Some(Answer::Text(text)) => Some(text),
            _ => None,
        })
    }
}

async fn ask(
    call: &Call,
    asked: &mpsc::UnboundedSender<Asked>,
    ask: Ask,
) -> Result<Option<Answer>> {
    let (answer, answered) = oneshot::channel();
    // If the request has just ended, the ask is dropped here and so goes unanswered.
    drop(asked.send(Asked { ask, answer }));
    Ok(call.cancellable(answered).await?.ok())
}
