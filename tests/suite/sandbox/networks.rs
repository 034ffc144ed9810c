//! Neutron.

use super::*;

contract!(neutron_rewrites_rules_and_knows_duplicates, |cloud| {
    let neutron = Service::of(cloud, "network");
    let (_, group) = neutron.make("security-groups", "security_group", json!({"name": cloud.name("g")}));
    let defaults = group["security_group_rules"].as_array().unwrap();
    assert_eq!(Vec::from_iter(defaults.iter().map(|rule| text(&rule["direction"]))), ["egress"; 2]);
    let rule = |mut fields: Json| {
        (fields["security_group_id"], fields["direction"]) = (group["id"].clone(), json!("ingress"));
        fields
    };
    for (given, stored) in [
        (
            json!({"protocol": "TCP", "port_range_min": 1, "port_range_max": 65535}),
            json!({"protocol": "tcp", "port_range_min": null, "port_range_max": null}),
        ),
        (json!({"protocol": 4}), json!({"protocol": "4", "ethertype": "IPv4"})),
        (
            json!({"protocol": "icmp", "ethertype": "ipv6"}),
            json!({"protocol": "ipv6-icmp", "ethertype": "IPv6"}),
        ),
        (json!({"remote_ip_prefix": "192.0.2.7"}), json!({"remote_ip_prefix": "192.0.2.7/32"})),
        (json!({"remote_ip_prefix": "192.0.2.7/24"}), json!({"remote_ip_prefix": "192.0.2.7/24"})),
    ] {
        assert_fields(&neutron.make("security-group-rules", "security_group_rule", rule(given)).1, stored);
    }
    for (given, status, words) in [
        (
            json!({"protocol": "6", "remote_ip_prefix": "0.0.0.0/0", "description": "x"}),
            409,
            "SecurityGroupRuleExists",
        ),
        (json!({"port_range_min": 1, "port_range_max": 2}), 400, "SecurityGroupProtocolRequiredWithPorts"),
        (
            json!({"protocol": "tcp", "port_range_min": 9, "port_range_max": 2}),
            400,
            "SecurityGroupInvalidPortRange",
        ),
        (json!({"remote_ip_prefix": "::/0"}), 400, "SecurityGroupRuleParameterConflict"),
    ] {
        neutron.refuses(
            "POST security-group-rules",
            json!({"security_group_rule": rule(given)}),
            status,
            words,
        );
    }
});

contract!(neutron_refuses_what_is_in_use_or_unrouted, |cloud| {
    let (neutron, api) = (Service::of(cloud, "network"), cloud.api());
    let (network, subnet) = network(cloud, "10.41.0.77/24");
    assert_fields(&subnet, json!({"cidr": "10.41.0.0/24", "gateway_ip": "10.41.0.1"}));
    let on_network = json!({"name": cloud.name("p"), "network_id": network["id"]});
    let (port_path, port) = neutron.make("ports", "port", on_network.clone());
    let group = api.get("network", &format!("security-groups/{}", text(&port["security_groups"][0])));
    assert_eq!(group["security_group"]["name"], "default");
    let pair = json!({"port": {"allowed_address_pairs": [{"ip_address": "10.244.0.0/16"}]}});
    assert_eq!(
        api.put("network", &port_path, pair)["port"]["allowed_address_pairs"][0]["mac_address"],
        port["mac_address"]
    );

    let twin = json!({"port": {"network_id": network["id"], "fixed_ips": port["fixed_ips"]}});
    neutron.refuses("POST ports", twin, 409, "IpAddressAlreadyAllocated");
    neutron.refuses("POST networks", json!({"network": {"tags": ["a"]}}), 400, "tags");
    neutron.refuses("GET ports?colour=red", Json::Null, 400, "colour");
    neutron.refuses(
        &format!("PUT {port_path}"),
        json!({"port": {"network_id": NO_SUCH_ID}}),
        400,
        "read-only",
    );
    neutron.refuses(&format!("DELETE subnets/{}", text(&subnet["id"])), Json::Null, 409, "SubnetInUse");
    neutron.refuses(&format!("DELETE networks/{}", text(&network["id"])), Json::Null, 409, "NetworkInUse");

    neutron.make("ports", "port", on_network);
    let page = api.get("network", &format!("ports?name={}&limit=1", cloud.name("p")));
    let next = page["ports_links"].as_array().unwrap().iter().find(|link| link["rel"] == "next").unwrap();
    let rest = api.get("network", &format!("ports?{}", text(&next["href"]).split_once('?').unwrap().1));
    assert!(rest["ports"][0]["name"] == cloud.name("p") && rest["ports"][0]["id"] != page["ports"][0]["id"]);

    let public = api.get("network", "networks?name=public")["networks"][0]["id"].take();
    let ip = json!({"description": cloud.name("f"), "floating_network_id": public, "port_id": port["id"]});
    neutron.refuses(
        "POST floatingips",
        json!({"floatingip": ip}),
        404,
        "ExternalGatewayForFloatingIPNotFound",
    );
    let router = json!({"name": cloud.name("r"), "external_gateway_info": {"network_id": public}});
    let (router, interface) =
        (neutron.make("routers", "router", router).0, json!({"subnet_id": subnet["id"]}));
    api.put("network", &format!("{router}/add_router_interface"), interface.clone());
    neutron.make("floatingips", "floatingip", ip);
    neutron.refuses(
        &format!("PUT {router}/remove_router_interface"),
        interface,
        409,
        "RouterInterfaceInUseByFloatingIP",
    );
    neutron.refuses(&format!("DELETE {router}"), Json::Null, 409, "RouterInUse");
});
