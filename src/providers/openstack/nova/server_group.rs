//! `openstack_server_group`. It cannot have a marker, so a create notes the groups that already have
//! its name, and `recover` takes the one that is new.

use std::collections::BTreeSet;

use super::server_groups;
use crate::providers::canonical::{is_configured, positive};
use crate::providers::json::entries;
use crate::providers::locked;
use crate::providers::openstack::attributes::name;
use crate::providers::openstack::mapping::without_nulls;
use crate::providers::openstack::prelude::*;

const POLICIES: [&str; 4] = ["affinity", "anti-affinity", "soft-affinity", "soft-anti-affinity"];
/// The note of the groups that had the name before the create.
const NAMESAKES: &str = "namesakes";

pub struct ServerGroup;

#[async_trait]
impl Resource for ServerGroup {
    fn schema(&self) -> Schema {
        let most = Attribute::number("max_server_per_host", "How many members may share a host.");
        let rules = Block::new(vec![most.required().canonical(positive)]);
        let attributes = vec![
            name().required().replaces(),
            Attribute::string_list(
                "policies",
                "A list of one: `affinity`, `anti-affinity`, `soft-affinity` or `soft-anti-affinity`.",
            )
            .required()
            .replaces()
            .canonical(one_policy)
            .mistaken_for(&["policy"]),
            Attribute::block("rules", Nesting::Single, rules, "Loosens `anti-affinity`.").replaces(),
        ];
        let docs = "Keeps servers together on a compute host, or apart. Replacing it replaces its members.";
        Schema::new("openstack_server_group", docs, attributes).refined_by(rules_need_anti_affinity)
    }

    fn collection(&self, _: &Attributes) -> Collection {
        Collection { quota: Some(Quota::SERVER_GROUPS), ..server_groups() }
    }

    async fn decode(&self, _: Context<'_>, found: Found<'_>, observed: &mut Observed) -> Result<()> {
        let Found { document, .. } = found;
        // Nova stores a rule as it was sent, which may be as text.
        let most = &document["rules"]["max_server_per_host"];
        let most = most.as_u64().or_else(|| most.as_str()?.parse().ok());
        let rules = most.map(|most| json!({ "max_server_per_host": most }));
        observed.object.set_all(json!({"policies": [document["policy"]], "rules": rules}));
        Ok(())
    }

    async fn create(&self, cx: Context<'_>, planned: &Attributes, operation: &Operation) -> Result<Object> {
        let collection = server_groups();
        let _lock = cx.lock(&format!("server groups named {}", planned.string("name"))).await;
        let before = namesakes(cx, planned).await?;
        let before: BTreeSet<&str> = before.iter().map(ReadJson::id).collect();
        operation.note(entries(json!({ NAMESAKES: before }))).await?;
        let body = without_nulls(&json!({"server_group": {
            "name": planned.at("name"), "policy": planned.at("policies")[0], "rules": planned.at("rules"),
        }}));
        let effect = || async {
            Ok(find_new(cx, planned, &before).await?.map(|group| collection.wrap(entries(group))))
        };
        let answer = cx.send_once(|| cx.post(collection.service, &collection.path, &body), effect).await?;
        lifecycle::written(cx, collection.open(answer)?, None, planned).await
    }

    async fn recover(&self, cx: Context<'_>, _: &Marker, attempt: &Object) -> Result<Option<Observed>> {
        if !attempt.private.contains_key(NAMESAKES) {
            return Ok(None);
        }
        let known = Object::from(attempt.attributes.clone());
        let found = find_new(cx, &attempt.attributes, &attempt.private.strings(NAMESAKES)).await?;
        lifecycle::observe_if_found(cx, found, &known).await
    }
}

async fn namesakes(cx: Context<'_>, planned: &Attributes) -> Result<Vec<Json>> {
    let mut groups = cx.list(&server_groups(), &[]).await?;
    groups.retain(|group| group["name"] == *planned.at("name"));
    Ok(groups)
}

/// Of two new groups, either may be someone else's, so neither is taken.
async fn find_new(cx: Context<'_>, planned: &Attributes, before: &BTreeSet<&str>) -> Result<Option<Json>> {
    let mut groups = namesakes(cx, planned).await?;
    groups.retain(|group| {
        let is_new = !before.contains(group.id()) && !locked(cx.managed).contains(group.id());
        is_new && group["policy"] == planned.at("policies")[0]
    });
    Ok(groups.pop().filter(|_| groups.is_empty()))
}

fn one_policy(policies: &Value) -> Checked {
    match policies.as_items() {
        Some([only]) if only.as_str().is_some_and(|policy| POLICIES.contains(&policy)) => {
            Ok(policies.clone())
        }
        _ => Err(format!("This must be a list of exactly one of: {}.", POLICIES.join(", "))),
    }
}

fn rules_need_anti_affinity(fields: &mut Fields) -> Vec<Problem> {
    let policy = fields.get("policies").and_then(|policies| policies.children().next()?.as_str());
    let misplaced = is_configured(fields, "rules") && policy.is_some_and(|policy| policy != "anti-affinity");
    Vec::from_iter(misplaced.then(|| Problem::new("rules", "only the policy `anti-affinity` takes `rules`")))
}
