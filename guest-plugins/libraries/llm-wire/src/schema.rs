//! Fits tools to what a provider accepts. A provider refuses the whole request if one tool's schema
//! is odd, and the schemas of MCP servers often are. Fitting may make a schema looser, which is
//! safe: the tool registry checks each call against the original.

use std::{cell::RefCell, collections::BTreeSet};

use cordis_sdk::{Result, Value, harness::ToolSchema, json, log};
use serde_json::{Map, value::to_raw_value};

/// The providers that take no more than `MAX_TOOLS` tools.
const LIMITED: [&str; 5] = ["openai", "groq", "deepseek", "mistral", "gemini"];
const MAX_TOOLS: usize = 128;
const UNIONS: [&str; 3] = ["anyOf", "oneOf", "allOf"];
/// The keywords that Gemini knows.
const GEMINI: &str = "type description title nullable enum properties required items anyOf default \
    minimum maximum minItems maxItems minLength maxLength pattern";
/// How many references are replaced by their targets in one schema. A reference past that, as in a
/// recursive schema, keeps only the type of its target.
const MAX_INLINED: u32 = 100;

thread_local! {
    static WARNED: RefCell<BTreeSet<String>> = RefCell::default();
}

/// The tools as `vendor` accepts them. A warning names any that must be left out.
pub fn fit(tools: Vec<ToolSchema>, vendor: &str) -> Result<Vec<ToolSchema>> {
    let (tools, warnings) = fit_quietly(tools, vendor)?;
    for warning in warnings {
        if WARNED.with_borrow_mut(|warned| warned.insert(warning.clone())) {
            log!(Warn, "{warning}");
        }
    }
    Ok(tools)
}

fn fit_quietly(tools: Vec<ToolSchema>, vendor: &str) -> Result<(Vec<ToolSchema>, Vec<String>)> {
    let (mut fitted, mut warnings) = (Vec::new(), Vec::new());
    for tool in tools {
        let schema = fit_root(&serde_json::from_str(tool.parameters.get())?, vendor == "gemini");
        match obstacle(&tool.name, &schema, vendor) {
            Some(why) => {
                warnings.push(format!("the tool `{}` is left out, because {why}", tool.name))
            }
            None => fitted.push(ToolSchema { parameters: to_raw_value(&schema)?, ..tool }),
        }
    }
    if LIMITED.contains(&vendor) && fitted.len() > MAX_TOOLS {
        // The agent's own tools matter most, so those of MCP servers go first.
        let mut names: Vec<String> = fitted.iter().map(|tool| tool.name.clone()).collect();
        names.sort_by_key(|name| name.starts_with("mcp__"));
        let dropped = names.split_off(MAX_TOOLS);
        fitted.retain(|tool| !dropped.contains(&tool.name));
        warnings.push(format!(
            "{vendor} takes at most {MAX_TOOLS} tools, so these are left out: {}. Mount fewer tools",
            dropped.join(", ")
        ));
    }
    Ok((fitted, warnings))
}

/// Why `vendor` would refuse a tool whatever is done to its schema.
fn obstacle(name: &str, schema: &Value, vendor: &str) -> Option<String> {
    let is_plain = |key: &str| {
        (1..=64).contains(&key.len())
            && key.bytes().all(|c| c.is_ascii_alphanumeric() || b"_.-".contains(&c))
    };
    match vendor {
        "gemini" if !name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') => {
            Some("Gemini wants a name that starts with a letter".into())
        }
        "anthropic" => {
            let odd = schema["properties"].as_object()?.keys().find(|key| !is_plain(key))?;
            Some(format!("Anthropic refuses the name of its argument `{odd}`"))
        }
        _ => None,
    }
}

/// Every provider wants a plain object at the root. The properties of a union's branches are merged.
fn fit_root(original: &Value, is_gemini: bool) -> Value {
    let mut fitter = Fitter { root: original, is_gemini, inlined: 0, open: Vec::new() };
    let mut root = fitter.resolved(original);
    let mut unions: Vec<(bool, Value)> = Vec::new();
    loop {
        for keyword in UNIONS {
            let branches = root.shift_remove(keyword).and_then(|list| list.as_array().cloned());
            unions
                .extend(branches.into_iter().flatten().map(|branch| (keyword == "allOf", branch)));
        }
        let Some((is_required, branch)) = unions.pop() else { break };
        merge(&mut root, fitter.resolved(&branch), is_required);
    }
    for keyword in ["enum", "const", "not"] {
        root.shift_remove(keyword);
    }
    root.insert("type".into(), "object".into());
    root.entry("properties").or_insert(json!({}));
    fitter.fit(&root.into())
}

/// Adds one branch of a union to `root`. A property that differs between branches may be either.
fn merge(root: &mut Map<String, Value>, branch: Map<String, Value>, is_required: bool) {
    for (keyword, value) in branch {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(more)) => {
                let Value::Object(all) = root.entry("properties").or_insert(json!({})) else {
                    continue;
                };
                for (name, schema) in more {
                    let known = all.entry(name).or_insert(schema.clone());
                    if *known != schema {
                        *known = json!({ "anyOf": [schema, known.take()] });
                    }
                }
            }
            ("required", Value::Array(more)) if is_required => {
                root.entry("required")
                    .or_insert(json!([]))
                    .as_array_mut()
                    .into_iter()
                    .for_each(|all| all.extend(more.clone()));
            }
            // The branches of a nested union are merged in their turn, and none is required.
            (keyword, Value::Array(nested)) if UNIONS.contains(&keyword) => {
                root.entry("anyOf")
                    .or_insert(json!([]))
                    .as_array_mut()
                    .into_iter()
                    .for_each(|all| all.extend(nested.clone()));
            }
            _ => {}
        }
    }
}

struct Fitter<'a> {
    root: &'a Value,
    is_gemini: bool,
    inlined: u32,
    /// The references whose targets are being fitted.
    open: Vec<String>,
}

impl Fitter<'_> {
    /// `schema` as an object, with its own `$ref` replaced by the target.
    fn resolved(&mut self, schema: &Value) -> Map<String, Value> {
        let mut own = schema.as_object().cloned().unwrap_or_default();
        let Some(Value::String(reference)) = own.shift_remove("$ref") else { return own };
        self.inlined += 1;
        let target = reference.strip_prefix('#').and_then(|pointer| self.root.pointer(pointer));
        let mut all = match target
            .filter(|_| self.inlined <= MAX_INLINED && !self.open.contains(&reference))
        {
            Some(target) => self.resolved(target),
            None => {
                let kind = target.and_then(|target| target.get("type"));
                kind.map(|kind| ("type".into(), kind.clone())).into_iter().collect()
            }
        };
        all.extend(own);
        all
    }

    fn fit(&mut self, schema: &Value) -> Value {
        let (own, depth) = (self.resolved(schema), self.open.len());
        self.open.extend(schema["$ref"].as_str().map(String::from));
        let mut fitted: Map<String, Value> =
            own.into_iter().filter_map(|(keyword, value)| self.keyword(keyword, value)).collect();
        self.open.truncate(depth);
        let is_array = fitted.get("type").is_some_and(|kind| {
            kind == "array" || kind.as_array().is_some_and(|all| all.contains(&json!("array")))
        });
        if is_array {
            fitted.entry("items").or_insert_with(|| self.fit(&json!({})));
        }
        if self.is_gemini {
            for_gemini(&mut fitted);
        }
        fitted.into()
    }

    /// One keyword as JSON Schema 2020-12 has it, or None to leave it out.
    fn keyword(&mut self, keyword: String, value: Value) -> Option<(String, Value)> {
        let value = match (keyword.as_str(), value) {
            ("$schema" | "$id" | "$defs" | "definitions", _) | ("description", Value::Null) => {
                return None;
            }
            // These are the forms of older drafts.
            ("required" | "exclusiveMinimum" | "exclusiveMaximum", Value::Bool(_))
            | ("required", Value::Null) => return None,
            ("items", Value::Array(each)) => self.fit(&json!({ "anyOf": each })),
            ("required", Value::Array(names)) => {
                let mut seen = BTreeSet::new();
                names.into_iter().filter(|name| seen.insert(name.to_string())).collect()
            }
            ("properties" | "patternProperties" | "dependentSchemas", Value::Object(each)) => {
                each.into_iter().map(|(name, schema)| (name, self.fit(&schema))).collect()
            }
            ("anyOf" | "oneOf" | "allOf" | "prefixItems", Value::Array(each))
                if each.is_empty() =>
            {
                return None;
            }
            ("anyOf" | "oneOf" | "allOf" | "prefixItems", Value::Array(each)) => {
                each.iter().map(|schema| self.fit(schema)).collect()
            }
            ("items", schema) => self.fit(&schema),
            (
                "additionalProperties"
                | "not"
                | "if"
                | "then"
                | "else"
                | "contains"
                | "propertyNames",
                schema @ Value::Object(_),
            ) => self.fit(&schema),
            (_, value) => value,
        };
        Some((keyword, value))
    }
}

/// Reduces one schema to the subset of OpenAPI that Gemini takes.
fn for_gemini(schema: &mut Map<String, Value>) {
    if let Some(Value::Array(branches)) = schema.shift_remove("allOf") {
        for branch in branches.iter().filter_map(Value::as_object) {
            merge(schema, branch.clone(), true);
            for (keyword, value) in branch {
                schema.entry(keyword).or_insert(value.clone());
            }
        }
    }
    if let Some(branches) = schema.shift_remove("oneOf") {
        schema.insert("anyOf".into(), branches);
    }
    if let Some(only) = schema.shift_remove("const") {
        schema.insert("enum".into(), json!([only]));
    }
    if let Some(Value::Array(kinds)) = schema.get("type").cloned() {
        schema["type"] = kinds.into_iter().find(|kind| kind != "null").unwrap_or("string".into());
    }
    let known = schema.get("properties").cloned().unwrap_or_default();
    if let Some(Value::Array(required)) = schema.get_mut("required") {
        required.retain(|name| name.as_str().is_some_and(|name| known.get(name).is_some()));
    }
    schema.retain(|keyword, value| match keyword.as_str() {
        "enum" => value.as_array().is_some_and(|all| all.iter().all(Value::is_string)),
        keyword => GEMINI.split_whitespace().any(|known| known == keyword),
    });
    // Gemini refuses a schema that has neither a type nor a union.
    if !schema.contains_key("type") && !schema.contains_key("anyOf") {
        let implied = [("properties", "object"), ("items", "array"), ("enum", "string")];
        let any = ["string", "number", "boolean", "object"].map(|kind| json!({ "type": kind }));
        match implied.into_iter().find(|(keyword, _)| schema.contains_key(*keyword)) {
            Some((_, kind)) => schema.insert("type".into(), kind.into()),
            None => schema.insert("anyOf".into(), json!(any)),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tool(name: &str, schema: Value) -> ToolSchema {
        ToolSchema {
            name: name.into(),
            description: String::new(),
            parameters: to_raw_value(&schema).unwrap(),
        }
    }

    #[test]
    fn a_plain_schema_is_left_as_it_is() {
        let schema = json!({ "type": "object", "properties": { "$ref": { "type": "string" }, "items": { "enum": [1] } }, "required": ["items"], "additionalProperties": false });
        assert_eq!(fit_root(&schema, false).to_string(), schema.to_string());
    }

    #[test]
    fn a_union_at_the_root_becomes_one_object_with_the_properties_of_all_branches() {
        let branch = |name: &str| json!({ "properties": { "kind": { "const": name }, name: { "type": "array" } }, "required": [name] });
        let schema = json!({ "anyOf": [branch("a"), { "$ref": "#/$defs/b" }], "$defs": { "b": branch("b") } });
        let list = json!({ "type": "array", "items": {} });
        let kind = json!({ "anyOf": [{ "const": "a" }, { "const": "b" }] });
        assert_eq!(
            fit_root(&schema, false),
            json!({ "type": "object", "properties": { "kind": kind, "a": list, "b": list } })
        );
    }

    #[test]
    fn a_schema_that_refers_to_itself_stays_finite() {
        let node =
            json!({ "type": "object", "properties": { "left": { "$ref": "#/$defs/node" } } });
        let schema = json!({ "properties": { "tree": { "$ref": "#/$defs/node" } }, "$defs": { "node": node } });
        assert_eq!(
            fit_root(&schema, false)["properties"]["tree"]["properties"]["left"],
            json!({ "type": "object" })
        );
        for endless in
            [json!({ "$ref": "#" }), json!({ "anyOf": [{ "$ref": "#" }, { "$ref": "#" }] })]
        {
            assert_eq!(fit_root(&endless, false), json!({ "type": "object", "properties": {} }));
        }
    }

    #[test]
    fn gemini_gets_only_the_keywords_that_it_knows() {
        let properties = json!({ "a": { "type": ["null", "integer"], "enum": [1], "exclusiveMinimum": 0 }, "b": { "const": "x" } });
        let schema = json!({ "properties": properties, "required": ["a", "gone"], "additionalProperties": false });
        let properties =
            json!({ "a": { "type": "integer" }, "b": { "enum": ["x"], "type": "string" } });
        assert_eq!(
            fit_root(&schema, true),
            json!({ "type": "object", "properties": properties, "required": ["a"] })
        );
    }

    #[test]
    fn gemini_gets_the_branches_of_an_all_of_as_one_schema() {
        let wrapped = json!({ "allOf": [{ "$ref": "#/$defs/size" }], "description": "How large." });
        let schema = json!({ "properties": { "size": wrapped }, "$defs": { "size": { "type": "integer" } } });
        assert_eq!(
            fit_root(&schema, true)["properties"]["size"],
            json!({ "type": "integer", "description": "How large." })
        );
    }

    #[test]
    fn a_reference_that_is_not_replaced_keeps_its_type() {
        let each =
            (0..=MAX_INLINED).map(|number| (number.to_string(), json!({ "$ref": "#/$defs/id" })));
        let id = json!({ "type": "string", "minLength": 1 });
        let schema = json!({ "properties": each.collect::<Value>(), "$defs": { "id": id } });
        let last = &fit_root(&schema, false)["properties"][MAX_INLINED.to_string()];
        assert_eq!(*last, json!({ "type": "string" }));
    }

    #[test]
    fn past_the_limit_the_tools_of_servers_are_left_out_first() {
        let names =
            (0..MAX_TOOLS).map(|number| format!("mcp__s__{number:03}")).chain(["write".into()]);
        let tools: Vec<_> = names.map(|name| tool(&name, json!({}))).collect();
        let (fitted, warnings) = fit_quietly(tools.clone(), "openai").unwrap();
        assert_eq!((fitted.len(), fitted[MAX_TOOLS - 1].name.as_str()), (MAX_TOOLS, "write"));
        assert!(warnings[0].contains("left out: mcp__s__127."), "{warnings:?}");
        assert_eq!(fit_quietly(tools, "").unwrap().0.len(), MAX_TOOLS + 1);
    }

    #[test]
    fn a_tool_that_cannot_be_fitted_does_not_take_the_others_with_it() {
        let tools =
            vec![tool("odd", json!({ "properties": { "a b": {} } })), tool("plain", json!({}))];
        let (fitted, warnings) = fit_quietly(tools, "anthropic").unwrap();
        assert_eq!((fitted.len(), fitted[0].name.as_str(), warnings.len()), (1, "plain", 1));
    }
}
