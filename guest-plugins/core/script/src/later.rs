//! The asynchronous requests that a script can make.

use cordis_sdk::{
    Error, Result, fail,
    fs::{self, Mode},
    harness::{ShellExit, ShellRequest, Tool, prompt, shell, tool_registry},
    http, json,
    kernel::events,
    lifecycle::{self, Binding},
    scope,
};
use serde::Deserialize;

use crate::{effects, engine::Reply, task};

/// The size limit for a file or an HTTP response, both of which are read whole into memory.
const MAX_BYTES: usize = 32 << 20;
const IDLE_MS: u32 = 30_000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Request {
    Emit {
        event: String,
        payload: String,
    },
    Parallel {
        event: String,
        payload: String,
    },
    Serial {
        event: String,
        payload: String,
    },
    Waterfall {
        event: String,
        payload: String,
        last: Option<i32>,
    },
    Next {
        task: u32,
        input: String,
    },
    Tool {
        name: String,
        description: String,
        parameters: String,
        safe: bool,
        realm: Option<String>,
        handler: i32,
    },
    Section {
        name: String,
        order: i32,
        text: String,
        realm: Option<String>,
        handler: i32,
    },
    Dispose {
        handler: i32,
    },
    Fetch {
        url: String,
        method: String,
        headers: Vec<(String, String)>,
    },
    ReadFile {
        path: String,
    },
    WriteFile {
        path: String,
        text: String,
    },
    Readdir {
        path: String,
    },
    Shell {
        command: String,
        workdir: Option<String>,
        timeout_ms: Option<u64>,
    },
}

impl Request {
    pub fn uses_workspace(&self) -> bool {
        matches!(
            self,
            Self::ReadFile { .. }
                | Self::WriteFile { .. }
                | Self::Readdir { .. }
                | Self::Shell { .. }
        )
    }
}

pub async fn perform(request: Request, bytes: Option<Vec<u8>>) -> Result<Reply> {
    match request {
        Request::Emit { event, payload } => events::emit(event, payload).await?,
        Request::Parallel { event, payload } => {
            events::parallel(event, payload).await.map_err(|errors| {
                Error::Failed(errors.iter().map(Error::message).collect::<Vec<_>>().join("; "))
            })?
        }
        Request::Serial { event, payload } => {
            return Ok(events::serial(event, payload).await?.into());
        }
        Request::Waterfall { event, payload, last } => {
            return Ok(events::waterfall(event, payload, last.map(effects::to), false)
                .await?
                .into());
        }
        Request::Next { task, input } => {
            let Some(next) = task::next_of(task) else {
                fail!("`next` must be called before the listener returns")
            };
            return Ok(next.call(input, None).await?.into());
        }
        Request::Tool { name, description, parameters, safe, realm, handler } => {
            let tool = Tool { name, description, parameters, safe, realm };
            effects::keep(
                handler,
                tool_registry::register(&scope(), tool, effects::to(handler)).await?,
            );
        }
        Request::Section { name, order, text, realm, handler } => {
            require("cordis:harness/prompt")?;
            effects::keep(handler, prompt::section(&scope(), name, order, text, realm).await?);
        }
        Request::Dispose { handler } => {
            if let Some(effect) = effects::take(handler) {
                effect.dispose().await;
            }
        }
        Request::Fetch { url, method, headers } => {
            return fetch(http::Request { method, url, headers, body: bytes, idle_ms: IDLE_MS })
                .await;
        }
        Request::ReadFile { path } => return read_file(path).await.map(Reply::from),
        Request::WriteFile { path, text } => {
            let expected = fs::stat(path.clone()).await.ok().flatten().map(|found| found.stamp);
            fs::replace(path, text.into(), expected).await?;
        }
        Request::Readdir { path } => {
            return Ok(fs::read_dir(path)
                .await?
                .into_iter()
                .map(|item| item.name)
                .collect::<Vec<_>>()
                .into());
        }
        Request::Shell { command, workdir, timeout_ms } => {
            require("cordis:harness/shell")?;
            let ran =
                shell::run(ShellRequest { command, workdir, timeout_ms, background: false }, None)
                    .await?;
            let code = if let ShellExit::Code(code) = ran.exit { Some(code) } else { None };
            return Ok(json!({ "output": ran.output, "code": code }).into());
        }
    }
    Ok(Reply::default())
}

fn require(service: &str) -> Result<()> {
    if lifecycle::provider(service) != Binding::Up {
        fail!(
            "this needs a running `{service}`, and in the script's entry:\n  grants:\n    use: [{service}]"
        );
    }
    Ok(())
}

async fn fetch(request: http::Request) -> Result<Reply> {
    let response = http::send(request).await?;
    let body = response.bytes(MAX_BYTES).await?;
    if body.len() > MAX_BYTES {
        fail!("the response is over {} MiB", MAX_BYTES >> 20);
    }
    Ok(Reply {
        json: json!({ "status": response.status(), "headers": response.headers() }),
        bytes: Some(body),
    })
}

async fn read_file(path: String) -> Result<String> {
    let (file, mut bytes) = (fs::open(path.clone(), Mode::Read).await?, Vec::new());
    while let block @ [_, ..] = &file.read(bytes.len() as u64, u32::MAX).await?[..] {
        bytes.extend_from_slice(block);
        if bytes.len() > MAX_BYTES {
            fail!("{path} is over {} MiB", MAX_BYTES >> 20);
        }
    }
    String::from_utf8(bytes).map_err(|_| Error::Failed(format!("{path} is not UTF-8")))
}
