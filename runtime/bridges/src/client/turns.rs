//! Saying something, steering and cancelling.

use std::sync::Arc;

use cordis_kernel::{Error, Result};
use futures::{FutureExt, future::BoxFuture, poll};
use tokio::sync::oneshot;

use super::{Client, Request, Update};
use crate::harness::{TurnEnd, agent_images, agents, images};

/// What a user says.
pub struct Message {
    /// The text.
    pub text: String,
    /// The files of the images that go with it.
    pub images: Vec<Vec<u8>>,
}

impl Client {
    /// Asks for a turn, which runs after those that were asked for earlier.
    pub async fn say(
        &self,
        conversation: &str,
        Message { text, images: files }: Message,
    ) -> Result<Request<TurnEnd>> {
        self.open(conversation).await?;
        let (id, mut stored) = (conversation.to_owned(), Vec::new());
        for file in files {
            stored.push(images::add(&*self.scope.begin()?, file).await?);
        }
        self.requests.begin(Some(conversation), self.yes, async |call| {
            if stored.is_empty() {
                return agents::run(&call, id, text).await;
            }
            agent_images::run(&call, id, text, stored).extending(agents::NAME).await
        })
    }

    /// Like [`Client::say`], for a turn that goes on if the caller goes away. What the turn asks is
    /// on the list of [`Client::waiting`], and its followers are told if it cannot run. The
    /// returned future gives the turn's end, and need not be awaited.
    pub async fn say_in_background(
        self: &Arc<Self>,
        conversation: &str,
        message: Message,
    ) -> Result<BoxFuture<'static, Result<TurnEnd>>> {
        let (request, (tell, ended)) = (self.say(conversation, message).await?, oneshot::channel());
        let (client, conversation) = (self.clone(), conversation.to_owned());
        let mut turn = Box::pin(async move {
            let end = client.attend(request).await;
            if let Err(error) = &end
                && *error != Error::Cancelled
            {
                client.feeds.publish(&conversation, || Update::Failed(error.clone()));
            }
            client.list_changed.send_replace(());
            let _ = tell.send(end);
        });
        // Poll the turn once before returning, so that it joins the queue now and a caller's
        // messages keep their order.
        if poll!(&mut turn).is_pending() {
            self.scope.spawn(turn);
        }
        let stopping = |_| Err(Error::Unavailable("the server is stopping".into()));
        Ok(ended.map(move |end| end.unwrap_or_else(stopping)).boxed())
    }

    /// Adds `text` to the next step of the running turn. Returns false if no turn can take it.
    pub async fn steer(&self, conversation: &str, text: String) -> Result<bool> {
        agents::steer(&*self.scope.begin()?, conversation.into(), text).now().await
    }

    /// Cancels the running turn, and those that are waiting.
    pub async fn cancel(&self, conversation: &str) -> Result<()> {
        // Cancel through our own requests before asking `agents`. During a reload, opening the
        // conversation waits until this turn ends, so asking `agents` first would deadlock.
        self.requests.cancel(conversation);
        self.open(conversation).await?;
        agents::cancel(&*self.scope.begin()?, conversation.into()).await
    }
}
