//! A drawing as a Mermaid flowchart.

use std::collections::BTreeSet;
use std::fmt::Write;

use super::drawing::{Drawing, Form, Item, Line, PAINTS};
use super::openings::at_most;
use crate::lang::printable;

const LONGEST_LINE: usize = 64;
const MOST_LABELS: usize = 4;
/// Every colour is stated, so that the picture reads the same on a dark page.
const INK: &str = "color:#1f2328";
const PLAIN: [(&str, &str); 3] = [
    ("network", "fill:#f6f8fa,stroke:#8c959f"),
    ("subnet", "fill:#ddf4ff,stroke:#54aeff"),
    ("plain", "fill:#ffffff,stroke:#57606a"),
];

pub(super) fn write(drawing: &Drawing, limit: usize) -> String {
    let kept = drawing.most_telling(limit);
    let mut text = String::from("flowchart TB\n");
    write_boxes(&mut text, drawing, &kept, None, 1);
    if kept.len() < drawing.boxes.len() {
        _ = writeln!(text, "  more[\"and {} more, which are not drawn\"]", drawing.boxes.len() - kept.len());
    }
    let arrows = drawing.arrows.iter().filter(|((from, to, _), _)| kept.contains(from) && kept.contains(to));
    for ((from, to, line), labels) in arrows.take(4 * limit) {
        let arrow = if *line == Line::Traffic { "-->" } else { "-.-" };
        let label = at_most(MOST_LABELS, labels.iter().cloned().collect()).join(", ");
        let label = if label.is_empty() { label } else { format!("|\"{}\"|", escaped(&label)) };
        _ = writeln!(text, "  n{from} {arrow}{label} n{to}");
    }
    let plain = PLAIN.iter().map(|(class, style)| (*class, (*style).to_owned()));
    let painted = PAINTS.iter().map(|paint| {
        (paint.action.name(), format!("fill:{},stroke:{},stroke-width:2px", paint.fill, paint.stroke))
    });
    for (name, style) in plain.chain(painted) {
        let members: Vec<_> =
            kept.iter().filter(|&&at| class(&drawing.boxes[at]) == name).map(|at| format!("n{at}")).collect();
        if !members.is_empty() {
            _ = writeln!(text, "  classDef {name} {style},{INK}\n  class {} {name}", members.join(","));
        }
    }
    text
}

fn class(item: &Item) -> &'static str {
    match (item.paint(), item.form) {
        (Some(paint), _) => paint.action.name(),
        (None, Form::Network) => "network",
        (None, Form::Subnet | Form::Cluster) => "subnet",
        (None, _) => "plain",
    }
}

fn write_boxes(
    text: &mut String,
    drawing: &Drawing,
    kept: &BTreeSet<usize>,
    parent: Option<usize>,
    depth: usize,
) {
    let indent = "  ".repeat(depth);
    for &at in kept.iter().filter(|&&at| drawing.boxes[at].parent == parent) {
        let item = &drawing.boxes[at];
        let (title, fate) = (escaped(&item.title), item.fate());
        if kept.iter().any(|&other| drawing.boxes[other].parent == Some(at)) {
            // A frame has room for one line.
            let fate = fate.map(|fate| format!(" ({fate})")).unwrap_or_default();
            _ = writeln!(text, "{indent}subgraph n{at} [\"{title}{fate}\"]");
            write_boxes(text, drawing, kept, Some(at), depth + 1);
            _ = writeln!(text, "{indent}end");
            continue;
        }
        let (open, close) = match item.form {
            Form::Outside => ("((", "))"),
            Form::Router => ("{{", "}}"),
            Form::Address => ("([", "])"),
            Form::Balancer => ("[[", "]]"),
            Form::Volumes => ("[(", ")]"),
            Form::Network | Form::Subnet | Form::Cluster | Form::Servers => ("[", "]"),
        };
        let lines =
            item.lines.iter().map(|line| escaped(line)).chain(fate.map(|fate| format!("<i>{fate}</i>")));
        let label = std::iter::once(format!("<b>{title}</b>")).chain(lines).collect::<Vec<_>>().join("<br>");
        _ = writeln!(text, "{indent}n{at}{open}\"{label}\"{close}");
    }
}

/// Inside quotes Mermaid still reads HTML, Markdown, formulas and icons. It reads none of them in
/// a character that is given by its number.
fn escaped(text: &str) -> String {
    let text = printable(text);
    let mut escaped = String::new();
    for (at, c) in text.char_indices().take(LONGEST_LINE) {
        let rest = &text[at..];
        // The first is a keyword anywhere in a line, and the second starts a link.
        let is_plain = match c {
            _ if rest.starts_with("direction") || rest.to_ascii_lowercase().starts_with("www.") => false,
            ':' => rest.starts_with(": "),
            _ => c.is_alphanumeric() || " .,-/?×‹›".contains(c),
        };
        match is_plain {
            true => escaped.push(c),
            false => _ = write!(escaped, "#{};", u32::from(c)),
        }
    }
    if text.chars().count() > LONGEST_LINE { escaped + "…" } else { escaped }
}
