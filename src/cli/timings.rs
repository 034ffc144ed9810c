//! Renders the critical path of an apply, for `--timings`.

use std::time::Duration;

use crate::apply::Leg;
use crate::lang::duration::show;
use crate::lang::printable;

pub fn render(path: &[Leg]) -> String {
    let Some(last) = path.last() else { return String::new() };
    let took = |leg: &Leg| leg.end.saturating_sub(leg.start);
    let between = last.end.saturating_sub(path.iter().map(took).sum::<Duration>());
    let mut text =
        format!("\nCritical path: {}, with {} between operations.\n", show(last.end), show(between));
    text += "   Start     Took  Operation\n";
    for leg in path {
        let operation = printable(&format!("{}: {}", leg.key, leg.verb.forms()[1]));
        text += &format!("{:>8} {:>8}  {operation}\n", show(leg.start), show(took(leg)));
    }
    text
}
