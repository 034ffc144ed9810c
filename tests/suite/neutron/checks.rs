//! What is refused before anything is touched, and where the message points.

use super::*;

fn resource(kind: &str, name: &str, body: &str) -> String {
    format!("resource \"openstack_{kind}\" \"{name}\" {{\n{body}\n}}\n")
}

/// Each line of the config that ends in `# here` has to be shown.
#[track_caller]
fn assert_refused(run: &Run, config: &str, words: &str) {
    run.fails().says(words);
    config.lines().filter(|line| line.ends_with("# here")).for_each(|line| _ = run.says(line.trim()));
}

#[test]
fn validation_refuses_what_neutron_would() {
    let rule = |body: &str| resource("security_group", "g", &format!("rule {{\n{body} # here\n}}"));
    let subnet = |body: &str| {
        resource("subnet", "s", &format!("network_id = \"n\"\ncidr = \"10.0.0.0/24\"\n{body} # here"))
    };
    let port = |body: &str| resource("port", "p", &format!("network_id = \"n\"\n{body} # here"));
    let env = TestEnv::new();
    for (config, words) in [
        (rule("protocol = \"tpc\""), "Did you mean `tcp`?"),
        (rule("port_range_max = 22\nport_range_min = 22"), "ports need a `protocol`"),
        (rule("protocol = \"tcp\"\nport_range_min = 22"), "needs both ends"),
        (rule("protocol = \"udp\"\nport_range_min = 9\nport_range_max = 8"), "ends before it starts"),
        (rule("protocol = 4\nport_range_max = 9\nport_range_min = 9"), "`ipip` has no ports"),
        (rule("protocol = \"icmp\"\nport_range_min = 300"), "at most 255"),
        (rule("ethertype = \"IPv4\"\nremote_ip_prefix = \"::/0\""), "does not fit a rule for IPv4"),
        (rule("remote_ip_prefix = \"10.0.0.0/8\"\nself = true"), "exclude each other"),
        (rule("remote_ip_prefix = \"10.0.0.0/33\""), "not a CIDR prefix"),
        (subnet("gateway_ip = \"10.0.1.1\""), "10.0.1.1 is outside the subnet 10.0.0.0/24"),
        (subnet("ip_version = 6"), "is an IPv4 prefix"),
        (subnet("dns_nameservers = [\"10.0.0.2\", \"10.0.0.2\"]"), "10.0.0.2 twice"),
        (
            subnet("allocation_pool = [{ start = \"10.0.0.9\", end = \"10.0.0.255\" }]"),
            "10.0.0.255 is reserved",
        ),
        (
            subnet(
                "allocation_pool = [{ start = \"10.0.0.2\", end = \"10.0.0.9\" }]\ngateway_ip = \"10.0.0.5\"",
            ),
            "is in the pool",
        ),
        (port("fixed_ip {}"), "`subnet_id` or `ip_address` is needed"),
        (port("mac_address = \"fa:16\""), "not a MAC address"),
        (port("port_security_enabled = false\nsecurity_group_ids = [\"g\"]"), "needs port security"),
        (resource("router", "r", "enable_snat = false # here"), "needs `external_network_id`"),
        (resource("floating_ip", "f", "port_id = \"\" # here"), "It is empty."),
    ] {
        env.config(&config);
        assert_refused(&env.run(&["validate"]), &config, words);
    }
}

#[test]
fn two_claims_on_one_thing_point_at_both() {
    let ssh = "protocol = \"tcp\", port_range_min = 22, port_range_max = 22";
    let group = |rules: &str| resource("security_group", "g", &format!("rule = [\n\n\n{rules}\n]"));
    let port = resource("port", "p", "network_id = \"n\"\nsecurity_group_ids = [] # here");
    let route = |name, to| {
        resource(
            "router_route",
            name,
            &format!("router_id = \"r\"\nnext_hop = \"10.0.0.9\"\ndestination_cidr = \"{to}\" # here"),
        )
    };
    let alone =
        "security_group_id = openstack_security_group.g.id\nremote_group_id = openstack_security_group.g.id";
    let server =
        "name = \"s\"\nimage_id = \"i\"\nflavor_name = \"f\"\nnetwork { port_id = openstack_port.p.id }";
    let env = TestEnv::new();
    for (config, words) in [
        (
            group(&format!(
                "{{ {ssh} }}, # here\n\n\n\n{{ {ssh}, remote_ip_prefix = \"0.0.0.0/0\" }}, # here"
            )),
            "one security group rule",
        ),
        (group("{ protocol = \"tcp\" }, # here\n\n\n\n{ protocol = 6 }, # here"), "the same `rule`"),
        (
            group("{ self = true }, # here") + &resource("security_group_rule", "r", alone),
            "openstack_security_group_rule.r",
        ),
        (route("a", "10.1.0.0/24") + &route("b", "10.1.0.7/24"), "both claim one route"),
        (
            resource("floating_ip", "f", "port_id = \"p\" # here")
                + &resource(
                    "floating_ip_association",
                    "a",
                    "floating_ip = openstack_floating_ip.f.address\nport_id = \"q\" # here",
                ),
            "the port of one floating IP",
        ),
        (
            port + &resource("server", "s", &format!("{server}\nsecurity_group_ids = [\"g\"] # here")),
            "the security groups of",
        ),
    ] {
        env.config(&config);
        assert_refused(&env.run(&["validate"]), &config, words);
    }
}

contract!(a_plan_refuses_what_the_cloud_would, |cloud| {
    let api = cloud.api();
    let network = make(api, "network", json!({"name": cloud.name("old")}));
    make(
        api,
        "subnet",
        json!({"network_id": network.id, "cidr": "198.18.66.0/24", "ip_version": 4, "enable_dhcp": false}),
    );
    let group = make(api, "security_group", json!({"name": cloud.name("old")}));
    let port = |name, network: &str, address| {
        resource(
            "port",
            name,
            &format!("network_id = {network}\nfixed_ip {{ ip_address = \"{address}\" }} # here"),
        )
    };
    let egress = |name, group: &str| {
        resource("security_group_rule", name, &format!("security_group_id = {group}\ndirection = \"egress\""))
    };
    let faults = [
        (resource("floating_ip", "f", "pool = \"pubic\" # here"), "Did you mean `public`?"),
        (
            resource("router", "r", &format!("external_network_id = \"{}\" # here", network.id)),
            "no external network",
        ),
        (resource("router", "q", "external_network_id = \"public\" # here"), "is the network's name"),
        (port("new", "openstack_network.n.id", "198.18.65.9"), "198.18.65.9 is outside"),
        (port("old", &format!("\"{}\"", network.id), "198.18.67.9"), "198.18.67.9 is outside"),
        (
            resource(
                "subnet",
                "t",
                "network_id = openstack_network.n.id\ncidr = \"198.18.64.128/25\" # here",
            ),
            "overlaps",
        ),
        (resource("security_group", "d", "name = \"default\" # here"), "named `default` already"),
        (egress("new", "openstack_security_group.d.id"), "A new group admits all egress."),
        (egress("old", &format!("\"{}\"", group.id)), &super::groups::rule(&group, "ethertype=IPv4").id),
    ];
    let env = TestEnv::on(cloud);
    env.config(faults.iter().fold(NETWORK.to_owned(), |config, (fault, _)| config + fault));
    let (before, run) = (cloud.objects(), env.try_apply());
    faults.iter().for_each(|(config, words)| assert_refused(&run, config, words));
    assert_eq!(cloud.objects(), before);
});

#[test]
fn quotas_count_default_rules_and_interfaces() {
    let env = TestEnv::on_as(&Cloud::sandbox(), Account::Small);
    let rules = "rule = [for port in range(1, 40) : { protocol = \"tcp\", port_range_min = port, port_range_max = port }]";
    let ports = resource("port", "p", "count = 15\nnetwork_id = openstack_network.n.id");
    env.config(
        [
            NETWORK,
            ROUTER,
            &ports,
            &resource("security_group", "g", rules),
            &resource("floating_ip", "f", "count = 3"),
        ]
        .concat(),
    );
    let plan = env.plan();
    plan.fails()
        .says("quota for security group rules")
        .says("needs 41 more")
        .says("quota for ports")
        .says("needs 16 more");
    plan.says("quota for floating IPs").never_says("quota for routers");

    // New rules are added while the old ones are still there.
    env.config(resource("security_group", "g", &rules.replace("40", "21")));
    env.apply();
    edit(&env, &[("tcp", "udp")]);
    env.plan().fails().says("quota for security group rules").says("needs 20 more");
}

#[test]
fn a_subnet_is_not_replaced_under_a_port_that_stays() {
    let env = TestEnv::on(&Cloud::sandbox());
    env.config(NETWORK.to_owned() + &resource("port", "p", "network_id = openstack_network.n.id"));
    env.apply();
    edit(&env, &[("64.0/24", "65.0/24")]);
    env.plan()
        .fails()
        .says("openstack_port.p cannot outlive openstack_subnet.s")
        .says("--replace 'openstack_port.p'");
    env.apply_with(&["--replace", "openstack_port.p"]);
}
