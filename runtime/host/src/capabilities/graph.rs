//! The `graph` capability, which lets a plugin inspect the other plugins, and the rendering of the
//! plugin graph as a text tree, Mermaid or JSON.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    fmt::Write,
    sync::Arc,
};

pub use super::bindings::graph::Format;
use super::{Sandbox, bindings::graph};
use crate::wasm::bindings::{Reply, reply};
use cordis_kernel::{Id, Kernel, Node, Result, Spec, State, Status};

/// A longer chain of dependents is not indented any further.
const MAX_INDENT: usize = 16;

impl Sandbox {
    fn visible_kernel(&self) -> Result<&Kernel> {
        if !self.granted.graph {
            return Err(self.deny("see the other plugins", "graph: true"));
        }
        Ok(self.guest.scope.kernel())
    }
}

impl graph::Host for Sandbox {
    fn consumers(&mut self, service: String) -> Reply<Vec<graph::Consumer>> {
        let describe = |(status, spec): (Status, Arc<Spec>)| graph::Consumer {
            id: status.id.to_string(),
            down: (status.state != State::Active)
                .then(|| status.reason.unwrap_or_else(|| format!("it is {}", status.state))),
            position: status.position.try_into().unwrap_or(u32::MAX),
            realms: spec.realms.clone(),
            origins: origins(&spec),
        };
        let found = self.visible_kernel().map(|k| k.consumers(self.guest.scope.id(), &service));
        reply(found.map(|found| found.into_iter().map(describe).collect()))
    }

    fn describe(&mut self, format: Format) -> Reply<String> {
        reply(self.visible_kernel().map(|kernel| draw(&kernel.graph(), format)))
    }
}

fn origins(spec: &Spec) -> Vec<String> {
    let grants: serde_json::Value = spec.grants.parse().unwrap_or_default();
    let urls = grants["http"].as_array().into_iter().flatten().filter_map(|g| g["url"].as_str());
    let origin = |url: &str| {
        url::Url::parse(url).map_or_else(|_| url.into(), |url| url.origin().ascii_serialization())
    };
    urls.map(origin).collect::<BTreeSet<_>>().into_iter().collect()
}

/// Renders `nodes` in the given `format`. The text ends with a line break.
pub fn draw(nodes: &[Node], format: Format) -> String {
    match format {
        Format::Tree => tree(nodes),
        Format::Mermaid => mermaid(nodes),
        Format::Json => format!("{:#}\n", serde_json::json!(nodes)),
    }
}

/// Renders an indented tree. Each entry appears once, under the provider of its last import that
/// has a provider.
fn tree(nodes: &[Node]) -> String {
    let mut below: HashMap<Option<&Id>, Vec<&Node>> = HashMap::new();
    for node in nodes.iter().rev() {
        below
            .entry(node.injects.iter().rev().find_map(|(_, provider)| provider.as_ref()))
            .or_default()
            .push(node);
    }
    let mut text = String::new();
    let mut stack: Vec<(&Node, usize)> =
        below.remove(&None).into_iter().flatten().map(|node| (node, 0)).collect();
    while let Some((node, depth)) = stack.pop() {
        let (Node { status, name, .. }, indent) = (node, "│ ".repeat(depth.min(MAX_INDENT)));
        let _ = writeln!(text, "{indent}{} ({name}) {}", status.id, status.state);
        let injects = node.injects.iter().map(|(service, provider)| {
            format!("{service} from {}", provider.as_deref().unwrap_or("nobody"))
        });
        let rows = [
            ("because", status.reason.iter().cloned().collect()),
            ("realms", node.realms.clone()),
            ("provides", node.provides.clone()),
            ("injects", injects.collect()),
            ("listens", node.listeners.clone()),
            ("effects", node.effects.clone()),
        ];
        for (label, items) in rows.iter().filter(|(_, items)| !items.is_empty()) {
            let _ = writeln!(text, "{indent}│  {label:<8} {}", items.join(", ").replace('\n', " "));
        }
        stack.extend(
            below.remove(&Some(&status.id)).into_iter().flatten().map(|node| (node, depth + 1)),
        );
    }
    text
}

/// Arrows lead from a consumer to its provider.
fn mermaid(nodes: &[Node]) -> String {
    let index: HashMap<&Id, usize> = nodes.iter().map(|node| &node.status.id).zip(0..).collect();
    let mut text = String::from("flowchart LR\n  classDef down stroke:#c00,stroke-dasharray:4\n");
    for (node, at) in nodes.iter().zip(0..) {
        let Node { status, listeners, effects, .. } = node;
        let mut heard = HashSet::new();
        let events = listeners
            .iter()
            .filter(|event| heard.insert(*event))
            .map(|event| format!("<br>on {}", label(event)));
        let class = if status.state == State::Active { "" } else { ":::down" };
        let (id, events) = (label(&status.id), events.collect::<String>());
        let _ = writeln!(
            text,
            "  n{at}[\"{id}<br>{}, {} effects{events}\"]{class}",
            status.state,
            effects.len()
        );
        for (service, provider) in &node.injects {
            if let Some(to) = provider.as_ref().and_then(|id| index.get(id)) {
                let _ = writeln!(text, "  n{at} -->|\"{}\"| n{to}", label(service));
            }
        }
    }
    text
}

/// Escapes `text` for a Mermaid label. Plugins choose their own event names, and Mermaid would
/// otherwise interpret markup in them.
fn label(text: &str) -> String {
    let escape = |c: char| {
        if c.is_alphanumeric() || " -_./:@".contains(c) {
            c.to_string()
        } else {
            format!("#{};", u32::from(c))
        }
    };
    text.chars().map(escape).collect()
}
