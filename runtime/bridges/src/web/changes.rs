//! The event stream that tells a client what has changed. Each event holds either the current state
//! or a hint to fetch it. A slow client can therefore skip events safely, and needs no queue.

use std::{convert::Infallible, future::ready, sync::Arc};

use axum::response::{
    IntoResponse, Response, Sse,
    sse::{Event, KeepAlive},
};
use futures::{
    Stream, StreamExt,
    stream::{self, BoxStream},
};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{State, Web};
use cordis_kernel::{Result, Scope};

/// Returns a receiver that signals each change to the plugins. Its value is the outcome of the
/// last save.
pub fn watch_plugins(scope: &Scope) -> Result<watch::Receiver<Value>> {
    let (states, changes) = watch::channel(Value::Null);
    let saves = states.clone();
    scope.hear("internal/status", 0, move |_, _: IgnoredAny| {
        states.send_modify(|_| {});
        ready(Ok(()))
    })?;
    scope.hear("internal/save", 0, move |_, save| {
        saves.send_replace(save);
        ready(Ok(()))
    })?;
    Ok(changes)
}

/// Streams one event at once, and another after each of the `changes`. An event with the same
/// data as the previous one is skipped unless `repeats` is set.
fn each<T: Send + Sync + 'static>(
    name: &'static str,
    mut changes: watch::Receiver<T>,
    repeats: bool,
    data: impl Fn() -> Value + Send + 'static,
) -> BoxStream<'static, Event> {
    changes.mark_changed();
    let ticks = stream::unfold(changes, async |mut changes| {
        changes.changed().await.ok().map(|()| ((), changes))
    });
    let mut last = None;
    let event = move |()| {
        let data = data().to_string();
        let is_new = last.replace(data.clone()).as_ref() != Some(&data);
        ready((is_new || repeats).then(|| Event::default().event(name).data(data)))
    };
    ticks.filter_map(event).boxed()
}

impl Web {
    /// Streams `asks` events, which list the pending asks of one conversation or of all.
    pub(super) fn asks(
        self: &Arc<Self>,
        conversation: Option<String>,
    ) -> BoxStream<'static, Event> {
        let web = self.clone();
        each("asks", self.client.waiting(), false, move || {
            json!(web.waiting(conversation.as_deref()))
        })
    }

    pub(super) fn all_changes(self: &Arc<Self>) -> BoxStream<'static, Event> {
        let save = self.plugin_changes.clone();
        let plugins =
            each("plugins", save.clone(), true, move || json!({ "save": *save.borrow() }));
        let conversations = each("conversations", self.client.list_changes(), true, || json!({}));
        stream::select_all([self.asks(None), plugins, conversations]).boxed()
    }

    /// Sends `events` as server-sent events. The response ends when this plugin unloads.
    pub(super) fn stream(&self, events: impl Stream<Item = Event> + Send + 'static) -> Response {
        let scope = self.scope.clone();
        let events = events.take_until(async move { scope.died().await }).map(Ok::<_, Infallible>);
        Sse::new(events).keep_alive(KeepAlive::default()).into_response()
    }
}

/// Follow the whole system
///
/// Each of three events comes at once, and again after a change. `asks` has all that is waiting, as
/// `/api/asks` does. `conversations` says that the list has changed. `plugins` says that the graph
/// has, and holds `{save: {applied, message}}` once there has been a save.
#[utoipa::path(get, path = "/api/changes", responses((status = 200, content_type = "text/event-stream", body = String)))]
pub async fn watch(web: State) -> Response {
    web.stream(web.all_changes())
}
