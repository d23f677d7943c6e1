//! Reads the doc comments of a component's functions from the `package-docs` section that tools
//! such as `wit-docs-inject` and `runtime build` add. The comments are optional, so anything
//! malformed is ignored.

use std::collections::BTreeMap;

use serde_json::Value;
use wasmparser::{Parser, Payload};
use wit_parser::PackageMetadata;

/// Doc comments by function. The key is `interface#function`, using the interface's name without
/// its package, or only the function's name if the world exports the function directly.
pub type Docs = BTreeMap<String, String>;

pub(super) fn read(component: &[u8]) -> Docs {
    let mut docs = Docs::new();
    for payload in Parser::new(0).parse_all(component).map_while(Result::ok) {
        let Payload::CustomSection(section) = payload else { continue };
        // The first byte is the format's version.
        let json =
            section.data().get(1..).filter(|_| section.name() == PackageMetadata::SECTION_NAME);
        let package: Value =
            json.and_then(|json| serde_json::from_slice(json).ok()).unwrap_or_default();
        let worlds: Vec<&Value> = members(&package, &["worlds"]).map(|(_, world)| world).collect();
        for holder in worlds.iter().copied().chain([&package]) {
            for (name, interface) in members(holder, &["interfaces", "interface_exports"]) {
                collect(interface, &format!("{name}#"), &mut docs);
            }
        }
        worlds.into_iter().for_each(|world| collect(world, "", &mut docs));
    }
    docs
}

fn members<'a>(
    holder: &'a Value,
    keys: &'a [&str],
) -> impl Iterator<Item = (&'a String, &'a Value)> {
    keys.iter().filter_map(|key| holder[key].as_object()).flatten()
}

fn collect(holder: &Value, prefix: &str, docs: &mut Docs) {
    for (name, function) in members(holder, &["funcs", "func_exports"]) {
        let text = function.as_str().or(function["docs"].as_str());
        docs.extend(text.map(|text| (format!("{prefix}{name}"), text.trim().to_owned())));
    }
}
