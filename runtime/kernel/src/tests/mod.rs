//! The kernel's rules, with closures as plugins.

mod events;
mod laws;
mod lifecycle;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::*;

const DRAIN: Duration = Duration::from_secs(30);

#[derive(Clone, Default)]
struct World {
    kernel: Kernel,
    notes: Arc<Mutex<Vec<String>>>,
}

struct Closure<F>(F);

impl<F: Fn(Scope) -> BoxFuture<'static, Result<()>> + Send + Sync> Plugin for Closure<F> {
    fn start(&self, call: Call) -> BoxFuture<'_, Result<Exports>> {
        (self.0)(call.scope().clone())
            .map(|started| started.map(|()| Arc::new(()) as Exports))
            .boxed()
    }
}

impl<F: Fn(Call, Json, Option<Callback>) -> BoxFuture<'static, Result<Json>> + Send + Sync> Handler
    for Closure<F>
{
    fn handle(
        &self,
        call: Entered,
        input: Json,
        next: Option<Callback>,
    ) -> BoxFuture<'_, Result<Json>> {
        async move { (self.0)(call.clone(), input, next).await }.boxed()
    }
}

fn callback<F: Future<Output = Result<Json>> + Send + 'static>(
    owner: &Scope,
    body: impl Fn(Call, Json, Option<Callback>) -> F + Send + Sync + 'static,
) -> Callback {
    Callback::new(owner.clone(), Closure(move |call, input, next| body(call, input, next).boxed()))
}

fn interfaces(names: &str) -> Vec<Interface> {
    names
        .split_whitespace()
        .map(|name| Interface { name: name.into(), ..Interface::default() })
        .collect()
}

impl World {
    fn note(&self, note: impl Into<String>) {
        self.notes.lock().push(note.into());
    }

    fn notes(&self) -> String {
        std::mem::take(&mut *self.notes.lock()).join(" ")
    }

    /// A plugin that notes `+id` when it starts and `-id` when it stops, and may do anything but guard.
    fn spec(&self, id: &str, imports: &str, exports: &str) -> Spec {
        let (world, all) = (self.clone(), vec!["*".to_owned()]);
        let start = move |scope: Scope| {
            let (world, id) = (world.clone(), scope.id().clone());
            world.note(format!("+{id}"));
            async move { scope.effect("note", move || world.note(format!("-{id}"))).map(drop) }
                .boxed()
        };
        Spec {
            imports: interfaces(imports),
            exports: interfaces(exports),
            authority: Authority {
                provides: all.clone(),
                listens: all.clone(),
                dispatches: all,
                ..Authority::default()
            },
            ..Spec::new(id, Bounds::NONE, Arc::new(Closure(start)))
        }
    }

    fn guard(&self, id: &str, imports: &str) -> Spec {
        let mut spec = self.spec(id, imports, "");
        spec.authority.guards.push("gate".into());
        spec
    }

    async fn apply(&self, specs: impl IntoIterator<Item = Spec>) {
        self.kernel.apply(specs.into_iter().map(Arc::new).collect(), DRAIN).await.unwrap();
        self.kernel.settled().await;
    }

    fn scope(&self, id: &str) -> Scope {
        self.kernel.0.tree.lock().active(id).unwrap().clone()
    }

    fn call(&self, id: &str) -> Entered {
        self.scope(id).begin().unwrap()
    }

    /// Adds a listener that notes its payload, and passes it on with its own id added.
    fn listen(&self, id: &str, event: &str, options: ListenOptions) {
        let (world, scope) = (self.clone(), self.scope(id));
        let listener = callback(&scope, move |call, input, next| {
            let (world, id) = (world.clone(), call.scope().id().clone());
            async move {
                tokio::task::yield_now().await;
                world.note(format!("{id}:{input}"));
                match next {
                    Some(next) => next.call(&call, format!("{input}{id}").into(), None).await,
                    None => Ok("null".into()),
                }
            }
        });
        scope.on(event, &listener, options).unwrap();
    }
}

fn conflict(specs: impl IntoIterator<Item = Spec>) -> String {
    check(specs.into_iter().map(Arc::new).collect()).unwrap_err().message
}
