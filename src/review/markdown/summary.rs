//! The top of the Markdown page: counts, and what is lost, rebooted or newly open. It is never cut.

use itertools::Itertools;

use super::escape::{clipped, code, prose};
use super::groups::labels;
use crate::plan::digest::Digest;
use crate::plan::{Action, Change, Plan};
use crate::providers::Disruption;
use crate::review::exposure::Opening;
use crate::review::grouped;
use crate::review::text::PLANNED;

const MAX_NAMED: usize = 4;

/// One item for each block and each kind of opening.
pub(super) fn opened(openings: &[(&Change, Opening)]) -> Vec<(String, usize)> {
    let kinds = grouped(openings.iter().map(|(change, opening)| (opening, *change)));
    let items = kinds.into_iter().flat_map(|(opening, changes)| {
        labels(changes)
            .into_iter()
            .map(move |(label, count)| (format!("{} ({})", prose(&opening.text), code(&label)), count))
    });
    items.collect()
}

/// Whether the summary has room to name all of these.
pub(super) fn names_all(items: &[(String, usize)]) -> bool {
    items.len() <= MAX_NAMED
}

pub(super) fn write(
    plan: &Plan,
    opened: &[(String, usize)],
    digest: Option<&Digest>,
    caveat: Option<&str>,
) -> String {
    let mut text = format!("### {}: {}\n\n", code(&plan.stack), counts(plan));
    if plan.diagnostics.has_errors() {
        text += "❌ **This plan cannot be applied.** The errors are below.\n\n";
    }
    let shown = plan.shown();
    let named = |disruption: Disruption, action: Option<Action>| {
        let is_hit = |change: &&Change| {
            change.action != Action::Nothing
                && change.disruption == disruption
                && action.is_none_or(|one| one == change.action)
        };
        let names = labels(shown.iter().copied().filter(is_hit)).into_iter();
        names.map(|(label, count)| (code(&label), count)).collect::<Vec<_>>()
    };
    let alarms = [
        ("🛑 **Loses data:**", named(Disruption::Data, None)),
        ("🔥 **Loses nodes:**", named(Disruption::Node, None)),
        ("🔁 **Reboots:**", named(Disruption::Reboot, None)),
        ("⏏️ **Drains:**", named(Disruption::Drain, None)),
        ("🔃 **Restarts:**", named(Disruption::Restart, None)),
        ("🌐 **Newly open to the world:**", opened.to_vec()),
        ("➖ **Deletes:**", named(Disruption::Nothing, Some(Action::Delete))),
        ("♻️ **Replaces:**", named(Disruption::Nothing, Some(Action::Replace))),
    ];
    let raised = alarms.iter().filter(|(_, items)| !items.is_empty());
    let lines: String = raised.map(|(title, items)| alarm(title, items)).collect();
    if !lines.is_empty() {
        text += &(lines + "\n");
    } else if plan.has_changes() {
        text += "✅ Nothing is lost, rebooted or newly open to the world.\n\n";
    }
    if plan.partial {
        text += "⚠️ Only what `--target` names, and what that needs, has been planned.\n\n";
    }
    text.extend(caveat.map(|caveat| format!("ℹ️ {}\n\n", prose(caveat))));
    let short = |name: &str| code(&clipped(name, 64));
    let projects = plan
        .baseline
        .tenancies
        .values()
        .map(|one| format!("Project {} in {}", short(&one.project_name), short(&one.region)));
    let mut facts = projects.sorted().dedup().take(MAX_NAMED).collect_vec();
    facts.extend(digest.map(|digest| format!("Digest `{digest}`")));
    if !facts.is_empty() {
        text += &format!("{}\n\n", facts.join(" · "));
    }
    text
}

fn counts(plan: &Plan) -> String {
    if !plan.has_changes() {
        return "No changes.".into();
    }
    let counts = plan.counts();
    let nonzero = counts.listed(PLANNED).filter(|(count, _)| *count > 0);
    match nonzero.map(|(count, word)| format!("{count} {word}")).join(", ") {
        none if none.is_empty() => "only outputs change".into(),
        counts if plan.destroy => format!("destroy, {counts}"),
        counts => counts,
    }
}

fn alarm(title: &str, items: &[(String, usize)]) -> String {
    let mut names: Vec<_> = items.iter().take(MAX_NAMED).map(|(name, _)| name.clone()).collect();
    let more: usize = items.iter().skip(MAX_NAMED).map(|(_, count)| count).sum();
    names.extend((more > 0).then(|| format!("and {more} more")));
    format!("- {title} {}\n", names.join(", "))
}
