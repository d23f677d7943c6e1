//! Fills in the `default`s of a schema's properties.

use serde_json::Value;

use crate::{Violation, Walk, keywords::weight};

/// Adds each missing property that has a default, at every depth of `value`.
pub fn fill_defaults(schema: &Value, value: &mut Value) {
    // Whatever stops this will stop the check that follows.
    let _ = Walk::new(schema).fill(schema, value);
}

impl Walk<'_> {
    fn fill(&mut self, schema: &Value, value: &mut Value) -> Result<(), Violation> {
        self.descend(|walk| {
            let referenced = walk.referenced(schema)?;
            for part in schema["allOf"].as_array().into_iter().flatten().chain(referenced) {
                walk.fill(part, value)?;
            }
            match value {
                Value::Array(items) if schema["items"].is_object() => {
                    items.iter_mut().try_for_each(|item| walk.fill(&schema["items"], item))
                }
                Value::Object(object) => {
                    for (key, property) in schema["properties"].as_object().into_iter().flatten() {
                        walk.spend(key.len() + 1)?;
                        if let (None, Some(default)) = (object.get(key), property.get("default")) {
                            walk.spend(weight(default))?;
                            object.insert(key.clone(), default.clone());
                        }
                        object.get_mut(key).map_or(Ok(()), |inner| walk.fill(property, inner))?;
                    }
                    Ok(())
                }
                _ => Ok(()),
            }
        })
    }
}
