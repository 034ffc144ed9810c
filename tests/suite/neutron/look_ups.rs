//! The data sources.

use super::*;

contract!(each_look_up_finds_the_one_that_fits, |cloud| {
    let api = cloud.api();
    let name = cloud.name("a & b");
    let public = only(api, "network", "name=public").id;
    let networks = [(); 2].map(|()| make(api, "network", json!({"name": name})));
    networks[1].act("tags", json!({"tags": ["blue", "green"]}));
    let subnet = json!({"network_id": networks[1].id, "cidr": "198.18.64.0/24", "ip_version": 4, "enable_dhcp": false});
    let subnet = make(api, "subnet", subnet);
    let router = make(api, "router", json!({"name": name, "external_gateway_info": {"network_id": public}}));
    let env = TestEnv::on(cloud);
    env.config(
        r#"
        data "openstack_network" "out" { external = true }
        data "openstack_network" "n" {
          name = "@prefix@-a & b"
          tags = ["blue"]
        }
        data "openstack_subnet" "s" {
          network_id = data.openstack_network.n.id
          cidr       = "198.18.64.7/24"
        }
        data "openstack_router" "r" { name = "@prefix@-a & b" }
        data "openstack_security_group" "g" { name = "default" }
        output "found" {
          value = [
            data.openstack_network.out.name, data.openstack_network.n.id, data.openstack_network.n.subnets,
            data.openstack_subnet.s.gateway_ip, data.openstack_router.r.id, data.openstack_router.r.external_network_id,
            data.openstack_security_group.g.id,
          ]
        }
        "#,
    );
    env.apply();
    let default = only(api, "security_group", "name=default").id;
    let expected = json!(["public", networks[1].id, [subnet.id], "198.18.64.1", router.id, public, default]);
    assert_eq!(env.output("found"), expected);

    edit(
        &env,
        &[
            ("tags = [\"blue\"]", ""),
            ("\"default\"", "\"defualt\""),
            ("external = true", "tags = [\"@prefix@\"]"),
        ],
    );
    let plan = env.plan();
    plan.fails()
        .says("2 networks fit")
        .says(&networks[0].id)
        .says("Did you mean `default`?")
        .says("no network has `tags");
});
