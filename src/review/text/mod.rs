//! Renders a plan as text for a terminal.

mod diff;
mod page;

pub(super) use page::{LineKind, PatchLine};
use page::{Page, Sign};

use crate::lang::Value;
use crate::plan::{Action, Change, Plan, Rollout, without_login};
use crate::providers::Disruption;

pub(super) const PLANNED: [&str; 7] =
    ["to create", "to update", "to replace", "to delete", "to import", "to move", "to forget"];

pub fn render(plan: &Plan, color: bool) -> String {
    let mut page = Page::new(color);
    let changes = plan.has_changes();
    if changes {
        page.heading(&format!("Changes to the stack \"{}\"{}:", plan.stack, projects(plan)));
        plan.shown().into_iter().for_each(|change| write_change(&mut page, change));
        write_outputs(&mut page, plan);
        write_rollouts(&mut page, plan);
    } else if plan.destroy {
        page.heading("No changes. There is nothing to destroy.");
    } else {
        page.heading(&format!("No changes. The stack \"{}\" matches its config.", plan.stack));
    }
    write_notes(&mut page, plan);
    if changes {
        page.blank();
        page.heading(&format!("Plan: {}.", plan.counts().sentence(PLANNED)));
        write_disruptions(&mut page, plan);
    }
    page.finish()
}

/// Named values in the layout of a plan, with no signs.
pub fn render_values<'a>(values: impl IntoIterator<Item = (&'a str, &'a Value)>, depth: usize) -> String {
    let mut page = Page::new(false);
    diff::Diff::new(&mut page, &[], None).listing(depth, values);
    page.finish()
}

/// Named values, each with what it was and what it becomes.
pub fn render_changes<'a>(
    values: impl Iterator<Item = (&'a str, Option<&'a Value>, Option<&'a Value>)>,
    color: bool,
) -> String {
    let mut page = Page::new(color);
    diff::Diff::new(&mut page, &[], None).changes(0, values);
    page.finish()
}

/// One value in the same layout.
pub fn render_value(value: &Value) -> String {
    let mut page = Page::new(false);
    diff::Diff::new(&mut page, &[], None).whole(Sign::Bare, 0, "", value, "");
    page.finish()
}

/// One value on one line.
pub fn inline(value: &Value) -> String {
    diff::Diff::new(&mut Page::new(false), &[], None).inline(value)
}

/// What a plan shows of one change, as the lines of a patch.
pub(super) fn patch(change: &Change) -> Vec<PatchLine> {
    Page::patch(|page| write_change(page, change))
}

fn projects(plan: &Plan) -> String {
    let mut projects: Vec<_> = plan
        .baseline
        .tenancies
        .values()
        .map(|one| format!("project {}, {}", one.project_name, one.region))
        .collect();
    projects.sort();
    projects.dedup();
    if projects.is_empty() { String::new() } else { format!(" ({})", projects.join("; ")) }
}

fn write_change(page: &mut Page, change: &Change) {
    let (symbol, sign, outcome) = match change.action {
        Action::Create => ("+", Sign::Add, "will be created"),
        Action::Read => ("<=", Sign::Change, "will be read during apply"),
        Action::Update => ("~", Sign::Change, "will be updated in place"),
        Action::Replace if change.create_first => {
            ("+/-", Sign::Remove, "will be replaced, the new one first")
        }
        Action::Replace => ("-/+", Sign::Remove, "will be replaced, the old one first"),
        Action::Delete => ("-", Sign::Remove, "will be deleted"),
        Action::Forget => (".", Sign::Change, "will be forgotten, and left in place"),
        Action::Nothing if change.history.imported.is_some() => ("<-", Sign::Add, "will be imported"),
        Action::Nothing => ("->", Sign::Change, "has a new address"),
    };
    let disrupts = match change.disruption {
        Disruption::Nothing => String::new(),
        other => format!(" ({})", other.effect()),
    };
    page.blank();
    page.title(symbol, sign, &change.key.to_string(), &format!("{outcome}{disrupts}"));
    let history = &change.history;
    let drift = (change.action == Action::Update && !history.drifted.is_empty())
        .then(|| format!("changed outside kplan: {}", history.drifted.join(", ")));
    let imported = history.imported.iter().filter(|_| !change.schema.state_only);
    history.moved_from.iter().for_each(|old| page.comment(1, &format!("moved from {old}")));
    imported.for_each(|id| page.comment(1, &format!("imported from {id}")));
    change.causes.iter().for_each(|cause| page.cause(cause));
    let remarks = drift
        .into_iter()
        .chain(change.inherited.iter().map(|(path, _)| format!("keeps the old one's `{path}`")))
        .chain(change.cascades.iter().map(|one| format!("also deletes {}", one.what)));
    remarks.for_each(|remark| page.comment(1, &remark));
    let shown =
        |value: &Option<Value>| value.as_ref().map(|value| without_login(&change.schema.block, value));
    let (before, after) = (shown(&change.before), shown(&change.after));
    let own = change.address().to_string();
    let mut diff = diff::Diff::new(page, &change.forced_by, Some(&own));
    match change.action {
        Action::Forget | Action::Nothing => diff.object(1, before.as_ref(), before.as_ref()),
        _ => diff.object(1, before.as_ref(), after.as_ref()),
    }
}

fn write_outputs(page: &mut Page, plan: &Plan) {
    if plan.outputs.is_empty() {
        return;
    }
    page.blank();
    page.heading("Outputs:");
    let pairs =
        plan.outputs.iter().map(|output| (&*output.name, output.before.as_ref(), output.after.as_ref()));
    diff::Diff::new(page, &[], None).changes(0, pairs);
}

fn write_rollouts(page: &mut Page, plan: &Plan) {
    for rollout in &plan.rollouts {
        page.blank();
        let Rollout { name, before, least, after, .. } = rollout;
        page.heading(&format!(
            "Rollout of {name}: {before} in service, never fewer than {least}, {after} at the end."
        ));
        let mut previous = Vec::new();
        for (number, batch) in rollout.batches.iter().enumerate() {
            for unit in batch {
                let lead = plan.changes[unit.lead].address();
                let own_key = lead.key.to_string();
                let pattern: Vec<_> =
                    unit.steps.iter().map(|step| step.to_string().replace(&own_key, "")).collect();
                let title = format!("Batch {}: {lead}", number + 1);
                if pattern == previous && pattern.len() > 1 {
                    page.paragraph(&format!("{title}, by the same steps"));
                } else {
                    let steps =
                        unit.steps.iter().enumerate().map(|(at, step)| format!("\n{:>2}. {step}", at + 1));
                    page.paragraph(&(title + &steps.collect::<String>()));
                }
                previous = pattern;
            }
        }
    }
}

fn write_notes(page: &mut Page, plan: &Plan) {
    let partial =
        "Only what `--target` names, and what that needs, has been planned. Outputs stay as they are.";
    let notes = plan.notes.iter().map(|(subject, note)| format!("{subject}: {note}"));
    for (position, note) in notes.chain(plan.partial.then(|| partial.to_owned())).enumerate() {
        if position == 0 {
            page.blank();
            page.heading("Notes:");
        }
        page.paragraph(&note);
    }
}

fn write_disruptions(page: &mut Page, plan: &Plan) {
    let kinds = [
        (Disruption::Data, "Loses data"),
        (Disruption::Node, "Loses a node"),
        (Disruption::Reboot, "Reboots"),
        (Disruption::Drain, "Drains"),
        (Disruption::Restart, "Restarts"),
    ];
    for (disruption, label) in kinds {
        const NAMED: usize = 3;
        let hit: Vec<_> = plan
            .shown()
            .into_iter()
            .filter(|change| change.action != Action::Nothing && change.disruption == disruption)
            .collect();
        let mut names: Vec<_> = hit.iter().take(NAMED).map(|change| change.key.to_string()).collect();
        names.extend((hit.len() > NAMED).then(|| format!("and {} more", hit.len() - NAMED)));
        if !names.is_empty() {
            page.alarm(&format!("{label}: {}", names.join(", ")));
        }
    }
}
