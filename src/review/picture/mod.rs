//! Pictures of a plan: its architecture as Mermaid, and its dependencies as DOT.

mod architecture;
mod dot;
mod drawing;
mod mermaid;
mod objects;
mod openings;

pub use dot::dependencies;

use crate::plan::Plan;

/// More than this no one can read, and Mermaid is slow to lay out.
const MAX_BOXES: usize = 60;

/// The source of a flowchart, with no backtick in it. `None` when there is nothing to draw.
pub fn mermaid(plan: &Plan) -> Option<String> {
    let drawing = architecture::draw(plan);
    (!drawing.boxes.is_empty()).then(|| mermaid::write(&drawing, MAX_BOXES))
}
