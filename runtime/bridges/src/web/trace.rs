//! A turn as a timeline, and the requests that it made.
//!
//! Steps, requests and tool calls are read from the log. Listener runs are kept only in memory.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, SystemTime},
};

use axum::{Json, extract::Path, http::StatusCode};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::{Reply, State};
use crate::{
    harness::{
        Chunk, LogEvent, Logged, Summary, ToolEnded, TurnStarted, Usage, realm::is_conversation,
    },
    local_server::Problem,
};
use cordis_kernel::{Id, Record, Result, Scope};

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
    /// The id of the tool call, for a tool or an approval.
    #[serde(skip)]
    call: Option<String>,
}

/// The spans of one turn, as its events are read.
#[derive(Default)]
struct Timeline(Vec<Span>);

impl Timeline {
    fn add(&mut self, event: &LogEvent) {
        let Ok(logged) = event.parse() else { return };
        let time = event.time;
        match logged {
            Logged::TurnStarted(started) => self.begin(event, Kind::Turn, started.turn, None),
            Logged::StepStarted(started) => self.begin(event, Kind::Step, started.step, None),
            Logged::RequestStarted(started) => {
                let name = if started.aside.is_some() { "summary" } else { "model" };
                self.begin(event, Kind::Request, name, None);
            }
            Logged::ToolCalled(call) => self.begin(event, Kind::Tool, call.name, Some(call.id)),
            Logged::ApprovalAsked(call) => {
                self.begin(event, Kind::Approval, call.name, Some(call.id))
            }
            Logged::TurnEnded(ended) => {
                self.end(time, Kind::Turn, ended.reason, None);
                self.0.iter_mut().for_each(|span| _ = span.end.get_or_insert(time as f64));
            }
            Logged::StepEnded(_) => self.end(time, Kind::Step, "", None),
            Logged::RequestFailed(failure) => self.end(time, Kind::Request, failure.message, None),
            Logged::Reply(crate::harness::Reply { usage, .. })
            | Logged::Summary(Summary { usage, .. }) => {
                self.end(time, Kind::Request, usage.map(describe).unwrap_or_default(), None);
            }
            Logged::ToolEnded(ToolEnded { outcome, ended_at, .. }) => {
                let word = if outcome.is_error { "error" } else { "ok" };
                self.end(ended_at.unwrap_or(time), Kind::Tool, word, Some(outcome.id));
            }
            Logged::ApprovalDecided(decided) => {
                self.end(time, Kind::Approval, decided.answer, Some(decided.id))
            }
            _ => {}
        }
    }

    fn begin(&mut self, event: &LogEvent, kind: Kind, name: impl ToString, call: Option<String>) {
        let (name, start, seq) = (name.to_string(), event.time as f64, Some(event.seq));
        self.0.push(Span { kind, name, start, end: None, outcome: String::new(), seq, call });
    }

    fn end(&mut self, time: u64, kind: Kind, outcome: impl ToString, call: Option<String>) {
        let is_meant =
            |span: &&mut Span| span.end.is_none() && span.kind == kind && span.call == call;
        if let Some(span) = self.0.iter_mut().rfind(is_meant) {
            (span.end, span.outcome) = (Some(time as f64), outcome.to_string());
        }
    }
}

fn describe(Usage { input, cached, output, .. }: Usage) -> String {
    format!("{input} tokens in, {cached} cached, {output} out")
}

/// Read a turn as a timeline of its steps, requests, tools and listeners
///
/// The spans are in the order in which they began. Listeners are there only for a turn that ran
/// lately in this process.
#[utoipa::path(get, path = "/api/conversations/{id}/turns/{turn}", params(("id" = String, Path), ("turn" = u32, Path)),
    responses((status = 200, body = Vec<Span>), (status = "4XX", body = Problem)))]
pub async fn timeline(web: State, Path((id, turn)): Path<(String, u32)>) -> Reply<Json<Vec<Span>>> {
    let (mut reader, mut timeline, mut turns, mut next) =
        (web.client.read_log(&id), Timeline::default(), 0, f64::MAX);
    while !reader.is_at_end && turns <= turn {
        for event in web.about(&id, reader.page().await).await? {
            turns += u32::from(event.is::<TurnStarted>());
            if turns > turn {
                next = next.min(event.time as f64);
            } else if turns == turn && !event.is::<Chunk>() {
                timeline.add(&event);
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
        let (outcome, call) = (run.effect.to_string(), None);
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
    let found = web.about(&id, web.client.replay(&id, seq).await).await?;
    found.map(Json).ok_or_else(|| {
        Problem::new(StatusCode::NOT_FOUND, format!("the event {seq} is not a request/start"))
    })
}
