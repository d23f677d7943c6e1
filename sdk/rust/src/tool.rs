//! A tool from a closure.

use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    Callback, Effect, Error, Result, callback,
    harness::{Image, Tool, tool_registry},
    plugin::schema_of,
    scope,
};

/// Registers a tool until this plugin unloads. The model sees the schema of `A`, with the doc
/// comments of its fields as descriptions. A call with an argument that `A` does not have is refused.
pub async fn tool<A: DeserializeOwned + JsonSchema, O: Serialize>(
    name: &str,
    description: &str,
    body: impl AsyncFn(A) -> Result<O> + 'static,
) -> Result<Effect> {
    Offer::default().tool(name, description, body).await
}

/// Adds to the result of one tool call.
pub struct Attachments(Option<Callback>);

impl Attachments {
    /// Shows the model an image, which the `images` service has stored, after the result's text.
    pub async fn add(&self, image: &Image) -> Result<()> {
        self.0
            .as_ref()
            .ok_or(Error::failed("this tool registry takes no images"))?
            .invoke(image)
            .await
    }
}

/// How to offer a tool, where the defaults of [`tool`] will not do.
#[derive(Clone, Default)]
pub struct Offer {
    /// Whether it may run at the same time as other tools that say so.
    pub safe: bool,
    /// Offers it only in this realm, such as one conversation's id.
    pub realm: Option<String>,
}

impl Offer {
    /// For a tool that changes nothing which another call could depend on.
    pub const SAFE: Self = Self { safe: true, realm: None };

    /// See [`tool`].
    pub async fn tool<A: DeserializeOwned + JsonSchema, O: Serialize>(
        self,
        name: &str,
        description: &str,
        body: impl AsyncFn(A) -> Result<O> + 'static,
    ) -> Result<Effect> {
        self.tool_with_attachments(name, description, async move |arguments, _| {
            body(arguments).await
        })
        .await
    }

    /// Like [`Offer::tool`], for a tool whose result may have images.
    pub async fn tool_with_attachments<A: DeserializeOwned + JsonSchema, O: Serialize>(
        self,
        name: &str,
        description: &str,
        body: impl AsyncFn(A, Attachments) -> Result<O> + 'static,
    ) -> Result<Effect> {
        let (Self { safe, realm }, parameters) = (self, parameters(schema_of::<A>()));
        let tool =
            Tool { name: name.into(), description: description.into(), parameters, safe, realm };
        let body = callback(async move |arguments, next| body(arguments, Attachments(next)).await);
        tool_registry::register(&scope(), tool, body).await
    }
}

/// Puts a schema in the form that every provider takes: `properties` is always there, a type is one
/// word, and numbers have no `format`.
fn parameters(mut schema: Value) -> String {
    if schema["properties"].is_null() {
        schema["properties"] = serde_json::Map::new().into();
    }
    // serde would drop an unknown argument, and the model would think that it had had an effect.
    let open = ["additionalProperties", "patternProperties", "allOf", "anyOf", "oneOf", "$ref"];
    if open.iter().all(|keyword| schema[keyword].is_null()) {
        schema["additionalProperties"] = false.into();
    }
    let properties =
        schema["properties"].as_object_mut().into_iter().flat_map(|all| all.values_mut());
    for property in properties.filter_map(Value::as_object_mut) {
        if let Some([only, null]) =
            property.get("type").and_then(Value::as_array).map(Vec::as_slice)
            && null == "null"
        {
            property["type"] = only.clone();
        }
        if property.get("type").is_some_and(|kind| kind == "integer" || kind == "number") {
            property.shift_remove("format");
        }
    }
    schema.to_string()
}
