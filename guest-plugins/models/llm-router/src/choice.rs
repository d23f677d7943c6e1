//! Decides which model a conversation uses.
//!
//! A model that the user has named is noted in the conversation's log, so a resumed or forked
//! conversation goes on with it. A conversation with no such note follows the config.

use std::{cell::RefCell, collections::BTreeMap};

use cordis_sdk::{
    Error, Result, context,
    harness::{self, MODEL_NOTE, Model, Request, note, sessions, set_note},
    lifecycle::{self, Binding},
};
use serde::{Deserialize, Serialize, de::IgnoredAny};

use crate::{
    Config, SESSIONS,
    providers::{Provider, refusal},
};

/// The key in `by_realm` for a choice that applies to every realm.
const EVERYWHERE: &str = "";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Choice {
    /// The entry's id.
    provider: String,
    /// The model's name. None means whichever model the entry is configured with at the time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    /// The servers that the entry could reach when it was chosen. They are recorded to detect that
    /// a later config points the same id at different servers.
    origins: Vec<String>,
}

/// What has been chosen since the program started.
#[derive(Default, Serialize, Deserialize)]
struct Choices {
    by_realm: BTreeMap<String, Choice>,
    /// The conversation that the program began with.
    first: Option<String>,
}

thread_local! {
    static CHOICES: RefCell<Choices> = RefCell::default();
    static CONFIG: RefCell<Config> = RefCell::default();
}

pub fn start(config: Config) -> Result<()> {
    CONFIG.set(config);
    CHOICES.set(
        lifecycle::kept().as_deref().map(serde_json::from_str).transpose()?.unwrap_or_default(),
    );
    Ok(())
}

impl Choice {
    fn of(provider: &Provider, name: Option<String>) -> Self {
        Self { provider: provider.entry.id.clone(), name, origins: provider.entry.origins.clone() }
    }

    /// Returns the index of the chosen provider in `all`, and the model to request from it.
    fn locate(&self, all: &[Provider]) -> Result<(usize, Model)> {
        let Self { provider: id, name, origins } = self;
        let own = all.iter().enumerate().filter(|(_, provider)| provider.entry.id == *id);
        let has_name =
            |provider: &Provider| provider.model().map(|model| &model.name) == name.as_ref();
        let Some((at, provider)) = own.min_by_key(|(_, provider)| !has_name(provider)) else {
            return Err(refusal(
                &format!("this conversation was given to `{id}`, which is not in the config"),
                all,
            ));
        };
        if provider.entry.origins != *origins {
            let show = |origins: &[String]| {
                if origins.is_empty() { "no server".into() } else { origins.join(" and ") }
            };
            let (then, now) = (show(origins), show(&provider.entry.origins));
            return Err(refusal(
                &format!("this conversation was given to {then}, and `{id}` now asks {now}"),
                all,
            ));
        }
        Ok((at, provider.running(all)?.model_named(name.clone())))
    }
}

/// Returns the index in `all` of the provider to use, and the model to request from it.
pub async fn select(all: &[Provider]) -> Result<(usize, Model)> {
    let Some(first) = all.first() else {
        return Err(Error::Unavailable("no model is running. Check the `llm` entry".into()));
    };
    let (realms, lineage) = (context::realms(), harness::lineage());
    let of_subagent = realms.iter().skip_while(|realm| Some(*realm) != lineage.get(1));
    // A subagent's preset may have a model of its own.
    let has_own = of_subagent.into_iter().any(|realm| first.entry.realms.contains(realm));
    let choice = if has_own { None } else { chosen(all, first, &realms).await? };
    let Some(choice) = choice else { return Ok((0, first.running(all)?.model.clone())) };
    let found = choice.locate(all)?;
    record(&choice).await.map(|()| found)
}

async fn chosen(all: &[Provider], first: &Provider, realms: &[String]) -> Result<Option<Choice>> {
    // A preset's own model takes precedence over a choice that was made for every realm.
    let is_usual = first.entry.realms.is_empty();
    let mut keys = realms.iter().rev().map(String::as_str).chain(is_usual.then_some(EVERYWHERE));
    let latest =
        CHOICES.with_borrow(|choices| keys.find_map(|key| choices.by_realm.get(key).cloned()));
    let configured = CONFIG.with_borrow(|config| config.chosen.clone()).filter(|_| is_usual);
    let configured =
        configured.map(|id| match all.iter().find(|provider| provider.entry.id == id) {
            Some(provider) => {
                Ok(Choice::of(provider, provider.model().map(|model| model.name.clone())))
            }
            None => Err(refusal(&format!("`chosen` names `{id}`, which is no model's entry"), all)),
        });
    let Some(session) = harness::root() else { return latest.map(Ok).or(configured).transpose() };
    if is_resumed_by_flag(&session)? && latest.is_none() && configured.is_some() {
        return configured.transpose();
    }
    if let Some(noted) = in_log(note(&session, MODEL_NOTE)).await? {
        return Ok(Some(noted));
    }
    // A choice made in another conversation does not apply if this one has already sent a request,
    // so its history is not sent to a different model unasked.
    if latest.is_some() && in_log(has_asked(&session)).await? {
        return Ok(configured.transpose()?.or(Some(Choice::of(first, None))));
    }
    latest.map(Ok).or(configured).transpose()
}

/// Whether the command line named this conversation together with the model.
fn is_resumed_by_flag(session: &str) -> Result<bool> {
    if !CONFIG.with_borrow(|config| config.override_first) {
        return Ok(false);
    }
    CHOICES.with_borrow_mut(|choices| {
        if choices.first.is_none() {
            choices.first = Some(session.into());
            lifecycle::keep(&serde_json::to_string(choices)?);
        }
        Ok(choices.first.as_deref() == Some(session))
    })
}

/// Chooses `provider` for the calling conversation, and for new conversations in the call's
/// innermost realm.
pub async fn choose(provider: &Provider, name: Option<String>) -> Result<()> {
    let choice = Choice::of(provider, name);
    record(&choice).await?;
    CHOICES.with_borrow_mut(|choices| {
        choices.by_realm.insert(context::realms().pop().unwrap_or(EVERYWHERE.into()), choice);
        lifecycle::keep(&serde_json::to_string(choices)?);
        Ok(())
    })
}

fn is_logged() -> bool {
    lifecycle::provider(SESSIONS) == Binding::Up
}

/// Runs `work` on a conversation's log. Returns the default value if there is no such log, as
/// happens for a realm whose name only looks like a conversation's id.
async fn in_log<T: Default>(work: impl Future<Output = Result<T>>) -> Result<T> {
    match if is_logged() { work.await } else { Ok(T::default()) } {
        Err(Error::Unavailable(why)) if why.ends_with("is not open") => Ok(T::default()),
        other => other,
    }
}

async fn record(choice: &Choice) -> Result<()> {
    let Some(session) = harness::conversation() else { return Ok(()) };
    in_log(async {
        if note::<Option<Choice>>(&session, MODEL_NOTE).await?.as_ref() != Some(choice) {
            set_note(&session, MODEL_NOTE, choice).await?;
            sessions::sync(session.clone()).await?;
        }
        Ok(())
    })
    .await
}

async fn has_asked(session: &str) -> Result<bool> {
    let history: Request<Option<IgnoredAny>, IgnoredAny> =
        serde_json::from_str(&sessions::history(session.into()).await?)?;
    Ok(history.header.is_some())
}
