//! The running tree, drawn for people and for programs.

use std::{
    collections::{HashMap, HashSet},
    fmt::Write,
};

pub use super::bindings::graph::Format;
use super::{Sandbox, bindings::graph};
use crate::{
    kernel::{Id, Node, State},
    wasm::bindings::{Reply, reply},
};

/// A longer chain of dependents is not indented any further.
const MAX_INDENT: usize = 16;

impl graph::Host for Sandbox {
    fn describe(&mut self, format: Format) -> Reply<String> {
        if !self.granted.graph {
            return reply(Err(self.deny("see the other plugins", "graph: true")));
        }
        reply(Ok(draw(&self.guest.scope.kernel().graph(), format)))
    }
}

/// The text ends with a line break.
pub fn draw(nodes: &[Node], format: Format) -> String {
    match format {
        Format::Tree => tree(nodes),
        Format::Mermaid => mermaid(nodes),
        Format::Json => format!("{:#}\n", serde_json::json!(nodes)),
    }
}

/// Each entry stands once, under the provider of its last import.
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

/// Plugins choose the names of events, and Mermaid would read markup in one.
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
