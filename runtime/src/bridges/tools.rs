//! The `tools` service, as both servers use it.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    kernel::{Call, Result},
    wasm::Service,
};

pub const TOOLS: Service = Service("cordis:harness/tools");

#[derive(Deserialize)]
pub struct Tool {
    pub name: String,
    pub description: String,
    /// A JSON Schema, as text.
    pub parameters: String,
}

#[derive(Deserialize)]
pub struct Outcome {
    pub content: String,
    pub is_error: bool,
}

pub async fn list(call: &Call) -> Result<Vec<Tool>> {
    call.scope().settled().await;
    TOOLS.call(call, "schemas", []).await
}

pub async fn execute(call: &Call, name: &str, arguments: String) -> Result<Outcome> {
    let wanted = json!({ "id": "call", "name": name, "arguments": arguments });
    TOOLS.call(call, "execute", [wanted.into(), Value::Null.into()]).await
}
