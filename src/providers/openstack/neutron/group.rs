//! `openstack_security_group`.
//!
//! A rule in the group is one of four kinds: a `rule` block, which bears the group's marker or is
//! the same as a known one; an `openstack_security_group_rule` of this stack; a default rule, which
//! the group came with; or somebody else's.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;

use super::{rule, rules, security_groups};
use crate::providers::locked;
use crate::providers::openstack::api::Marking;
use crate::providers::openstack::attributes::{description, exclusive, name, tags};
use crate::providers::openstack::lifecycle::marker_of;
use crate::providers::openstack::prelude::*;
use crate::providers::openstack::shared_list::{EXCLUSIVE, left_alone};

pub const RULE: &str = "rule";
pub const NO_DEFAULTS: &str = "delete_default_rules";
/// A private note: the rules that the group came with, which the cloud's operator chooses.
const DEFAULTS: &str = "default_rules";
/// A private note: the ids of the group's rule resources that were imported, and so have no marker.
/// Only a refresh can tell them, and a saved plan is applied without one.
const IMPORTED: &str = "imported_rules";
/// How many default rules a group has on most clouds.
const USUAL_DEFAULTS: u64 = 2;

pub struct Group;

#[async_trait]
impl Resource for Group {
    fn schema(&self) -> Schema {
        let block = Block::new(rule::attributes()).refined_by(rule::refine);
        let attributes = vec![
            name(),
            description(),
            tags(),
            Attribute::block(RULE, Nesting::Set, block, "The traffic that it admits.").means(Meaning::Rules),
            Attribute::bool(
                NO_DEFAULTS,
                "Delete the rules that a new group comes with, which usually admit all egress.",
            )
            .default(false),
            exclusive(
                "Remove the rules and tags that others add. Default rules and this stack's rule resources stay.",
            ),
            Attribute::bool("stateful", "Whether replies are admitted without a rule.").optional_computed(),
        ];
        Schema {
            claims: Some(claims),
            cycle_hints: Some(CycleHints {
                to_itself: "For a rule that admits the group's own members, write `self = true`.",
                to_others: "Move one of these rules into an `openstack_security_group_rule`, which is made after both groups.",
            }),
            ..Schema::new("openstack_security_group", "A firewall for ports.", attributes)
                .component(Component::Firewall)
        }
    }

    fn collection(&self, _: &Attributes) -> Collection {
        security_groups()
    }

    fn mapping(&self) -> Mapping {
        Mapping { renamed: &[], local: &[RULE, NO_DEFAULTS] }
    }

    async fn decode(&self, cx: Context<'_>, found: Found<'_>, observed: &mut Observed) -> Result<()> {
        let Found { document: group, known } = found;
        let held = ExistingRule::all(cx, group, marker_of(&observed.object).as_ref(), known);
        let imported = held.iter().filter(|one| one.kind == Kind::Imported).map(|one| one.id);
        observed.object.private.insert(IMPORTED.into(), Json::from_iter(BTreeSet::from_iter(imported)));
        // Of an imported or recovered group, they can only be guessed.
        let guessed = || {
            held.iter()
                .filter(|one| !one.is_resource() && rule::is_open_egress(&one.rule))
                .map(|one| &one.rule)
                .cloned()
                .collect()
        };
        let defaults = known.private.get(DEFAULTS).cloned().unwrap_or_else(guessed);
        observed.object.private.insert(DEFAULTS.into(), defaults);
        let (listed, defaults) = (
            by_key(known.items(RULE), group.id()),
            by_key(observed.object.private.items(DEFAULTS), group.id()),
        );
        let (mut ours, mut theirs, mut has_defaults) = (Vec::new(), Vec::new(), false);
        for one in held.iter().filter(|one| !one.is_resource()) {
            match listed.get(&one.key) {
                Some(known) => ours.push(rule::with_remote_of(&one.rule, *known)),
                None if defaults.contains_key(&one.key) => has_defaults = true,
                None if one.kind == Kind::Block || known.flag(EXCLUSIVE) => ours.push(one.rule.clone()),
                None => theirs.push(rule::describe(&one.rule)),
            }
        }
        let lost = defaults
            .iter()
            .filter(|(key, _)| !known.flag(NO_DEFAULTS) && !held.iter().any(|one| one.key == **key));
        let lost: Vec<_> = lost
            .map(|(_, rule)| format!("Its default rule `{}` was deleted.", rule::describe(rule)))
            .collect();
        let no_defaults = if known.flag(NO_DEFAULTS) { !has_defaults } else { !lost.is_empty() };
        // The plan that imports a group may go on to import its rules.
        let is_being_imported =
            !known.private.contains_key(DEFAULTS) && marker_of(&observed.object).is_none();
        let theirs = left_alone("rules", theirs).filter(|_| !is_being_imported);
        observed.notes.extend(lost.into_iter().chain(theirs));
        observed.object.set_all(json!({RULE: ours, NO_DEFAULTS: no_defaults}));
        Ok(())
    }

    async fn create(&self, cx: Context<'_>, planned: &Attributes, operation: &Operation) -> Result<Object> {
        let body = lifecycle::body(cx, None, planned);
        let group = lifecycle::post(cx, &security_groups(), body, planned, operation).await?;
        let mut bare = Object::default();
        bare.private
            .insert(DEFAULTS.into(), group.items("security_group_rules").iter().map(rule::decode).collect());
        self.set_rules(cx, group, &bare, planned).await
    }

    async fn update(&self, cx: Context<'_>, update: Update<'_>) -> Result<Object> {
        let Update { prior, planned, .. } = update;
        let group = lifecycle::put(cx, update).await?;
        self.set_rules(cx, group, prior, planned).await
    }

    async fn usage(&self, _: Context<'_>, group: &Value) -> Result<Usage> {
        Ok(vec![
            (Quota::GROUPS, 1),
            (Quota::RULES, group.field(RULE).children().count() as u64 + USUAL_DEFAULTS),
        ])
    }

    fn freed_last(&self, prior: &Value, planned: &Value) -> Usage {
        let kept: BTreeSet<_> = claims(planned).into_iter().map(|claim| claim.key).collect();
        vec![(Quota::RULES, claims(prior).iter().filter(|claim| !kept.contains(&claim.key)).count() as u64)]
    }

    async fn check(&self, _: Context<'_>, peer: &Peer<'_>, _: &[Peer<'_>]) -> Result<Vec<Problem>> {
        let is_taken = peer
            .newly("name")
            .and_then(Value::as_str)
            .is_some_and(|name| name.eq_ignore_ascii_case("default"));
        let problem = Problem::new("name", "every project has a group named `default` already")
            .hint("Choose another name, look it up with a `data` block, or import it.");
        Ok(Vec::from_iter(is_taken.then_some(problem)))
    }
}

impl Group {
    /// Adds before it deletes, so that traffic which both old and new rules admit is never dropped.
    async fn set_rules(
        &self,
        cx: Context<'_>,
        group: Json,
        prior: &Object,
        planned: &Attributes,
    ) -> Result<Object> {
        let (id, marker) = (group.id(), Marking::Description.find(&group).or_else(|| marker_of(prior)));
        let held = ExistingRule::all(cx, &group, marker.as_ref(), prior);
        let [before, listed, defaults] =
            [prior.items(RULE), planned.items(RULE), prior.private.items(DEFAULTS)]
                .map(|rules| by_key(rules, id));
        let mut wanted = if planned.flag(NO_DEFAULTS) { BTreeMap::new() } else { defaults.clone() };
        wanted.extend(listed.clone());
        let (mut redescribed, mut obsolete) = (Vec::new(), Vec::new());
        for one in &held {
            let is_ours =
                one.kind == Kind::Block || before.contains_key(&one.key) || defaults.contains_key(&one.key);
            match wanted.remove(&one.key) {
                Some(_) if one.is_resource() && listed.contains_key(&one.key) => {
                    return Err(Problem::new(
                        RULE,
                        format!("the rule `{}` belongs to another resource", rule::describe(&one.rule)),
                    )
                    .into());
                }
                Some(rule)
                    if listed.contains_key(&one.key) && rule["description"] != one.rule["description"] =>
                {
                    redescribed.push((one.id, rule))
                }
                None if !one.is_resource() && (is_ours || planned.flag(EXCLUSIVE)) => obsolete.push(one.id),
                _ => {}
            }
        }
        let is_untouched = wanted.is_empty() && redescribed.is_empty() && obsolete.is_empty();
        add(cx, id, wanted.into_values().collect(), marker.as_ref()).await?;
        // Rules cannot be edited, and Neutron refuses a second that differs only in its description.
        for (old, rule) in redescribed {
            remove(cx, old).await?;
            add(cx, id, vec![rule], marker.as_ref()).await?;
        }
        try_join_all(obsolete.into_iter().map(|old| remove(cx, old))).await?;
        let group = if is_untouched { group.clone() } else { cx.require(&security_groups(), id).await? };
        lifecycle::written(cx, group, Some(prior), planned).await
    }
}

/// A rule that a group has.
struct ExistingRule<'a> {
    id: &'a str,
    rule: Json,
    key: String,
    kind: Kind,
}

#[derive(PartialEq)]
enum Kind {
    /// It was made for a `rule` block, even if a crash kept that from state.
    Block,
    /// An `openstack_security_group_rule` of this stack.
    Resource,
    /// The same, without a marker.
    Imported,
    Unclaimed,
}

impl<'a> ExistingRule<'a> {
    fn all(cx: Context<'_>, group: &'a Json, own: Option<&Marker>, known: &Object) -> Vec<Self> {
        let imported = known.private.strings(IMPORTED);
        let held = |document: &'a Json| {
            let (id, mut unmarked) = (document.id(), document.clone());
            let kind = match Marking::Description.take(&mut unmarked) {
                Some(marker) if Some(&marker) == own => Kind::Block,
                Some(marker) if marker.stack_id == cx.stack_id() => Kind::Resource,
                _ if imported.contains(id) || locked(cx.managed).contains(id) => Kind::Imported,
                _ => Kind::Unclaimed,
            };
            let rule = rule::decode(&unmarked);
            Self { id, key: rule::key(&rule, group.id()), rule, kind }
        };
        group.items("security_group_rules").iter().map(held).collect()
    }

    fn is_resource(&self) -> bool {
        matches!(self.kind, Kind::Resource | Kind::Imported)
    }
}

fn by_key<'a>(rules: &'a [Json], group_id: &str) -> BTreeMap<String, &'a Json> {
    rules.iter().map(|one| (rule::key(one, group_id), one)).collect()
}

/// One transaction: all of the rules, or none.
async fn add(cx: Context<'_>, group_id: &str, new: Vec<&Json>, marker: Option<&Marker>) -> Result<()> {
    let Some(first) = new.first().map(|first| rule::key(first, group_id)) else { return Ok(()) };
    let marked = |rule: &&Json| {
        let mut fields = rule::encode(rule, group_id);
        marker.iter().for_each(|marker| Marking::Description.put(&mut fields, marker));
        fields
    };
    let collection = rules();
    let body = json!({ collection.many: Vec::from_iter(new.iter().map(marked)) });
    let added = || async {
        let group = cx.require(&security_groups(), group_id).await?;
        let keys: BTreeSet<_> = group
            .items("security_group_rules")
            .iter()
            .map(|one| rule::key(&rule::decode(one), group_id))
            .collect();
        Ok(keys.contains(&first).then_some(Json::Null))
    };
    cx.send_once(|| cx.post(collection.service, &collection.path, &body), added).await.map(drop)
}

async fn remove(cx: Context<'_>, rule_id: &str) -> Result<()> {
    cx.delete(rules().service, rules().member(rule_id)).optional().await?;
    Ok(())
}

fn claims(group: &Value) -> Vec<Claim> {
    let rules = group.field(RULE).children().enumerate();
    rules
        .filter_map(|(position, one)| {
            rule::claim_of(one, group.field("id"), Path::from(RULE).index(position))
        })
        .collect()
}
