//! Commands that run in the background: the `jobs` service, and the tools that read and stop them.
//! A job belongs to the user's conversation, so one that a subagent starts outlives the subagent.

mod job;

use std::{cell::RefCell, collections::BTreeMap, pin::pin, rc::Rc};

use cordis_sdk::{
    NoConfig, Offer, Result, clock, events, fail,
    harness::{self, PreStep, SessionClosed, ShellRequest, UserMessage},
    provide, spawn, tool,
};
use futures::{
    StreamExt,
    channel::mpsc::{self, UnboundedSender},
    future::{LocalBoxFuture, select},
};
use schemars::JsonSchema;
use serde::Deserialize;

use self::job::Job;

cordis_sdk::plugin!(apply, {
    "description": "Runs commands in the background",
    "skippable": true,
    "grants": {
        "provide": ["cordis:harness/jobs"],
        "use": ["cordis:harness/shell"],
        "guard": ["agent/pre-step"],
        "listen": ["session/closed"],
    },
    "limits": { "memory": "1GiB", "message": "128MiB", "time": "1h", "calls": 4096 },
});
provide!(jobs, Jobs);

/// The most jobs that may run at once in one conversation.
const MAX_RUNNING: usize = 16;
const MAX_KEPT: usize = 64;
const MAX_WAIT_MS: u64 = 600_000;

const OUTPUT: &str = "Read what a background job has printed since you last read it, and its state.\n\
    At least the last 1 MB of unread output is kept. You are told at your next step when a job ends, \
    so wait with wait_ms instead of polling. Jobs outlive the turn, but not the program.";
const KILL: &str = "Stop a background job and every process that it started.\n\
    Returns its unread output.";

/// One conversation's jobs, keyed by job id.
type Started = BTreeMap<u32, Rc<Job>>;

thread_local! {
 /// The jobs of each top-level conversation. The key is None for calls outside a conversation.
    static JOBS: RefCell<BTreeMap<Option<String>, Started>> = RefCell::default();
    /// Futures sent here run outside any call, so the end of a turn does not cancel them.
    static DETACH: RefCell<Option<UnboundedSender<LocalBoxFuture<'static, ()>>>> = RefCell::default();
}

#[derive(Deserialize, JsonSchema)]
struct Output {
    /// The id that bash returned. Leave it out to list the jobs.
    job_id: Option<u32>,
    /// Wait up to this many milliseconds for the job to end. Default 0, at most 600000.
    wait_ms: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
struct Kill {
    /// The id that bash returned.
    job_id: u32,
}

async fn apply(_: NoConfig) -> Result<()> {
    let (detach, work) = mpsc::unbounded();
    DETACH.set(Some(detach));
    spawn(work.for_each_concurrent(None, |work| work));
    events::on(async |SessionClosed { session }| {
        let jobs = JOBS.with_borrow_mut(|all| all.remove(&Some(session)));
        jobs.iter().flat_map(BTreeMap::values).for_each(|job| job.kill());
        Ok(())
    })?;
    events::intercept(async |mut step: PreStep, next| {
        let ended =
            own(|jobs| jobs.values().filter_map(|job| job.news(&step.session)).collect::<Vec<_>>());
        step.messages.extend(ended.into_iter().map(|news| UserMessage::by("jobs", news)));
        next.run(&step).await
    })?;
    Offer::SAFE.tool("job_output", OUTPUT, output).await?;
    let kill = async |Kill { job_id }| find(job_id).inspect(|job| job.kill()).map(|job| job.read());
    tool("job_kill", KILL, kill).await.map(drop)
}

/// Works on the jobs of the caller's conversation.
fn own<R>(work: impl FnOnce(&mut BTreeMap<u32, Rc<Job>>) -> R) -> R {
    JOBS.with_borrow_mut(|all| work(all.entry(harness::root()).or_default()))
}

fn find(id: u32) -> Result<Rc<Job>> {
    let Some(job) = own(|jobs| jobs.get(&id).cloned()) else {
        fail!("there is no job {id}. Jobs end when the program does");
    };
    Ok(job)
}

async fn output(Output { job_id, wait_ms }: Output) -> Result<String> {
    let Some(id) = job_id else {
        let lines: Vec<String> = own(|jobs| jobs.values().map(|job| job.describe()).collect());
        return Ok(if lines.is_empty() { "There are no jobs.".into() } else { lines.join("\n") });
    };
    let job = find(id)?;
    select(job.ended(), pin!(clock::sleep(wait_ms.unwrap_or(0).min(MAX_WAIT_MS)))).await;
    Ok(job.read())
}

struct Jobs;

impl provide::jobs::Guest for Jobs {
    async fn start(request: ShellRequest) -> Result<u32> {
        own(|jobs| {
            if jobs.values().filter(|job| job.is_running()).count() >= MAX_RUNNING {
                fail!("{MAX_RUNNING} jobs are running already. Stop one with job_kill");
            }
            let id = jobs.last_key_value().map_or(1, |(last, _)| last + 1);
            if jobs.len() >= MAX_KEPT {
                jobs.extract_if(.., |_, job| !job.is_running()).next();
            }
            let (job, work) = Job::new(id, request);
            DETACH.with_borrow(|detach| detach.as_ref().map(|detach| detach.unbounded_send(work)));
            jobs.insert(id, job);
            Ok(id)
        })
    }
}
