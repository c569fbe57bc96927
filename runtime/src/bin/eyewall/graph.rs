//! `eyewall graph`. Nodes are identified by number, so users' names appear only in escaped labels.

use eyewall_runtime::status::{ComponentStatus, Status};

use crate::text::{self, count};

/// A bolt's subscription to a stream. Its ends are indexes into `Status::components`.
struct Edge {
    from: usize,
    to: usize,
    /// The lines of its label.
    lines: Vec<String>,
}

pub fn mermaid(status: &Status) -> String {
    // Mermaid reads both HTML and Markdown in a label, so all other punctuation becomes an entity.
    let escape = |c: char| match c {
        ' ' | ',' | '-' => c.to_string(),
        _ if c.is_ascii_punctuation() => format!("#{};", u32::from(c)),
        _ => c.to_string(),
    };
    let label = |lines: &[String]| label(lines, escape, "<br>");
    let mut graph = "flowchart LR\n".to_owned();
    for (id, component) in status.components.iter().enumerate() {
        let (open, close) = if component.is_spout { ("([", "])") } else { ("[", "]") };
        graph += &format!("    c{id}{open}{}{close}\n", label(&node_lines(status, component)));
    }
    for Edge { from, to, lines } in edges(status) {
        graph += &format!("    c{from} -->|{}| c{to}\n", label(&lines));
    }
    graph
}

pub fn dot(status: &Status) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        '&' => "&amp;".to_owned(),
        _ => c.to_string(),
    };
    let label = |lines: &[String]| label(lines, escape, "\\n");
    let mut graph = "digraph {\n    rankdir=LR\n".to_owned();
    for (id, component) in status.components.iter().enumerate() {
        let shape = if component.is_spout { "ellipse" } else { "box" };
        graph += &format!(
            "    c{id} [shape={shape}, label={}]\n",
            label(&node_lines(status, component))
        );
    }
    for Edge { from, to, lines } in edges(status) {
        graph += &format!("    c{from} -> c{to} [label={}]\n", label(&lines));
    }
    graph + "}\n"
}

/// Joins the lines into one quoted label.
fn label(lines: &[String], escape: fn(char) -> String, line_break: &str) -> String {
    let escape_line = |line: &String| text::escape(line).chars().map(escape).collect();
    let lines: Vec<String> = lines.iter().map(escape_line).collect();
    format!("\"{}\"", lines.join(line_break))
}

/// The lines of a component's label.
fn node_lines(status: &Status, component: &ComponentStatus) -> [String; 2] {
    let executors = status.executors.iter().filter(|e| e.component == component.name).count();
    let sizes =
        format!("{}, {}", count(executors, "executor"), count(component.tasks.len(), "task"));
    [component.name.clone(), sizes]
}

fn edges(status: &Status) -> Vec<Edge> {
    let mut edges = Vec::new();
    for (to, bolt) in status.components.iter().enumerate() {
        for input in &bolt.inputs {
            let source = status.components.iter().position(|c| c.name == input.component);
            let Some(from) = source else { continue };
            let mut lines = Vec::new();
            if input.stream != "default" {
                lines.push(input.stream.clone());
            }
            lines.push(input.grouping.clone());
            edges.push(Edge { from, to, lines });
        }
    }
    edges
}
