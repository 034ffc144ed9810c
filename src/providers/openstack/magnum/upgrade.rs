//! Whether moving a cluster to another template does what the edit asks for. Magnum accepts nearly
//! any move, and then takes little more than the version from the new template.

use std::collections::BTreeSet;
use std::fmt;

use super::checks::find_images;
use super::cluster::INHERITED;
use super::labels::VERSION;
use super::{template, templates};
use crate::providers::openstack::prelude::*;

pub const TEMPLATE: &str = "cluster_template_id";
pub const IGNORED: &str = "ignore_template_changes";
/// The distribution of the Heat driver. All others belong to the Cluster API drivers.
const HEAT_DISTRIBUTION: &str = "fedora-coreos";
/// Heat updates the operating system in place from these, and never changes a node's image.
const HEAT_LABELS: [&str; 2] = ["ostree_commit", "ostree_remote"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    major: u32,
    minor: u32,
    patch: u32,
}

impl Version {
    /// Takes `v1.30.2`, `1.30` and `v1.23.3-rancher1`.
    pub fn parse(tag: &str) -> Option<Self> {
        let numbers = tag.strip_prefix('v').unwrap_or(tag).split(['-', '+']).next()?;
        match *numbers.split('.').map(|number| number.parse().ok()).collect::<Option<Vec<_>>>()? {
            [major, minor] => Some(Self { major, minor, patch: 0 }),
            [major, minor, patch] => Some(Self { major, minor, patch }),
            _ => None,
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v{}.{}.{}", self.major, self.minor, self.patch)
    }
}

/// A cluster, as it is and as planned, and the two templates.
struct Upgrade<'a> {
    prior: &'a Value,
    planned: &'a Value,
    old: &'a Value,
    new: &'a Value,
}

/// Why the upgrade must be refused, if it must. `new` is the planned template, if it does not exist yet.
pub async fn problems(
    cloud: &Cloud,
    prior: &Value,
    planned: &Value,
    new: Option<&Value>,
) -> Result<Vec<Problem>> {
    let new = match (new, planned.field(TEMPLATE).as_str()) {
        (Some(new), _) => new.clone(),
        (None, Some(id)) => match template::fetch(cloud, id).await? {
            Some(new) => new,
            None => return Ok(vec![templates().not_found(id).at(TEMPLATE).into()]),
        },
        // Apply asks again.
        (None, None) => return Ok(Vec::new()),
    };
    let old_id = prior.field(TEMPLATE).as_str().unwrap_or_default();
    let old = template::fetch(cloud, old_id).await?.ok_or_else(|| templates().not_found(old_id))?;
    let upgrade = Upgrade { prior, planned, old: &old, new: &new };
    let target = upgrade.target(cloud).await?;
    Ok([upgrade.check_version(&target), upgrade.check_other_changes()].into_iter().flatten().collect())
}

impl Upgrade<'_> {
    fn is_heat(&self) -> bool {
        self.old.field("cluster_distro").as_str() == Some(HEAT_DISTRIBUTION)
    }

    /// The new template's version. magnum-capi-helm has it from the image, and needs no label.
    async fn target(&self, cloud: &Cloud) -> Result<Value> {
        let (labels, image) = (self.new.field("labels"), self.new.field("image"));
        if labels.is_unknown() {
            return Ok(labels.clone());
        }
        if !labels.field(VERSION).is_null() || self.is_heat() {
            return Ok(labels.field(VERSION).clone());
        }
        let Some(image) = image.as_str() else { return Ok(image.clone()) };
        let found = find_images(cloud, image).await?.pop().unwrap_or_default();
        Ok(found.text("kube_version").map_or_else(|| labels.field(VERSION).clone(), Value::from))
    }

    /// Heat goes by the label. A Cluster API driver may leave that as it was, but reports the truth.
    fn running(&self) -> Option<Version> {
        let [label, reported] =
            [self.prior.field("all_labels").field(VERSION), self.prior.field("coe_version")]
                .map(|version| version.as_str().and_then(Version::parse));
        if self.is_heat() { label.or(reported) } else { reported.or(label) }
    }

    fn check_version(&self, target: &Value) -> Option<Problem> {
        let refuse = |headline: String, hint: String| Some(Problem::new(TEMPLATE, headline).hint(hint));
        if target.is_unknown() {
            return None;
        }
        let Some(to) = target.as_str().and_then(Version::parse) else {
            let hint = "Magnum cannot upgrade without one. Give the template a label such as `kube_tag = \"v1.30.2\"`.";
            return refuse("the new template states no Kubernetes version".into(), hint.into());
        };
        let declared = self.planned.field("labels").field(VERSION);
        if !declared.is_null() && !declared.is_unknown() && declared != target {
            let hint = "The upgrade overwrites it. Take `kube_tag` out of the cluster's `labels`, or make the two equal.";
            return refuse("the cluster's `kube_tag` is not the new template's".into(), hint.into());
        }
        let from = self.running()?;
        let next = from.minor.saturating_add(1);
        if to < from {
            let hint =
                "Kubernetes does not support that. Undo the edit, or build a new cluster with `--replace`.";
            refuse(format!("the cluster would be downgraded from {from} to {to}"), hint.into())
        } else if (to.major, to.minor) > (from.major, next) {
            let hint = format!(
                "Kubernetes moves one minor version at a time. Apply a v{}.{next} first.",
                from.major
            );
            refuse(format!("the upgrade from {from} to {to} skips a minor version"), hint)
        } else {
            None
        }
    }

    fn check_other_changes(&self) -> Option<Problem> {
        let ignored = self.planned.field(IGNORED);
        let mut lost = self.lost_settings();
        lost.extend(self.lost_labels());
        lost.retain(|name| !ignored.children().any(|one| one.as_str() == Some(name)));
        if lost.is_empty() || !ignored.is_wholly_known() {
            return None;
        }
        let listed = |quote: char| lost.iter().map(|name| format!("{quote}{name}{quote}")).join(", ");
        let problem = Problem::new(TEMPLATE, "an upgrade would not carry the template's changes to the cluster")
            .detail(format!("The template changes {}, which Magnum applies only to a new cluster.", listed('`')))
            .hint(format!(
                "To build a new cluster and lose this one, name it with `--replace`. To upgrade it without them, add:\n\
                 {IGNORED} = [{}]",
                listed('"')
            ));
        Some(problem)
    }

    fn lost_settings(&self) -> BTreeSet<String> {
        let is_lost = |name: &str| {
            let (old, new) = (self.old.field(name), self.new.field(name));
            // What is left to Magnum's default is judged at apply.
            let is_default =
                new.as_symbol().zip(self.new.field("id").as_symbol()).is_some_and(|(symbol, id)| {
                    symbol.strip_suffix(name).is_some_and(|owner| Some(owner) == id.strip_suffix("id"))
                });
            let own =
                INHERITED.iter().find(|(_, source)| *source == name).map(|(own, _)| self.prior.field(own));
            let is_carried = name == "image" && !self.is_heat();
            old != new && !is_default && !is_carried && own.is_none_or(|own| own == old)
        };
        let frozen = template::SCHEMA
            .block
            .attributes
            .iter()
            .filter(|one| one.forces_replacement && one.name != "labels");
        frozen.map(|one| one.name).filter(|name| is_lost(name)).map(str::to_owned).collect()
    }

    fn lost_labels(&self) -> Vec<String> {
        let (old, new) = (self.old.field("labels"), self.new.field("labels"));
        if self.planned.field("merge_labels").as_bool() == Some(false) {
            return Vec::new();
        }
        if new.is_unknown() {
            return vec!["labels".into()];
        }
        let keys = [old, new].into_iter().flat_map(|labels| labels.as_entries().unwrap_or_default());
        let is_lost = |key: &&str| {
            let is_carried = *key == VERSION || (self.is_heat() && HEAT_LABELS.contains(key));
            let is_moot = self.planned.field("labels").get(key).is_some()
                || self.prior.field("all_labels").field(key) == new.field(key);
            old.field(key) != new.field(key) && !is_carried && !is_moot
        };
        keys.map(|(key, _)| &**key).filter(is_lost).map(|key| format!("labels.{key}")).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;
    use crate::lang::Type;

    /// The headline for the version, and what else is lost.
    fn judge(distribution: &str, cluster: Json, change: Json) -> (Option<String>, Vec<String>) {
        let labels = json!({"kube_tag": "v1.29.4", "calico_tag": "1"});
        let old = json!({"cluster_distro": distribution, "image": "a", "flavor": "small", "labels": labels});
        let over = |mut base: Json, top: Json| {
            base.as_object_mut().unwrap().extend(top.as_object().unwrap().clone());
            Value::from_stored(&base, &Type::Any)
        };
        let cluster =
            over(json!({"flavor": "small", "all_labels": labels, "coe_version": "v1.29.4"}), cluster);
        let (new, old) = (over(old.clone(), change), over(old, json!({})));
        let upgrade = Upgrade { prior: &cluster, planned: &cluster, old: &old, new: &new };
        let version = upgrade.check_version(new.field("labels").field(VERSION));
        (
            version.map(|problem| problem.headline),
            upgrade.lost_settings().into_iter().chain(upgrade.lost_labels()).collect(),
        )
    }

    fn tagged(tag: &str) -> Json {
        json!({"labels": {"kube_tag": tag, "calico_tag": "1"}})
    }

    #[test]
    fn versions_move_up_by_one_minor_at_most() {
        for (tag, refusal) in [
            ("v1.29.4", None),
            ("v1.29.10-rancher1", None),
            ("1.30", None),
            ("v1.29.3", Some("the cluster would be downgraded from v1.29.4 to v1.29.3")),
            ("v1.9.9", Some("the cluster would be downgraded from v1.29.4 to v1.9.9")),
            ("v1.31.0", Some("the upgrade from v1.29.4 to v1.31.0 skips a minor version")),
            ("v2.0.0", Some("the upgrade from v1.29.4 to v2.0.0 skips a minor version")),
            ("latest", Some("the new template states no Kubernetes version")),
        ] {
            assert_eq!(
                judge("fedora-coreos", json!({}), tagged(tag)),
                (refusal.map(String::from), vec![]),
                "{tag}"
            );
        }
    }

    #[test]
    fn a_cluster_api_driver_is_believed_over_a_stale_label() {
        let upgraded_once = || json!({"coe_version": "v1.30.1"});
        assert_eq!(judge("ubuntu", upgraded_once(), tagged("v1.31.0")).0, None);
        assert!(judge("fedora-coreos", upgraded_once(), tagged("v1.31.0")).0.is_some());
    }

    #[test]
    fn only_cluster_api_drivers_carry_an_image() {
        assert_eq!(judge("ubuntu", json!({}), json!({"image": "b"})).1, [""; 0]);
        assert_eq!(judge("fedora-coreos", json!({}), json!({"image": "b"})).1, ["image"]);
    }

    #[test]
    fn what_the_cluster_overrides_is_not_lost() {
        let change = || json!({"flavor": "large", "labels": {"kube_tag": "v1.29.4", "extra": "1"}});
        assert_eq!(judge("ubuntu", json!({}), change()).1, ["flavor", "labels.calico_tag", "labels.extra"]);
        let own = json!({"flavor": "medium", "labels": {"calico_tag": "1"}});
        assert_eq!(judge("ubuntu", own, change()).1, ["labels.extra"]);
    }
}
