//! `import` blocks.

use crate::support::*;

#[test]
fn imports_repeat_and_refuse_what_is_missing_or_owned() {
    let cloud = Cloud::sandbox();
    let make = |name: &str| {
        cloud.api().post("network", "networks", json!({"network": {"name": cloud.name(name)}}))["network"]["id"].clone()
    };
    let (a, b) = (make("a"), make("b"));
    let env = TestEnv::on(&cloud);
    env.config(
        r#"
        variable "ids" { type = map(string) }
        import {
          for_each = var.ids
          to       = openstack_network.n[each.key]
          id       = each.value
        }
        resource "openstack_network" "n" {
          for_each = var.ids
          name     = "@prefix@-${each.key}"
        }
        "#,
    );
    env.var("ids", json!({"a": a, "b": a}));
    env.plan().fails().says("already");
    env.var("ids", json!({"a": a, "b": "0b2b7c1e-0000-4000-8000-000000000000"}));
    env.plan().fails().says("no object with the id");
    env.var("ids", json!({"a": a, "renamed": b}));
    env.apply().says("0 created, 1 updated, 0 replaced, 0 deleted, 2 imported");
    env.destroy();
    cloud.assert_empty();
}
