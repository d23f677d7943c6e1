//! Writing to a conversation's log.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::value::to_raw_value;

use super::{LogData, Note, sessions};
use crate::Result;

/// Appends an event to a conversation's log. The type of `data` says which event it is.
pub async fn append<T: LogData>(session: &str, data: &T) -> Result<()> {
    record(session, T::TYPE, data).await
}

/// Appends an event of any type, such as one of your own.
pub async fn record(session: &str, kind: &str, data: &impl Serialize) -> Result<()> {
    sessions::append(session.into(), kind.into(), serde_json::to_string(data)?).await
}

/// Keeps `value` with a conversation. A resumed or forked one has it too.
pub async fn set_note(session: &str, key: &str, value: &impl Serialize) -> Result<()> {
    append(session, &Note { key: key.into(), value: to_raw_value(value)? }).await
}

/// What [`set_note`] last kept under `key`, or the default.
pub async fn note<T: DeserializeOwned + Default>(session: &str, key: &str) -> Result<T> {
    let value = sessions::note(session.into(), key.into()).await?;
    Ok(value.as_deref().map(serde_json::from_str).transpose()?.unwrap_or_default())
}
