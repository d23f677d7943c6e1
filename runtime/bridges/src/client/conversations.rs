//! Starting, listing, forking, opening and closing conversations.

use std::collections::{HashSet, VecDeque};

use cordis_kernel::Result;
use parking_lot::Mutex;

use super::Client;
use crate::harness::{AgentOptions, Forked, LogSummary, agent_workspaces, agents, sessions};

/// How many conversations are kept live. Each holds its history, a file and that file's lock.
const MAX_LIVE: usize = 1000;

/// The conversations that this client made live, the least recently used first.
#[derive(Default)]
pub(super) struct Recent(Mutex<VecDeque<String>>);

/// How to start a conversation.
#[derive(Default)]
pub struct NewConversation {
    /// Gives it the entries that have `realm: preset/NAME`.
    pub preset: Option<String>,
    /// The folder that it works in. The default is the program's.
    pub workspace: Option<String>,
}

/// A stored conversation.
pub struct Listed {
    /// What its log says.
    pub log: LogSummary,
    /// Whether a turn of it is running in this process.
    pub is_running: bool,
}

impl Client {
    /// Starts a conversation, and returns its id.
    pub async fn start(
        &self,
        NewConversation { preset, workspace }: NewConversation,
    ) -> Result<String> {
        let (call, options) =
            (self.scope.begin()?, AgentOptions { preset, parent: None, fork: None });
        let id = match workspace {
            Some(folder) => {
                agent_workspaces::create(&call, options, folder).extending(agents::NAME).await?
            }
            None => agents::create(&call, options).await?,
        };
        drop(call);
        self.adopt(&id).await.map(|()| id)
    }

    /// Starts a conversation with a copy of another, or of its first `turns`.
    pub async fn fork(&self, from: &str, turns: Option<u32>) -> Result<Forked> {
        let forked = sessions::fork(&*self.scope.begin()?, from.into(), turns, None).await?;
        self.adopt(&forked.session).await.map(|()| forked)
    }

    async fn adopt(&self, new: &str) -> Result<()> {
        self.open(new).await.inspect(|()| self.list_changed.send_replace(()))
    }

    /// Makes a conversation live. If more than 1,000 are then live, it closes the least recently
    /// used one that is idle.
    pub async fn open(&self, conversation: &str) -> Result<()> {
        agents::open(&*self.scope.begin()?, conversation.into()).await?;
        let is_crowded = {
            let mut recent = self.recent.0.lock();
            recent.retain(|other| other != conversation);
            recent.push_back(conversation.into());
            recent.len() > MAX_LIVE
        };
        if is_crowded {
            let running = self.running().await?;
            let is_idle = |other: &&String| *other != conversation && !running.contains(*other);
            let idle = self.recent.0.lock().iter().find(is_idle).cloned();
            if let Some(idle) = idle {
                self.close(&idle).await?;
            }
        }
        Ok(())
    }

    /// Waits for a conversation's turns, and frees its memory and its lock.
    pub async fn close(&self, conversation: &str) -> Result<()> {
        self.recent.0.lock().retain(|other| other != conversation);
        agents::close(&*self.scope.begin()?, conversation.into()).await
    }

    /// The stored conversations, newest first. Without `all`, only those that a user started here.
    pub async fn list(&self, all: bool, limit: u32) -> Result<Vec<Listed>> {
        let logs = sessions::list(&*self.scope.begin()?, !all, limit).now().await?;
        let running = self.running().await?;
        Ok(logs
            .into_iter()
            .map(|log| Listed { is_running: running.contains(&log.session), log })
            .collect())
    }

    async fn running(&self) -> Result<HashSet<String>> {
        let live = agents::list(&*self.scope.begin()?).now().await?;
        Ok(live.into_iter().filter(|agent| agent.running).map(|agent| agent.session).collect())
    }
}
