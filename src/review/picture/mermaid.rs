//! A drawing as a Mermaid flowchart.

use std::collections::BTreeSet;
use std::fmt::Write;

use itertools::Itertools;

use super::drawing::{Drawing, Item, Line, Shape};
use super::openings::at_most;
use crate::lang::printable;
use crate::review::grouped;

const LONGEST_LINE: usize = 64;
const MAX_LABELS: usize = 4;
const START: &str = "%%{init: {\"flowchart\": {\"wrappingWidth\": 320}}}%%\nflowchart TB\n";

pub(super) fn write(drawing: &Drawing, limit: usize) -> String {
    let kept = drawing.most_relevant(limit);
    let mut text = String::from(START);
    write_boxes(&mut text, drawing, &kept, None, 1);
    if kept.len() < drawing.boxes.len() {
        _ = writeln!(text, "  more[\"and {} more, which are not drawn\"]", drawing.boxes.len() - kept.len());
    }
    let arrows = drawing.arrows.iter().filter(|((from, to, _), _)| kept.contains(from) && kept.contains(to));
    for ((from, to, line), labels) in arrows.take(4 * limit) {
        let arrow = if *line == Line::Traffic { "-->" } else { "-.-" };
        let label = at_most(MAX_LABELS, labels.iter().cloned().collect()).join(", ");
        let label = if label.is_empty() { label } else { format!("|\"{}\"|", escaped(&label)) };
        _ = writeln!(text, "  n{from} {arrow}{label} n{to}");
    }
    for ((name, style), members) in
        grouped(kept.iter().map(|&at| (class(&drawing.boxes[at]), format!("n{at}"))))
    {
        _ = writeln!(text, "  classDef {name} {style}\n  class {} {name}", members.join(","));
    }
    text
}

/// Its name and style. A box has its own ink and a frame is a tint, so both read on a dark page too.
fn class(item: &Item) -> (String, String) {
    let solid = |fill: &str, stroke: &str| format!("fill:{fill},stroke:{stroke},color:#1f2328");
    let tint = |color: &str| format!("fill:{color}22,stroke:{color}");
    let is_frame = matches!(item.shape, Shape::Network | Shape::Subnet | Shape::Cluster);
    match item.color() {
        Some(color) if is_frame => {
            (format!("{}Frame", color.action.name()), tint(color.stroke) + ",stroke-width:2px")
        }
        Some(color) => {
            (color.action.name().to_owned(), solid(color.fill, color.stroke) + ",stroke-width:2px")
        }
        None if item.shape == Shape::Network => ("network".to_owned(), tint("#8c959f")),
        None if is_frame => ("subnet".to_owned(), tint("#54aeff")),
        None => ("plain".to_owned(), solid("#ffffff", "#57606a")),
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
        let (title, outcome) = (escaped(&item.title), item.outcome());
        if kept.iter().any(|&other| drawing.boxes[other].parent == Some(at)) {
            // A frame has room for one line.
            let outcome = outcome.map(|outcome| format!(" ({outcome})")).unwrap_or_default();
            _ = writeln!(text, "{indent}subgraph n{at} [\"{title}{outcome}\"]");
            write_boxes(text, drawing, kept, Some(at), depth + 1);
            _ = writeln!(text, "{indent}end");
            continue;
        }
        let (open, close) = match item.shape {
            Shape::Outside => ("((", "))"),
            Shape::Router => ("{{", "}}"),
            Shape::Address => ("([", "])"),
            Shape::Balancer => ("[[", "]]"),
            Shape::Volumes => ("[(", ")]"),
            Shape::Network | Shape::Subnet | Shape::Cluster | Shape::Servers => ("[", "]"),
        };
        let outcome = outcome.map(|outcome| format!("<i>{outcome}</i>"));
        let lines = item.lines.iter().map(|line| escaped(line)).chain(outcome);
        let label = std::iter::once(format!("<b>{title}</b>")).chain(lines).join("<br>");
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
            // Formulas are looked for after the numbers are read, so a word joiner parts the signs.
            false if rest.starts_with("$$") => escaped.push_str("#36;#8288;"),
            false => _ = write!(escaped, "#{};", u32::from(c)),
        }
    }
    if text.chars().count() > LONGEST_LINE { escaped + "…" } else { escaped }
}
