//! What [`plugin!`](crate::plugin!) expands to.

use std::any::TypeId;

use schemars::{JsonSchema, generate::SchemaSettings};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

pub use crate::callback::handle;
use crate::{Result, log};

/// Makes this crate a plugin.
///
/// The first argument is an `async fn(Config) -> Result<()>`, which starts it. The schema of
/// `Config` is checked before that. The second is the rest of the manifest, as JSON.
#[macro_export]
macro_rules! plugin {
    ($apply:path, $manifest:tt) => {
        const _: () = {
            struct Plugin;

            impl $crate::bindings::exports::cordis::kernel::plugin::Guest for Plugin {
                fn manifest() -> String {
                    $crate::plugin::manifest($apply, $crate::json!($manifest))
                }

                async fn apply(config: String) -> $crate::Result<()> {
                    $crate::plugin::apply($apply, config).await
                }

                async fn handle(
                    handler: u32,
                    input: String,
                    next: Option<$crate::Callback>,
                ) -> $crate::Result<String> {
                    $crate::plugin::handle(handler, input, next).await
                }
            }

            $crate::bindings::export_plugin!(Plugin);
        };
    };
}

/// The config of a plugin that takes none.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NoConfig {}

pub fn manifest<C: JsonSchema + 'static>(
    _: impl AsyncFnOnce(C) -> Result<()>,
    mut manifest: Value,
) -> String {
    // Written out, so that a plugin with no config and no tool has no schema generator in it.
    manifest["config"] = if TypeId::of::<C>() == TypeId::of::<NoConfig>() {
        json!({ "type": "object", "additionalProperties": false })
    } else {
        schema_of::<C>()
    };
    manifest.to_string()
}

pub async fn apply<C: DeserializeOwned>(
    apply: impl AsyncFnOnce(C) -> Result<()>,
    config: String,
) -> Result<()> {
    std::panic::set_hook(Box::new(|panic| {
        log!(Fatal, "{}", panic.to_string().replacen('\n', " ", 1))
    }));
    apply(serde_json::from_str(&config)?).await
}

/// A schema that stands alone and says no more than it must.
pub(crate) fn schema_of<T: JsonSchema>() -> Value {
    let mut settings = SchemaSettings::draft2020_12();
    (settings.inline_subschemas, settings.meta_schema) = (true, None);
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    schema.remove("description");
    schema.to_value()
}
