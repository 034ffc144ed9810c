//! No lasting volume and no cluster disappears, unless a plan has named it and had consent.

use std::collections::BTreeSet;

use super::census::{Census, Entry};
use crate::support::*;

/// Judges by the cloud's lists, and by the plans that runs have printed.
#[derive(Default)]
pub struct Ledger {
    /// The ids of what may hold data: it has been attached, or an apply has ended with it.
    precious: BTreeSet<String>,
    /// Deletions go on after a kill, so consent holds for later runs too.
    released: BTreeSet<String>,
}

/// The clusters, the design's own volume, and its lasting disks, which alone are on `ssd`.
fn lasting(census: &Census) -> impl Iterator<Item = (&str, &Json)> {
    census.0.iter().filter_map(|(path, Entry { kind, document, .. })| {
        let is_named = document["name"].as_str().is_some_and(|name| name.ends_with("-v"));
        let is_lasting =
            kind == "clusters" || (kind == "volumes" && (is_named || document["volume_type"] == "ssd"));
        let is_going =
            document["status"].as_str().is_some_and(|status| status.to_lowercase().starts_with("delet"));
        (is_lasting && !is_going).then(|| (path.rsplit('/').next().unwrap(), document))
    })
}

impl Ledger {
    /// What someone has deleted by hand is not kplan's to answer for.
    pub fn before_run(&mut self, census: &Census) {
        self.precious.retain(|id| lasting(census).any(|(other, _)| other == id));
    }

    /// `run` has printed its plans as JSON. The design's `allow_replace` is consent to any replacement of its block.
    #[track_caller]
    pub fn after_run(&mut self, run: &Run, has_consent: bool, census: &Census) {
        let list = |json: &Json| json.as_array().cloned().unwrap_or_default();
        for plan in serde_json::Deserializer::from_str(&run.stdout).into_iter::<Json>().map_while(Result::ok)
        {
            for change in list(&plan["resource_changes"]).iter().map(|one| &one["change"]) {
                let actions = list(&change["actions"]);
                if actions.contains(&json!("delete")) && (has_consent || actions.len() == 2) {
                    self.released.extend(change["before"]["id"].as_str().map(String::from));
                }
            }
            let cascades =
                list(&plan["kplan"]["changes"]).into_iter().flat_map(|one| list(&one["also_deletes"]));
            let named = cascades.filter(|one| has_consent && one["lasting"] == true);
            self.released.extend(named.map(|one| one["id"].as_str().unwrap().to_owned()));
        }
        for id in self.precious.difference(&self.released) {
            assert!(
                lasting(census).any(|(other, _)| other == id),
                "{id} is lost, and no plan with consent has named it\n{run}"
            );
        }
        let may_hold_data =
            |(_, document): &(&str, &Json)| run.status == Some(0) || document["status"] == "in-use";
        self.precious.extend(lasting(census).filter(may_hold_data).map(|(id, _)| id.to_owned()));
    }
}
