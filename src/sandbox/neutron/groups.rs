//! Neutron's security groups, and each project's `default` group.

use super::input::{DESCRIPTION, NAME};
use super::{Resource, rules, standard_fields};
use crate::sandbox::prelude::*;
use crate::sandbox::seed::fixed_id;

pub const GROUPS: Resource = Resource {
    kind: Kind::SecurityGroup,
    name: "security_group",
    fields: &[DESCRIPTION, NAME, field("stateful", Type::Flag)],
    computed: &["security_group_rules", "shared"],
    missing: |id| api_error!(404, SecurityGroupNotFound, "Security group {id} does not exist"),
    create,
    update,
    delete,
    view,
};

pub fn default_id(project: &str) -> String {
    fixed_id("default group", project)
}

/// The project's `default` group, which appears when it is first needed.
pub fn default_group(cloud: &mut Cloud, project: &str) -> Object {
    let id = default_id(project);
    if let Some(group) = cloud.get(Kind::SecurityGroup, &id) {
        return group;
    }
    let given = json!({"id": id, "name": "default", "description": "Default security group"});
    let group = with_egress_rules(cloud, &standard_fields(cloud, project).with(&given));
    rules::add_preset(cloud, &group, &json!({"direction": "ingress", "remote_group_id": id}));
    cloud.put(Kind::SecurityGroup, group)
}

fn with_egress_rules(cloud: &mut Cloud, given: &Value) -> Value {
    rules::add_preset(cloud, given, &json!({"direction": "egress"}));
    json!({"name": "", "stateful": true, "shared": false}).with(given)
}

fn check_name(given: &Value) -> Result<()> {
    if given.text("name").eq_ignore_ascii_case("default") {
        refuse!(409, SecurityGroupDefaultAlreadyExists, "Default security group already exists.");
    }
    Ok(())
}

fn create(cloud: &mut Cloud, _: &Caller, given: Value) -> Result<Value> {
    check_name(&given)?;
    default_group(cloud, given.project());
    Ok(with_egress_rules(cloud, &given))
}

fn update(cloud: &mut Cloud, _: &Caller, old: &Value, changes: &Value) -> Result<Value> {
    check_name(changes)?;
    if old["name"] == "default" && changes.get("name").is_some() {
        refuse!(409, SecurityGroupCannotUpdateDefault, "Updating default security group not allowed.");
    }
    if changes.get("stateful").is_some_and(|stateful| *stateful != old["stateful"]) {
        check_unused(cloud, old.id())?;
    }
    Ok(old.clone().with(changes))
}

fn check_unused(cloud: &Cloud, id: &str) -> Result<()> {
    if cloud.all(Kind::Port).any(|port| port.lists("security_groups", id)) {
        refuse!(409, SecurityGroupInUse, "Security Group {id} in use.");
    }
    Ok(())
}

fn delete(cloud: &mut Cloud, caller: &Caller, group: &Value) -> Result<()> {
    check_unused(cloud, group.id())?;
    if group["name"] == "default" && !caller.admin {
        refuse!(
            409,
            SecurityGroupCannotRemoveDefault,
            "Insufficient rights for removing default security group."
        );
    }
    cloud.remove_referring(Kind::Rule, "security_group_id", group.id());
    cloud.remove_referring(Kind::Rule, "remote_group_id", group.id());
    Ok(())
}

fn view(cloud: &Cloud, group: &Value) -> Value {
    let rules = cloud.referring(Kind::Rule, "security_group_id", group.id());
    let rules = rules.iter().sorted_by_key(|rule| rule.id()).map(|rule| rule.public());
    group.public().with(&json!({"security_group_rules": rules.collect_vec()}))
}
