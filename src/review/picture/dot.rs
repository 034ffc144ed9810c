//! The instances of a plan and what each waits for, as a Graphviz graph.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use petgraph::algo::toposort;
use petgraph::algo::tred::{dag_to_toposorted_adjacency_list, dag_transitive_reduction_closure};
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{EdgeRef, IntoEdgeReferences};

use super::drawing::COLORS;
use crate::graph::{Address, Mode, ModulePath};
use crate::lang::printable;
use crate::plan::{Change, Plan};

/// An arrow leads from an instance to one that waits for it, unless other arrows lead there too.
pub fn dependencies(plan: &Plan) -> String {
    let mut changes: Vec<_> = plan.changes.iter().filter(|change| change.key.deposed.is_none()).collect();
    changes.sort_by_key(|change| change.address());
    let mut text = String::from(
        "digraph kplan {\n  rankdir = LR\n  graph [fontname = Helvetica, color = gray60, labeljust = l]\n  \
         node [fontname = Helvetica, shape = box, style = \"rounded,filled\", fillcolor = white]\n  \
         edge [color = gray40]\n",
    );
    for (number, module) in changes.chunk_by(|a, b| a.address().module == b.address().module).enumerate() {
        let path = &module[0].address().module;
        if path.is_root() {
            module.iter().for_each(|change| _ = writeln!(text, "  {}", node(change)));
            continue;
        }
        _ = writeln!(text, "  subgraph cluster_{number} {{\n    label = \"{}\"", escaped(path));
        module.iter().for_each(|change| _ = writeln!(text, "    {}", node(change)));
        text.push_str("  }\n");
    }
    for (from, to) in reduced(edges(plan, &changes)) {
        let [from, to] = [from, to].map(|at| escaped(changes[at].address()));
        _ = writeln!(text, "  \"{from}\" -> \"{to}\"");
    }
    text + "}\n"
}

fn node(change: &Change) -> String {
    let address = change.address();
    let label = escaped(Address { module: ModulePath::default(), ..address.clone() });
    let look = match COLORS.iter().find(|color| color.action == change.action) {
        Some(color) => format!(
            "\\nto {}\", fillcolor = \"{}\", color = \"{}\"",
            color.action.name(),
            color.fill,
            color.stroke
        ),
        None if address.mode == Mode::Data => "\", style = \"rounded,dashed\"".to_owned(),
        None => "\"".to_owned(),
    };
    format!("\"{}\" [label = \"{label}{look}]", escaped(address))
}

/// Those of the config and of providers and, for what has no config any more, those in state.
fn edges(plan: &Plan, changes: &[&Change]) -> BTreeSet<(usize, usize)> {
    let positions: BTreeMap<_, _> =
        changes.iter().enumerate().map(|(at, change)| (change.address(), at)).collect();
    let mut edges = BTreeSet::new();
    for (to, change) in changes.iter().enumerate() {
        let record = plan.record_of(change).filter(|_| change.after.is_none());
        let needed = (change.needs.iter().map(|&other| plan.changes[other].address()))
            .chain(&change.dependencies)
            .chain(record.into_iter().flat_map(|record| &record.dependencies));
        edges.extend(needed.filter_map(|address| Some((*positions.get(address)?, to))));
    }
    edges
}

fn reduced(edges: BTreeSet<(usize, usize)>) -> BTreeSet<(usize, usize)> {
    let graph = DiGraph::<(), ()>::from_edges(edges.iter().map(|&(from, to)| (from as u32, to as u32)));
    let Ok(order) = toposort(&graph, None) else { return edges };
    let (sorted, _) = dag_to_toposorted_adjacency_list::<_, NodeIndex>(&graph, &order);
    let (reduction, _) = dag_transitive_reduction_closure(&sorted);
    let original = |node: NodeIndex| order[node.index()].index();
    reduction.edge_references().map(|edge| (original(edge.source()), original(edge.target()))).collect()
}

/// For between quotes, where Graphviz reads backslashes and HTML's entities.
fn escaped(name: impl ToString) -> String {
    printable(&name.to_string()).replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}
