//! Networks and subnets, and the tags and markers that all types share.

use super::*;

contract!(a_network_and_its_subnets_live_a_whole_life, |cloud| {
    let env = TestEnv::on(cloud);
    env.config(
        r#"
        resource "openstack_network" "n" {
          name        = "@prefix@-n"
          description = "größe & more"
          tags        = ["b", "a"]
          mtu         = 1400
        }
        resource "openstack_subnet" "s" {
          name            = "@prefix@-s"
          network_id      = openstack_network.n.id
          cidr            = "198.18.64.9/24"
          gateway_ip      = "198.18.64.1"
          enable_dhcp     = false
          dns_nameservers = ["198.18.0.9", "198.18.0.8"]
          allocation_pool {
            start = "198.18.64.100"
            end   = "198.18.64.200"
          }
          host_routes {
            destination_cidr = "198.18.70.1/24"
            next_hop         = "198.18.64.5"
          }
        }
        resource "openstack_subnet" "six" {
          name        = "@prefix@-six"
          network_id  = openstack_network.n.id
          cidr        = "FD00:0:0:1::/64"
          enable_dhcp = false
          no_gateway  = true
        }
        "#,
    );
    env.apply();
    let (network, subnet, six) =
        (named(cloud, "network", "n"), named(cloud, "subnet", "s"), named(cloud, "subnet", "six"));
    let description = network.get()["description"].as_str().unwrap().to_owned();
    let marker = description.strip_prefix("größe & more [kplan:").unwrap();
    assert_eq!(network.each("tags", ""), ["a", "b"]);
    network.has(json!({"mtu": 1400}));
    subnet.has(json!({
        "cidr": "198.18.64.0/24", "dns_nameservers": ["198.18.0.9", "198.18.0.8"],
        "host_routes": [{"destination": "198.18.70.0/24", "nexthop": "198.18.64.5"}],
    }));
    six.has(json!({"cidr": "fd00:0:0:1::/64", "ip_version": 6, "gateway_ip": null}));

    network.act("tags", json!({"tags": ["a", "b", "theirs"]}));
    let routes =
        ["198.18.70.0/24", "198.18.71.0/24"].map(|to| json!({"destination": to, "nexthop": "198.18.64.5"}));
    subnet.set(json!({"host_routes": routes}));
    env.plan().has_no_changes().says("\"theirs\"").says("198.18.71.0/24 via 198.18.64.5").never_says(marker);

    edit(
        &env,
        &[
            ("größe & more", "less"),
            (r#"["b", "a"]"#, r#"["c", "a"]"#),
            ("= 1400", "= 1300\n admin_state_up = false\n port_security_enabled = false"),
            ("198.18.64.1\"", "198.18.64.2\""),
            ("64.200", "64.150"),
            (r#"["198.18.0.9", "198.18.0.8"]"#, r#"["198.18.0.8", "198.18.0.9"]"#),
            ("198.18.70.1/24", "198.18.72.0/24"),
            (
                "no_gateway  = true",
                "gateway_ip = \"fd00:0:0:1::0001\"\n allocation_pool = [{ start = \"fd00:0:0:1::10\", end = \"fd00:0:0:1::FF\" }]",
            ),
        ],
    );
    env.apply();
    network.has(json!({
        "description": format!("less [kplan:{marker}"), "mtu": 1300, "admin_state_up": false, "port_security_enabled": false,
    }));
    assert_eq!(network.each("tags", ""), ["a", "c", "theirs"]);
    subnet.has(json!({
        "gateway_ip": "198.18.64.2", "dns_nameservers": ["198.18.0.8", "198.18.0.9"],
        "allocation_pools": [{"start": "198.18.64.100", "end": "198.18.64.150"}],
    }));
    assert_eq!(subnet.each("host_routes", "destination"), ["198.18.71.0/24", "198.18.72.0/24"]);
    six.has(json!({"gateway_ip": "fd00:0:0:1::1"}));

    let ids =
        [("openstack_network.n", &network), ("openstack_subnet.s", &subnet), ("openstack_subnet.six", &six)];
    import_afresh(&env, &ids.map(|(address, object)| (address, object.id.as_str())));

    network.set(json!({"name": cloud.name("drifted")}));
    network.act("tags", json!({"tags": ["theirs"]}));
    subnet.set(json!({"dns_nameservers": [], "enable_dhcp": true}));
    env.plan().has_changes().says("drifted").says("dns_nameservers").says("enable_dhcp");
    edit(
        &env,
        &[
            ("= 1300", "= 1300\n exclusive = true"),
            ("gateway_ip      = \"198.18.64.2\"", "no_gateway = true\n exclusive = true"),
            (":1::", ":2::"),
        ],
    );
    env.apply();
    network.has(json!({"name": cloud.name("n")}));
    assert_eq!(network.each("tags", ""), ["a", "c"]);
    subnet.has(
        json!({"gateway_ip": null, "enable_dhcp": false, "dns_nameservers": ["198.18.0.8", "198.18.0.9"]}),
    );
    assert_eq!(subnet.each("host_routes", "destination"), ["198.18.72.0/24"]);
    assert!(!six.exists());
    named(cloud, "subnet", "six").has(json!({"cidr": "fd00:0:0:2::/64"}));

    env.destroy();
    cloud.assert_empty();
});

#[test]
fn what_a_subnet_leaves_out_is_the_clouds_to_set() {
    let cloud = &Cloud::sandbox();
    let env = TestEnv::on(cloud);
    env.config(NETWORK);
    env.apply();
    let subnet = named(cloud, "subnet", "s");
    subnet.set(json!({"dns_nameservers": ["198.18.0.9"]}));
    env.plan().has_no_changes();
    subnet.set(json!({"gateway_ip": null}));
    edit(&env, &[("cidr ", "dns_nameservers = []\n cidr ")]);
    env.apply();
    subnet.has(json!({"dns_nameservers": [], "gateway_ip": "198.18.64.1"}));
}

#[test]
#[ignore = "needs the lab"]
fn subnet_pools_and_address_groups_are_used() {
    let cloud = &Cloud::lab();
    let env = TestEnv::on(cloud);
    let pool =
        make(cloud.api(), "subnetpool", json!({"name": cloud.name("pool"), "prefixes": ["198.18.80.0/22"]}));
    let friends = make(cloud.api(), "address_group", json!({"name": cloud.name("friends")}));
    env.config(NETWORK.replace(
        "cidr       = \"198.18.64.0/24\"",
        &format!("subnetpool_id = \"{}\"\n prefix_length = 26", pool.id),
    ));
    let rule = format!("rule {{ remote_address_group_id = \"{}\" }}", friends.id);
    env.write(
        "group.kp",
        format!("resource \"openstack_security_group\" \"g\" {{\n name = \"@prefix@-g\"\n {rule}\n}}"),
    );
    env.apply();
    named(cloud, "subnet", "s").has(json!({"cidr": "198.18.80.0/26"}));
    let ingress = format!("direction=ingress&security_group_id={}", named(cloud, "security_group", "g").id);
    only(cloud.api(), "security_group_rule", &ingress).has(json!({"remote_address_group_id": friends.id}));
    env.destroy();
    pool.delete();
    friends.delete();
}

#[test]
fn an_object_is_replaced_as_it_is_imported_only_with_consent() {
    let cloud = Cloud::sandbox();
    let env = TestEnv::on(&cloud);
    env.config(NETWORK);
    env.apply();
    let id = named(&cloud, "subnet", "s").id;
    env.run(&["state", "rm", "openstack_subnet.s"]).succeeds();
    env.write("import.kp", format!("import {{\nto = openstack_subnet.s\nid = \"{id}\"\n}}"));
    env.edit("main.kp", "198.18.64.0", "198.18.65.0");
    env.try_apply().fails().says("--replace 'openstack_subnet.s'");
    assert_eq!(named(&cloud, "subnet", "s").id, id);
    env.apply_with(&["--replace", "openstack_subnet.s"]);
}

#[test]
fn a_network_takes_no_subnet_along_unnoticed() {
    let cloud = Cloud::sandbox();
    let env = TestEnv::on(&cloud);
    env.config(NETWORK);
    env.apply();
    let subnet = named(&cloud, "subnet", "s").id;
    env.config("removed {\nfrom = openstack_subnet.s\nlifecycle { destroy = false }\n}");
    env.plan()
        .fails()
        .says("openstack_subnet.s is to stay, but the cloud would delete it with openstack_network");
    env.run(&["state", "rm", "openstack_subnet.s"]).succeeds();
    env.plan().has_changes().says(&format!("also deletes the subnet {subnet}"));
}
