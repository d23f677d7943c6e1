//! The list of approvals and questions that are waiting for an answer. Any connection of a front
//! end can answer one, so it is not lost when the connection that caused it goes away.

use cordis_kernel::Result;
use futures::{StreamExt, stream::FuturesUnordered};
use tokio::sync::{mpsc, watch};

use super::{Answer, Ask, Asked, Client, Progress, Request};
use crate::local_server;

/// An ask on the list.
#[derive(Clone)]
pub struct Waiting {
    /// It is random, so that an answer cannot reach anything that is asked later.
    pub id: String,
    /// What is asked.
    pub ask: Ask,
    answer: mpsc::Sender<Answer>,
}

/// Oldest first.
#[derive(Default)]
pub(super) struct WaitingList(watch::Sender<Vec<Waiting>>);

/// Keeps the ask with this id on the list until it is dropped.
struct Listing<'a>(&'a WaitingList, String);

impl Drop for Listing<'_> {
    fn drop(&mut self) {
        self.0.take(&self.1);
    }
}

impl WaitingList {
    /// Lists `asked` until it is answered or withdrawn.
    async fn post(&self, mut asked: Asked) {
        let (Ok(id), (answer, mut answers)) = (local_server::secret(), mpsc::channel(1)) else {
            return;
        };
        let _listing = Listing(self, id.clone());
        self.0.send_modify(|list| list.push(Waiting { id, ask: asked.ask.clone(), answer }));
        tokio::select! {
            Some(answer) = answers.recv() => asked.answer(answer),
            () = asked.withdrawn() => {}
        }
    }

    fn take(&self, id: &str) -> Option<Waiting> {
        let mut taken = None;
        self.0.send_if_modified(|list| {
            taken = list.extract_if(.., |waiting| waiting.id == id).next();
            taken.is_some()
        });
        taken
    }
}

impl Client {
    /// Runs `request` to its end. Meanwhile, what it asks is on the list of [`Client::waiting`].
    pub async fn attend<T>(&self, mut request: Request<T>) -> Result<T> {
        let mut posted = FuturesUnordered::new();
        loop {
            tokio::select! {
                Some(()) = posted.next() => {}
                progress = request.next() => match progress {
                    Progress::Asked(asked) => posted.push(self.waiting.post(asked)),
                    Progress::Ended(outcome) => return outcome,
                },
            }
        }
    }

    /// The asks that are waiting, oldest first. The receiver signals each change of the list.
    pub fn waiting(&self) -> watch::Receiver<Vec<Waiting>> {
        self.waiting.0.subscribe()
    }

    /// Answers the ask with this id. Returns false if it is no longer waiting.
    pub fn answer(&self, id: &str, answer: Answer) -> bool {
        self.waiting.take(id).is_some_and(|waiting| waiting.answer.try_send(answer).is_ok())
    }
}
