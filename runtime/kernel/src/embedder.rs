//! Calls into the tree by the program that embeds it.

use std::sync::Arc;

use super::{Authority, Bounds, Call, Entered, Error, Exports, Kernel, Result, Scope, Spec};

impl Kernel {
    /// Begins work that belongs to no plugin, and may use any service and dispatch any event.
    pub fn embedder_call(&self) -> Entered {
        let authority = Authority {
            dispatches: vec!["*".into()],
            uses: vec!["*".into()],
            ..Authority::default()
        };
        let spec = Spec {
            authority,
            ..Spec::new("host", Bounds::NONE, Arc::new(Arc::new(()) as Exports))
        };
        Scope::new(self.clone(), Arc::new(spec), Vec::new(), Vec::new()).begin_cleanup()
    }
}

impl Call {
    /// Begins a call into the outermost provider of `service`, outside any `isolate`. If a reload
    /// is replacing that provider, this waits for the new one to start, so that no call is lost.
    pub async fn enter_provider(&self, service: &str) -> Result<Entered> {
        self.enter_provider_unless(service, Scope::is_leaving).await
    }

    /// Like [`Call::enter_provider`], but also enters a provider that a reload is waiting to replace.
    /// It is for calls that return promptly: the reload gives them only a second to finish.
    pub async fn enter_current_provider(&self, service: &str) -> Result<Entered> {
        self.enter_provider_unless(service, Scope::is_unloading).await
    }

    async fn enter_provider_unless(
        &self,
        service: &str,
        must_wait: fn(&Scope) -> bool,
    ) -> Result<Entered> {
        let entered = self.scope().kernel().until(|tree| {
            let Some(id) = tree.front(service) else {
                return Some(Err(Error::Unavailable(format!("no entry provides `{service}`"))));
            };
            match tree.active(id) {
                Some(scope) if must_wait(scope) || scope.is_dead() => None,
                Some(scope) => Some(self.enter(scope)),
                None => (!tree.may_gain_provider()).then(|| {
                    let reason =
                        tree.status(id).and_then(|status| status.reason).unwrap_or_default();
                    Err(Error::Unavailable(format!("`{id}` is not running: {reason}")))
                }),
            }
        });
        entered.await
    }
}
