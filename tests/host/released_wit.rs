//! A plugin that was built against the released WIT must go on linking.

use std::collections::BTreeMap;

use wit_component::WitPrinter;
use wit_parser::Resolve;

use crate::support::ROOT;

/// The functions, types and resources of each interface in `folder`, as WIT text without comments.
fn items(folder: &str) -> BTreeMap<String, Vec<String>> {
    let (mut resolve, mut all) = (Resolve::default(), BTreeMap::<String, Vec<String>>::new());
    for name in ["kernel", "host", "harness"] {
        let (package, _) = resolve.push_path(format!("{ROOT}/{folder}/{name}")).unwrap();
        let mut printer = WitPrinter::default();
        printer.emit_docs(false).print(&resolve, package, &[]).unwrap();
        let mut interface = String::new();
        for line in printer.output.to_string().lines().filter(|line| !line.trim().is_empty()) {
            let items = all.entry(interface.clone()).or_default();
            match (line.len() - line.trim_start().len(), items.last_mut()) {
                (0, _) => interface = format!("{} {line}", resolve.packages[package].name),
                (4.., Some(item)) => *item += line,
                _ if line.trim() == "}" || line.trim().starts_with("use ") => {}
                _ => items.push(line.into()),
            }
        }
    }
    all.retain(|name, _| name.contains(" interface "));
    all
}

#[test]
fn nothing_released_has_changed_and_no_service_has_gained_a_function() {
    let (released, now) = (items("tests/fixtures/wit-0.1.0"), items("wit"));
    assert!(released.len() > 25, "{:?}", released.keys());
    for (interface, items) in &released {
        let changed: Vec<_> = items.iter().filter(|item| !now[interface].contains(item)).collect();
        assert!(changed.is_empty(), "{interface} has changed: {changed:?}");
        // A released provider or wrapper would lack the new function. Add an extension instead.
        if interface.starts_with("cordis:harness") && !interface.contains("interface types") {
            assert_eq!(now[interface].len(), items.len(), "{interface} has grown");
        }
    }
}
