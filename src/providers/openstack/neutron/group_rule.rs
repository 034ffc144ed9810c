//! `openstack_security_group_rule`: one rule as a resource. `rule.rs` has what it shares with `rule` blocks.

use super::{reference, rule};
use crate::providers::openstack::prelude::*;

pub const GROUP: &str = "security_group_id";

pub struct GroupRule;

#[async_trait]
impl Resource for GroupRule {
    fn schema(&self) -> Schema {
        let attributes = [reference(GROUP, "The group.").refers_to(Component::Firewall).required()]
            .into_iter()
            .chain(rule::attributes());
        let docs =
            "One rule of a security group: for groups that name each other, or a group made elsewhere.";
        let schema =
            Schema::new("openstack_security_group_rule", docs, attributes.map(Attribute::replaces).collect())
                .component(Component::FirewallRule);
        Schema {
            claims: Some(|one| Vec::from_iter(rule::claim_of(one, one.field(GROUP), Path::default()))),
            deletion: Deletion { part_of: &[GROUP, "remote_group_id"], ..Default::default() },
            replacement: Replacement { create_first: true, create_first_yields: true, ..Default::default() },
            ..schema.refined_by(rule::refine)
        }
    }

    fn collection(&self, _: &Attributes) -> Collection {
        Collection { quota: Some(Quota::RULES), ..super::rules() }
    }

    fn encode(&self, _: Option<&Object>, planned: &Attributes, body: &mut Attributes) {
        *body = rule::encode(&std::mem::take(body).into(), planned.string(GROUP));
    }

    async fn decode(&self, _: Context<'_>, found: Found<'_>, observed: &mut Observed) -> Result<()> {
        let Found { document, known } = found;
        let (actual, group_id) = (rule::decode(document), document.string(GROUP));
        let is_same = rule::key(&actual, group_id) == rule::key(&known.attributes.clone().into(), group_id);
        observed.object.set_all(if is_same { rule::with_remote_of(&actual, known) } else { actual });
        Ok(())
    }
}
