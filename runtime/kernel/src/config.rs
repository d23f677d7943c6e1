//! A running plugin's config, and how the plugin can accept a new config without a restart.

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::time::timeout;

use super::{
    Callback, Effect, Json, Kernel, Result, Scope, tree::differs_in_config_at_most, wiring::Plan,
};

pub(super) struct Config {
    current: Mutex<Json>,
    on_change: Mutex<Option<Callback>>,
}

impl Config {
    pub fn new(config: Json) -> Self {
        Self { current: Mutex::new(config), on_change: Mutex::new(None) }
    }
}

impl Scope {
    /// The config that the plugin is running with.
    pub fn config(&self) -> Json {
        self.0.config.current.lock().clone()
    }

    /// Registers `update` to be called with the new config whenever only the config changes. If
    /// `update` fails or times out, the plugin is restarted with the new config instead.
    pub fn on_config(&self, update: Callback) -> Result<Effect> {
        let scope = self.clone();
        let effect =
            self.effect("config updates", move || drop(scope.0.config.on_change.lock().take()))?;
        *self.0.config.on_change.lock() = Some(update);
        Ok(effect)
    }

    async fn offer(&self, config: Json) {
        let update = self.0.config.on_change.lock().clone();
        let (Some(update), Ok(call)) = (update, self.begin()) else { return };
        match timeout(self.spec().bounds.lifecycle, update.call(&call, config.clone(), None)).await
        {
            Ok(Ok(_)) => *self.0.config.current.lock() = config,
            declined => {
                tracing::debug!(plugin = %self.id(), "did not take its config in place: {declined:?}")
            }
        }
    }
}

impl Kernel {
    /// Offers the new config to each running plugin whose entry in `plan` differs only in its
    /// config.
    pub(super) async fn offer_configs(&self, plan: &Plan) {
        let offers: Vec<(Scope, Json)> = {
            let tree = self.0.tree.lock();
            let running =
                plan.iter().filter_map(|wired| Some((tree.active(&wired.spec.id)?, wired)));
            let changed = running.filter(|(scope, wired)| {
                differs_in_config_at_most(scope, wired) && scope.config() != wired.spec.config
            });
            changed.map(|(scope, wired)| (scope.clone(), wired.spec.config.clone())).collect()
        };
        join_all(offers.iter().map(|(scope, config)| scope.offer(config.clone()))).await;
    }
}
