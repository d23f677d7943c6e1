//! Wraps `log-store` as a disk that fails once, after a certain type of event.

use std::cell::RefCell;

use cordis_sdk::{
    Result, fail,
    harness::{LogEvent, LogPage, LogSummary, log_store},
    provide,
};

cordis_sdk::plugin!(apply, { "description": "A failing disk" });
provide!(log_store, Flaky);

#[derive(Default, serde::Deserialize, schemars::JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    /// The type of the event whose write fails.
    append: String,
    /// The type of the event after which the sync fails.
    sync: String,
    /// Whether each read of a page after the first fails.
    later_pages: bool,
}

thread_local! {
    static CONFIG: RefCell<Config> = RefCell::default();
    static LAST: RefCell<String> = RefCell::default();
}

async fn apply(config: Config) -> Result<()> {
    CONFIG.set(config);
    Ok(())
}

fn fail_once(which: fn(&mut Config) -> &mut String) -> Result<()> {
    let last = LAST.with_borrow(String::clone);
    if CONFIG.with_borrow_mut(|config| {
        *which(config) == last && !std::mem::take(which(config)).is_empty()
    }) {
        fail!("the disk is full");
    }
    Ok(())
}

struct Flaky;

impl provide::log_store::Guest for Flaky {
    async fn append(session: String, events: Vec<String>) -> Result<()> {
        for event in &events {
            LAST.set(serde_json::from_str::<LogEvent>(event)?.kind);
            fail_once(|config| &mut config.append)?;
        }
        log_store::append(session, events).await
    }

    async fn sync(session: String) -> Result<()> {
        fail_once(|config| &mut config.sync)?;
        log_store::sync(session).await
    }

    async fn create(session: String, parent: Option<String>) -> Result<()> {
        log_store::create(session, parent).await
    }

    async fn open(session: String) -> Result<()> {
        log_store::open(session).await
    }

    async fn close(session: String) -> Result<()> {
        log_store::close(session).await
    }

    async fn read(session: String, start: Option<u64>, bytes: u32) -> Result<LogPage> {
        if start.is_some() && CONFIG.with_borrow(|config| config.later_pages) {
            fail!("the disk cannot be read");
        }
        log_store::read(session, start, bytes).await
    }

    async fn list(here: bool, limit: u32) -> Result<Vec<LogSummary>> {
        log_store::list(here, limit).await
    }
}
