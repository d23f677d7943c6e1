//! A turn as a timeline, and the requests that it made.
//!
//! Steps, requests and tool calls are read from the log. Listener runs are kept only in memory.

use std::{
    collections::VecDeque,
    future::ready,
    sync::Arc,
    time::{Duration, SystemTime},
};

use axum::{Json, extract::Path, http::StatusCode};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};
use utoipa::ToSchema;

use super::{
    Reply, SESSIONS, State, is_conversation,
    log::{Head, Reader},
};
use crate::local_server::Problem;
use cordis_host::wasm::Argument;
use cordis_kernel::{Callback, Id, Record, Result, Scope};

/// How many runs of listeners are kept, for all conversations together.
const KEPT: usize = 10_000;

#[derive(Default)]
pub struct Recorder(Mutex<VecDeque<Run>>);

struct Run {
    conversation: Arc<str>,
    listener: Id,
    event: Box<str>,
    effect: Box<str>,
    ended: SystemTime,
    took: Duration,
}

impl Recorder {
    pub fn new(scope: &Scope) -> Result<Arc<Self>> {
        let recorder = Arc::new(Self::default());
        let own = recorder.clone();
        scope.observe(move |record| own.keep(record)).map(|_| recorder)
    }

    fn keep(&self, Record { caller, event, listener, took, effect }: &Record) {
        let Some(conversation) =
            caller.realms().iter().rfind(|realm| is_conversation(realm)).cloned()
        else {
            return;
        };
        let (listener, event, effect) = (Id::clone(listener), (*event).into(), (*effect).into());
        let mut runs = self.0.lock();
        if runs.len() == KEPT {
            runs.pop_front();
        }
        runs.push_back(Run {
            conversation,
            listener,
            event,
            effect,
            ended: SystemTime::now(),
            took: *took,
        });
    }
}

#[derive(Clone, Copy, PartialEq, PartialOrd, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Turn,
    Step,
    Request,
    Tool,
    Approval,
    Listener,
}

#[derive(Serialize, ToSchema)]
pub struct Span {
    kind: Kind,
    /// A number, a tool, or a listener's entry and event.
    name: String,
    /// Milliseconds since the Unix epoch.
    start: f64,
    /// None while it is going on.
    end: Option<f64>,
    /// What came of it. For a listener, that is what it changed.
    outcome: String,
    /// Of the event that began it. A listener has none.
    seq: Option<u64>,
    #[serde(skip)]
    call: Value,
}

/// The spans of one turn, as its events are read.
#[derive(Default)]
struct Timeline(Vec<Span>);

impl Timeline {
    fn add(&mut self, Head { seq, kind, time }: Head, data: &Value) {
        let text =
            |key: &str| data[key].as_str().map_or_else(|| data[key].to_string(), str::to_owned);
        let (kind, is_start, words) = match &*kind {
            "turn/start" => (Kind::Turn, true, text("turn")),
            "step/start" => (Kind::Step, true, text("step")),
            "request/start" => (
                Kind::Request,
                true,
                if data["aside"].is_null() { "model" } else { "summary" }.into(),
            ),
            "tool/call" => (Kind::Tool, true, text("name")),
            "approval/request" => (Kind::Approval, true, text("name")),
            "turn/end" => (Kind::Turn, false, text("reason")),
            "step/end" => (Kind::Step, false, String::new()),
            "request/error" => (Kind::Request, false, text("message")),
            "assistant/message" | "compaction/summary" => {
                (Kind::Request, false, usage(&data["usage"]))
            }
            "tool/result" => {
                (Kind::Tool, false, if data["isError"] == true { "error" } else { "ok" }.into())
            }
            "approval/decision" => (Kind::Approval, false, text("answer")),
            _ => return,
        };
        let (time, call) = (time as f64, data["id"].clone());
        if is_start {
            let span = Span {
                kind,
                name: words,
                start: time,
                end: None,
                outcome: String::new(),
                seq: Some(seq),
                call,
            };
            return self.0.push(span);
        }
        let is_ended =
            |span: &&mut Span| span.end.is_none() && span.kind == kind && span.call == call;
        if let Some(span) = self.0.iter_mut().rfind(is_ended) {
            (span.end, span.outcome) = (Some(time), words);
        }
        if kind == Kind::Turn {
            self.0.iter_mut().for_each(|span| _ = span.end.get_or_insert(time));
        }
    }
}

fn usage(usage: &Value) -> String {
    let Value::Object(_) = usage else { return String::new() };
    format!("{} tokens in, {} cached, {} out", usage["input"], usage["cached"], usage["output"])
}

/// Read a turn as a timeline of its steps, requests, tools and listeners
///
/// The spans are in the order in which they began. Listeners are there only for a turn that ran
/// lately in this process.
#[utoipa::path(get, path = "/api/conversations/{id}/turns/{turn}", params(("id" = String, Path), ("turn" = u32, Path)),
    responses((status = 200, body = Vec<Span>), (status = "4XX", body = Problem)))]
pub async fn timeline(web: State, Path((id, turn)): Path<(String, u32)>) -> Reply<Json<Vec<Span>>> {
    let (mut reader, mut timeline, mut turns, mut next) =
        (Reader::new(&id), Timeline::default(), 0, f64::MAX);
    while !reader.is_at_end && turns <= turn {
        for (head, line) in web.about(&id, reader.page(&web).await).await? {
            turns += u32::from(head.kind == "turn/start");
            if turns > turn {
                next = next.min(head.time as f64);
            } else if turns == turn && head.kind != "assistant/chunk" {
                timeline.add(head, &line.parse::<Value>().unwrap_or_default()["data"]);
            }
        }
    }
    let Timeline(mut spans) = timeline;
    let Some(&Span { start, end, .. }) = spans.first().filter(|span| span.kind == Kind::Turn)
    else {
        return Err(Problem::new(
            StatusCode::NOT_FOUND,
            format!("the conversation has no turn {turn}"),
        ));
    };
    // The log's times are rounded down to whole milliseconds, so extend the end by one.
    let during = start..end.map_or(next, |end| next.min(end + 1.));
    let span = |run: &Run| {
        let end = run.ended.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_secs_f64() * 1e3;
        let (name, start) =
            (format!("{} {}", run.listener, run.event), end - run.took.as_secs_f64() * 1e3);
        let (outcome, call) = (run.effect.to_string(), Value::Null);
        during.contains(&start).then_some(Span {
            kind: Kind::Listener,
            name,
            start,
            end: Some(end),
            outcome,
            seq: None,
            call,
        })
    };
    spans.extend(
        web.recorder.0.lock().iter().filter(|run| *run.conversation == *id).filter_map(span),
    );
    spans.sort_by(|a, b| a.start.total_cmp(&b.start));
    Ok(Json(spans))
}

/// Read the request that the model was sent
///
/// It is `{header, messages}`, rebuilt from the log. `seq` is that of its `request/start`.
#[utoipa::path(get, path = "/api/conversations/{id}/requests/{seq}", params(("id" = String, Path), ("seq" = u64, Path)),
    responses((status = 200, body = Object), (status = "4XX", body = Problem)))]
pub async fn request(
    web: State,
    Path((id, seq)): Path<(String, u64)>,
) -> Reply<Json<Box<RawValue>>> {
    #[derive(Deserialize)]
    struct Replayed {
        request: Box<RawValue>,
    }
    let found = Arc::new(Mutex::new(None));
    let slot = found.clone();
    let each = Callback::typed(&web.scope, move |_, Replayed { request }| {
        *slot.lock() = Some(request);
        ready(Ok(()))
    });
    let arguments = [id.as_str().into(), Value::Null.into(), seq.into(), Argument::Callback(each)];
    web.about(&id, SESSIONS.call_now::<(), 4>(&*web.scope.begin()?, "replay", arguments).await)
        .await?;
    let found = found.lock().take();
    found.map(Json).ok_or_else(|| {
        Problem::new(StatusCode::NOT_FOUND, format!("the event {seq} is not a request/start"))
    })
}
