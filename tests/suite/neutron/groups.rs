//! Security groups and their rules, inline and on their own.

use super::*;

/// A group's rules, as lines like `ingress IPv4 tcp 22 22 0.0.0.0/0`, with `-` for null.
pub fn rules_of(group: &Remote<'_>) -> Vec<String> {
    let line = |rule: &Json| {
        let remote = match &rule["remote_group_id"] {
            Json::Null => rule["remote_ip_prefix"].clone(),
            id => json!(if *id == group.id { "self" } else { "group" }),
        };
        let fields = ["direction", "ethertype", "protocol", "port_range_min", "port_range_max"]
            .map(|name| &rule[name]);
        let words = fields
            .into_iter()
            .chain([&remote])
            .map(|word| word.to_string().replace("null", "-").replace('"', ""));
        Vec::from_iter(words).join(" ")
    };
    sorted(group.get()["security_group_rules"].as_array().unwrap().iter().map(line))
}

pub fn rule<'a>(group: &Remote<'a>, query: &str) -> Remote<'a> {
    only(group.api, "security_group_rule", &format!("security_group_id={}&{query}", group.id))
}

fn add_rule<'a>(group: &Remote<'a>, protocol: &str, port: u16) -> Remote<'a> {
    let fields = json!({
        "security_group_id": group.id, "direction": "ingress", "protocol": protocol,
        "port_range_min": port, "port_range_max": port,
    });
    make(group.api, "security_group_rule", fields)
}

const EGRESS: [&str; 2] = ["egress IPv4 - - - -", "egress IPv6 - - - -"];

contract!(every_spelling_of_a_rule_applies_once, |cloud| {
    let env = TestEnv::on(cloud);
    env.config(
        r#"
        resource "openstack_security_group" "g" {
          name = "@prefix@-g"
          rule = [
            { protocol = "TCP", port_range_min = 1, port_range_max = 65535, remote_ip_prefix = "203.0.113.7" },
            { protocol = 17, port_range_min = "53", port_range_max = 53, remote_ip_prefix = "198.18.64.9/22" },
            { protocol = "any", self = true, description = "" },
            { protocol = "ipip", ethertype = "ipv4", self = false, remote_ip_prefix = "0.0.0.0/0" },
            { protocol = "icmp", remote_ip_prefix = "2001:DB8:0::1" },
            { protocol = "icmp", port_range_min = 0, port_range_max = 0 },
            { protocol = 1, port_range_min = 8 },
            { protocol = 58, port_range_min = 128 },
            { protocol = 200, description = "unnamed" },
            { direction = "egress", remote_ip_prefix = "::/0" },
          ]
        }
        "#,
    );
    env.apply();
    let group = named(cloud, "security_group", "g");
    let expected = [
        "ingress IPv4 tcp - - 203.0.113.7/32",
        "ingress IPv4 udp 53 53 198.18.64.0/22",
        "ingress IPv4 - - - self",
        "ingress IPv4 4 - - 0.0.0.0/0",
        "ingress IPv6 ipv6-icmp - - 2001:db8::1/128",
        "ingress IPv4 icmp 0 0 -",
        "ingress IPv4 icmp 8 - -",
        "ingress IPv6 ipv6-icmp 128 - -",
        "ingress IPv4 200 - - -",
    ];
    assert_eq!(rules_of(&group), sorted(expected.iter().chain(&EGRESS)));
    edit(
        &env,
        &[
            ("\"TCP\", port_range_min = 1, port_range_max = 65535", "6"),
            ("\"ipip\"", "4"),
            ("64.9/22", "64.0/22"),
        ],
    );
    env.plan().has_no_changes();
    import_afresh(&env, &[("openstack_security_group.g", &group.id)]);
    env.destroy();
    cloud.assert_empty();
});

contract!(a_group_and_its_rules_live_a_whole_life, |cloud| {
    let env = TestEnv::on(cloud);
    env.config(
        r#"
        resource "openstack_security_group" "g" {
          name = "@prefix@-g"
          rule = [for port in [22, 80] : { protocol = "tcp", port_range_min = port, port_range_max = port, description = "web" }]
        }
        resource "openstack_security_group" "closed" {
          name                 = "@prefix@-closed"
          delete_default_rules = true
          rule { remote_group_id = openstack_security_group.g.id }
        }
        resource "openstack_security_group_rule" "back" {
          security_group_id = openstack_security_group.g.id
          remote_group_id   = openstack_security_group.closed.id
          protocol          = 17
        }
        "#,
    );
    env.apply();
    let (group, closed) = (named(cloud, "security_group", "g"), named(cloud, "security_group", "closed"));
    let with = |ports: &[u16], rest: &[&str]| {
        let ports = ports.iter().map(|port| format!("ingress IPv4 tcp {port} {port} -"));
        sorted(ports.chain(rest.iter().chain(&EGRESS).map(ToString::to_string)))
    };
    assert_eq!(rules_of(&group), with(&[22, 80], &["ingress IPv4 udp - - group"]));
    assert_eq!(rules_of(&closed), ["ingress IPv4 - - - group"]);

    add_rule(&group, "tcp", 443);
    add_rule(&group, "tcp", 8080);
    env.plan().has_no_changes().says("ingress IPv4 tcp 443; ingress IPv4 tcp 8080.").never_says("udp");

    rule(&group, "port_range_min=22").delete();
    rule(&group, "protocol=udp").delete();
    rule(&group, "ethertype=IPv6").delete();
    env.plan()
        .has_changes()
        .says("22")
        .says("openstack_security_group_rule.back")
        .says("`egress IPv6` was deleted");
    edit(&env, &[("[22, 80]", "[22, 81, 443]")]);
    env.apply();
    assert_eq!(rules_of(&group), with(&[22, 81, 443, 8080], &["ingress IPv4 udp - - group"]));

    let back = rule(&group, "protocol=udp");
    edit(
        &env,
        &[
            ("name = \"@prefix@-g\"", "name = \"@prefix@-h\"\n exclusive = true\n tags = [\"t\"]"),
            ("\"web\"", "\"www\""),
            ("delete_default_rules = true", "stateful = false"),
            ("= 17", "= 17\n description = \"back\""),
        ],
    );
    env.apply();
    group.has(json!({"name": cloud.name("h"), "tags": ["t"]}));
    assert_eq!(rules_of(&group), with(&[22, 81, 443], &["ingress IPv4 udp - - group"]));
    assert!(
        rule(&group, "port_range_min=443").get()["description"].as_str().unwrap().starts_with("www [kplan:")
    );
    assert_eq!(rules_of(&closed), with(&[], &["ingress IPv4 - - - group"]));
    closed.has(json!({"stateful": false}));
    assert!(!back.exists());

    add_rule(&group, "tcp", 8080);
    env.plan().has_changes().says("8080");
    edit(&env, &[("= 17", "= 132")]);
    env.apply_with(&["--replace", "openstack_security_group.closed"]);
    assert!(!closed.exists());
    assert_eq!(rules_of(&group), with(&[22, 81, 443], &["ingress IPv4 sctp - - group"]));

    edit(&env, &[("exclusive = true", "")]);
    import_afresh(
        &env,
        &[
            ("openstack_security_group.g", &group.id),
            ("openstack_security_group.closed", &named(cloud, "security_group", "closed").id),
            ("openstack_security_group_rule.back", &rule(&group, "protocol=sctp").id),
        ],
    );
    env.destroy();
    cloud.assert_empty();
});

const BLOCK: &str = "resource \"openstack_security_group\" \"g\" {\n name = \"@prefix@-g\"\n rule { protocol = \"tcp\" }\n}\n";
const ALONE: &str = r#"
resource "openstack_security_group" "g" { name = "@prefix@-g" }
resource "openstack_security_group_rule" "r" {
  security_group_id = openstack_security_group.g.id
  protocol          = "tcp"
}
"#;

#[test]
fn a_new_rule_is_there_before_the_old_one_goes() {
    for config in [BLOCK, ALONE] {
        let cloud = &Cloud::sandbox();
        let env = TestEnv::on(cloud);
        env.config(config);
        env.apply();
        let earlier = cloud.requests().len();
        edit(&env, &[("tcp", "udp")]);
        env.apply();
        let requests = cloud.requests().split_off(earlier);
        let writes =
            requests.iter().filter(|one| one.method != "GET" && one.path.contains("security-group-rules"));
        assert_eq!(Vec::from_iter(writes.map(|one| one.method.as_str())), ["POST", "DELETE"]);
    }
}

#[test]
fn a_rule_moves_between_a_block_and_a_resource_in_one_apply() {
    let cloud = &Cloud::sandbox();
    let env = TestEnv::on(cloud);
    for config in [BLOCK, ALONE, BLOCK] {
        env.config(config);
        env.apply();
        assert_eq!(
            rules_of(&named(cloud, "security_group", "g")),
            [EGRESS[0], EGRESS[1], "ingress IPv4 tcp - - -"]
        );
    }
}

#[test]
fn a_saved_plan_for_an_exclusive_group_spares_an_imported_rule() {
    let cloud = &Cloud::sandbox();
    let env = TestEnv::on(cloud);
    env.config(ALONE);
    env.apply();
    let group = named(cloud, "security_group", "g");
    let imported = rule(&group, "protocol=tcp");
    import_afresh(
        &env,
        &[("openstack_security_group.g", &group.id), ("openstack_security_group_rule.r", &imported.id)],
    );
    let stray = add_rule(&group, "udp", 53);
    edit(&env, &[("{ name = \"@prefix@-g\" }", "{ exclusive = true }")]);
    env.run(&["plan", "--out", "saved"]).succeeds();
    env.run(&["apply", "saved"]).succeeds();
    assert_eq!((imported.exists(), stray.exists()), (true, false));
}

#[test]
fn a_rule_that_names_a_subnet_does_not_keep_it_from_growing() {
    let cloud = &Cloud::sandbox();
    let env = TestEnv::on(cloud);
    env.config(
        NETWORK.to_owned()
            + &ALONE.replace("\"tcp\"", "\"tcp\"\n remote_ip_prefix = openstack_subnet.s.cidr"),
    );
    env.apply();
    edit(&env, &[("64.0/24", "64.0/22")]);
    env.apply();
    assert_eq!(rules_of(&named(cloud, "security_group", "g"))[2..], ["ingress IPv4 tcp - - 198.18.64.0/22"]);
}
