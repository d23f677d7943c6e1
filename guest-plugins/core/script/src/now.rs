//! The script's requests that are answered at once.

use cordis_sdk::{
    Error, Result, context, env,
    events::Listen,
    json,
    log::{self, Level},
    scope,
};
use serde::Deserialize;
use url::form_urlencoded;

use crate::{effects, engine::Reply, task};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Request {
    Settle { task: u32, result: Result<String, String> },
    Released {},
    On { event: String, handler: i32, priority: i32, once: bool, realm: Option<String> },
    Defer { label: String, handler: i32 },
    Realms {},
    Log { level: String, message: String },
    Env { name: String },
    SetTimer { id: u32, delay: u64 },
    ClearTimer { id: u32 },
    Encode { text: String },
    Decode { fatal: bool },
    ParseQuery { query: String },
    WriteQuery { pairs: Vec<(String, String)> },
    Url(crate::url::Request),
}

pub fn perform(request: Request, bytes: Option<Vec<u8>>) -> Result<Reply> {
    match request {
        Request::Settle { task, result } => task::settle(task, result.map_err(Error::Failed)),
        Request::Released {} => return Ok(effects::released().into()),
        Request::On { event, handler, priority, once, realm } => effects::keep(
            handler,
            Listen { priority, once, realm }.named(&event, effects::to(handler))?,
        ),
        Request::Defer { label, handler } => {
            effects::keep(handler, scope().defer(&label, effects::to(handler))?)
        }
        Request::Realms {} => return Ok(context::realms().into()),
        // The top level of a script is also run to read its manifest. Drop log messages from that
        // run, so that they do not appear twice.
        Request::Log { .. } if !task::is_running() => {}
        Request::Log { level, message } => {
            let level = match level.as_str() {
                "debug" => Level::Debug,
                "warn" => Level::Warn,
                "error" => Level::Error,
                _ => Level::Info,
            };
            log::write(level, &message);
        }
        Request::Env { name } => return Ok(env::get(&name)?.into()),
        Request::SetTimer { id, delay } => task::set_timer(id, delay),
        Request::ClearTimer { id } => task::clear_timer(id),
        Request::Encode { text } => return Ok(Reply { json: json!({}), bytes: Some(text.into()) }),
        Request::Decode { fatal: false } => {
            return Ok(String::from_utf8_lossy(&bytes.unwrap_or_default()).into());
        }
        Request::Decode { fatal: true } => {
            let text = String::from_utf8(bytes.unwrap_or_default());
            return text.map(Reply::from).map_err(|_| Error::failed("the bytes are not UTF-8"));
        }
        Request::ParseQuery { query } => {
            return Ok(json!(form_urlencoded::parse(query.as_bytes()).collect::<Vec<_>>()).into());
        }
        Request::WriteQuery { pairs } => {
            return Ok(form_urlencoded::Serializer::new(String::new())
                .extend_pairs(pairs)
                .finish()
                .into());
        }
        Request::Url(request) => return Ok(crate::url::parts(request).into()),
    }
    Ok(Reply::default())
}
