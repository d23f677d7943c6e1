//! Implements `expose: tools`, which turns each function that a component exports into a tool. The
//! component does not need to know anything about this runtime.

use std::sync::Arc;

use cordis_host::{Val, loader::Exposer};
use futures::future::BoxFuture;
use heck::ToSnakeCase;
use serde_json::Value;

use crate::harness::{Tool, tool_registry};
use cordis_host::wasm::{Export, json, native::Borrowed};
use cordis_kernel::{Call, Callback, Entered, Error, Exports, Json, Plugin, Result};

/// Makes a tool of each function that a component exports.
pub const TOOL_EXPOSER: Exposer = Exposer {
    service: tool_registry::NAME,
    wrap: |plugin, functions| Arc::new(Exposed { plugin, functions }),
};

/// A plugin, with its functions registered once it has started.
struct Exposed {
    plugin: Arc<dyn Plugin>,
    functions: Vec<Export>,
}

impl Plugin for Exposed {
    fn start(&self, call: Call) -> BoxFuture<'_, Result<Exports>> {
        Box::pin(async move {
            let exports = self.plugin.start(call.clone()).await?;
            if call.scope().provider(|import| import.name == tool_registry::NAME).is_some() {
                for function in &self.functions {
                    // One function that cannot be a tool is no reason to lose the others.
                    if let Err(why) = self.register(&call, function).await {
                        let (id, name) = (call.scope().id(), &function.name);
                        tracing::warn!(plugin = %id, "`{name}` is not a tool: {why}");
                    }
                }
            }
            Ok(exports)
        })
    }
}

impl Exposed {
    async fn register(&self, call: &Call, function: &Export) -> Result<()> {
        let Export { interface, name, docs, ty, .. } = function;
        let parameters = json::object_schema(ty.params()).map_err(Error::Failed)?;
        ty.results().try_for_each(|ty| json::schema(&ty).map(drop)).map_err(Error::Failed)?;
        let is_shared = self.functions.iter().filter(|other| other.name == *name).count() > 1;
        let tool = match interface.as_ref().filter(|_| is_shared) {
            Some(interface) => format!("{interface}-{name}").to_snake_case(),
            None => name.to_snake_case(),
        };
        let description = docs
            .clone()
            .unwrap_or_else(|| format!("Calls `{name}` of the plugin `{}`.", call.scope().id()));
        let tool = Tool {
            name: tool,
            description,
            parameters: parameters.to_string(),
            safe: false,
            realm: None,
        };
        let function = Arc::new(function.clone());
        let body = Callback::new(call.scope().clone(), move |call, input| {
            run(function.clone(), call, input)
        });
        tool_registry::register(call, Borrowed(call.scope().clone()), tool, body).await.map(drop)
    }
}

async fn run(function: Arc<Export>, call: Entered, input: Json) -> Result<Json> {
    let invalid = |why| Error::Failed(format!("invalid arguments: {why}"));
    let input: Value =
        input.parse().map_err(|error: serde_json::Error| invalid(error.to_string()))?;
    let arguments = json::fields(function.ty.params(), &input).map_err(invalid)?;
    let arguments = arguments.into_iter().map(|(_, value)| value).collect();
    let result = match function.call(call, arguments).await? {
        Some(Val::Result(Err(error))) => {
            return Err(Error::Failed(match error.map(|error| json::write(*error)) {
                Some(Value::String(text)) => text,
                Some(other) => other.to_string(),
                None => "it failed".into(),
            }));
        }
        Some(Val::Result(Ok(value))) => value.map(|value| *value),
        other => other,
    };
    Ok(result.map_or_else(|| "ok".into(), json::write).to_string().into())
}
