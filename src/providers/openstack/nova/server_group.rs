//! `openstack_server_group`: keeps servers together or apart. It has no field for a marker.

use super::server_groups;
use crate::providers::canonical::{is_configured, positive};
use crate::providers::openstack::attributes::name;
use crate::providers::openstack::prelude::*;

const POLICIES: [&str; 4] = ["affinity", "anti-affinity", "soft-affinity", "soft-anti-affinity"];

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

    fn encode(&self, _: Option<&Object>, _: &Attributes, body: &mut Attributes) {
        let policy = body.remove("policies").map(|policies| ("policy".to_owned(), policies[0].clone()));
        body.extend(policy);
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
