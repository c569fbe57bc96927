//! `eyewall graph`. Nodes are known by number, and names appear only as escaped labels.

use eyewall_runtime::status::{ComponentStatus, Status};

use crate::text::{count, plain};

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
        graph += &format!("    c{id}{open}{}{close}\n", label(&node(status, component)));
    }
    for (from, to, lines) in edges(status) {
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
        graph += &format!("    c{id} [shape={shape}, label={}]\n", label(&node(status, component)));
    }
    for (from, to, lines) in edges(status) {
        graph += &format!("    c{from} -> c{to} [label={}]\n", label(&lines));
    }
    graph + "}\n"
}

fn label(lines: &[String], escape: fn(char) -> String, line_break: &str) -> String {
    let lines: Vec<String> = lines.iter().map(|l| plain(l).chars().map(escape).collect()).collect();
    format!("\"{}\"", lines.join(line_break))
}

/// The lines of its label.
fn node(status: &Status, component: &ComponentStatus) -> [String; 2] {
    let executors = status.executors.iter().filter(|e| e.component == component.name).count();
    let (executors, tasks) = (count(executors, "executor"), count(component.tasks.len(), "task"));
    [component.name.clone(), format!("{executors}, {tasks}")]
}

/// Each subscription's two nodes, and the lines of its label.
fn edges(status: &Status) -> impl Iterator<Item = (usize, usize, Vec<String>)> {
    status.components.iter().enumerate().flat_map(move |(to, bolt)| {
        bolt.inputs.iter().filter_map(move |input| {
            let from = status.components.iter().position(|c| c.name == input.component)?;
            let stream = Some(input.stream.clone()).filter(|stream| stream != "default");
            Some((from, to, stream.into_iter().chain([input.grouping.clone()]).collect()))
        })
    })
}
