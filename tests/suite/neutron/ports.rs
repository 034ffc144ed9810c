//! Ports: their addresses, and the lists that others write to.

use std::sync::atomic::{AtomicBool, Ordering};

use super::*;

const GROUPS: &str = r#"
resource "openstack_security_group" "a" { name = "@prefix@-a" }
resource "openstack_security_group" "b" { name = "@prefix@-b" }
"#;

contract!(a_port_lives_a_whole_life_beside_other_writers, |cloud| {
    let env = TestEnv::on(cloud);
    env.write("network.kp", [NETWORK, GROUPS].concat());
    env.config(
        r#"
        resource "openstack_port" "p" {
          name               = "@prefix@-p"
          network_id         = openstack_network.n.id
          mac_address        = "FA-16-3E-00-00-0A"
          security_group_ids = [openstack_security_group.a.id]
          tags               = ["one"]
          fixed_ip              = [{ ip_address = "198.18.64.90" }, { subnet_id = openstack_subnet.s.id }]
          allowed_address_pairs = [{ ip_address = "198.18.70.7/32" }, { ip_address = "198.18.72.9/24", mac_address = "fa:16:3e:00:00:0b" }]
        }
        resource "openstack_port" "plain" {
          name       = "@prefix@-plain"
          network_id = openstack_network.n.id
          depends_on = [openstack_port.p]
        }
        output "addresses" { value = concat([openstack_port.p.address], openstack_port.p.all_fixed_ips) }
        "#,
    );
    env.apply();
    let (port, plain) = (named(cloud, "port", "p"), named(cloud, "port", "plain"));
    let [a, b] = ["a", "b"].map(|name| named(cloud, "security_group", name).id);
    let default = only(cloud.api(), "security_group", "name=default").id;
    let second = env.output("addresses")[2].as_str().unwrap().to_owned();
    assert_eq!(env.output("addresses"), json!(["198.18.64.90", "198.18.64.90", second]));
    assert_eq!(port.each("fixed_ips", "ip_address"), sorted(["198.18.64.90", &second]));
    assert_eq!(port.each("allowed_address_pairs", "ip_address"), ["198.18.70.7", "198.18.72.0/24"]);
    port.has(json!({"mac_address": "fa:16:3e:00:00:0a", "security_groups": [a], "tags": ["one"]}));
    plain.has(json!({"security_groups": [default]}));

    // What the cloud controller does, and a reordered list.
    let theirs = make(cloud.api(), "security_group", json!({"name": cloud.name("theirs")}));
    let mut pairs = port.get()["allowed_address_pairs"].take();
    pairs.as_array_mut().unwrap().push(json!({"ip_address": "198.18.99.0/24"}));
    port.set(json!({"security_groups": [a, theirs.id], "allowed_address_pairs": pairs}));
    let (exact, any) = (r#"{ ip_address = "198.18.64.90" }"#, "{ subnet_id = openstack_subnet.s.id }");
    let (written, reordered) = (format!("{exact}, {any}"), format!("{any}, {exact}"));
    edit(&env, &[(&written, &reordered)]);
    env.plan().has_no_changes().says(&cloud.name("theirs")).says("198.18.99.0/24");

    edit(
        &env,
        &[
            (&reordered, &written),
            ("security_group.a.id", "security_group.b.id"),
            ("198.18.70.7/32", "198.18.70.8"),
            ("198.18.64.90", "198.18.64.254"),
            (r#"["one"]"#, "[]\n admin_state_up = false"),
            ("depends_on = [openstack_port.p]", "port_security_enabled = false"),
        ],
    );
    env.apply();
    assert_eq!(port.each("security_groups", ""), sorted([&b, &theirs.id]));
    assert_eq!(
        port.each("allowed_address_pairs", "ip_address"),
        ["198.18.70.8", "198.18.72.0/24", "198.18.99.0/24"]
    );
    assert_eq!(port.each("fixed_ips", "ip_address"), sorted(["198.18.64.254", &second]));
    port.has(json!({"tags": [], "admin_state_up": false}));
    plain.has(json!({"security_groups": [], "port_security_enabled": false}));

    let (network, subnet) = (named(cloud, "network", "n"), named(cloud, "subnet", "s"));
    import_afresh(
        &env,
        &[
            ("openstack_network.n", &network.id),
            ("openstack_subnet.s", &subnet.id),
            ("openstack_security_group.a", &a),
            ("openstack_security_group.b", &b),
            ("openstack_port.p", &port.id),
            ("openstack_port.plain", &plain.id),
        ],
    );

    port.set(json!({"security_groups": [default, theirs.id]}));
    env.plan().has_changes().says(&b).says(&default);
    env.apply();
    assert_eq!(port.each("security_groups", ""), sorted([&b, &theirs.id]));

    edit(
        &env,
        &[
            ("admin_state_up = false", "exclusive = true"),
            (
                "port_security_enabled = false",
                "mac_address = \"fa:16:3e:00:00:0c\"\n security_group_ids = []\n fixed_ip = []",
            ),
        ],
    );
    env.apply();
    port.has(json!({"security_groups": [b]}));
    assert_eq!(port.each("allowed_address_pairs", "ip_address"), ["198.18.70.8", "198.18.72.0/24"]);
    assert!(!plain.exists());
    named(cloud, "port", "plain").has(json!({"security_groups": [], "fixed_ips": []}));

    theirs.delete();
    env.destroy();
    cloud.assert_empty();
});

#[test]
fn a_port_that_lets_go_of_its_groups_is_as_a_new_one() {
    let cloud = &Cloud::sandbox();
    let env = TestEnv::on(cloud);
    let port =
        "resource \"openstack_port\" \"p\" {\n name = \"@prefix@-p\"\n network_id = openstack_network.n.id\n";
    env.config([NETWORK, GROUPS, port, "security_group_ids = [openstack_security_group.a.id]\n}"].concat());
    env.apply();
    env.config([NETWORK, port, "}"].concat());
    env.apply();
    let default = only(cloud.api(), "security_group", "name=default");
    named(cloud, "port", "p").has(json!({"security_groups": [default.id]}));
}

#[test]
fn an_update_that_races_with_others_starts_again_and_keeps_their_groups() {
    let latency = std::time::Duration::from_millis(150);
    let cloud = &Cloud::sandbox_with(kplan::sandbox::Options { latency, ..Default::default() });
    let env = TestEnv::on(cloud);
    let port =
        "resource \"openstack_port\" \"p\" {\n name = \"@prefix@-p\"\n network_id = openstack_network.n.id\n";
    env.config([NETWORK, GROUPS, port, "security_group_ids = []\n}"].concat());
    env.apply();
    let (port, a, b) =
        (named(cloud, "port", "p"), named(cloud, "security_group", "a"), named(cloud, "security_group", "b"));
    edit(&env, &[("= []", "= [openstack_security_group.a.id]")]);
    env.run(&["plan", "--out", "saved"]).succeeds();
    port.set(json!({"security_groups": [b.id]}));
    // Other writers keep at the port, in turns, until kplan has been turned away once.
    let (was_refused, is_over) =
        (|| cloud.requests().iter().any(|one| one.status == 412), AtomicBool::new(false));
    let apply = std::thread::scope(|scope| {
        for _ in 0..4 {
            std::thread::sleep(latency / 4);
            scope.spawn(|| {
                while !was_refused() && !is_over.load(Ordering::Relaxed) {
                    port.set(json!({"admin_state_up": true}));
                }
            });
        }
        let apply = env.run(&["apply", "saved"]);
        is_over.store(true, Ordering::Relaxed);
        apply
    });
    apply.succeeds();
    assert!(was_refused());
    assert_eq!(port.each("security_groups", ""), sorted([a.id, b.id]));
}
