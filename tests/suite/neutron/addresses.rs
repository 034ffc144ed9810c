//! Plans that would run out of addresses, lose one to another port, or pull a subnet from under its users.

use super::*;

/// A case of `tests/cases/faults`, with names and addresses that suit the cloud.
fn fault(cloud: &Cloud, name: &str) -> TestEnv {
    let env = TestEnv::on(cloud);
    env.copy_case(&format!("faults/{name}"));
    let names = regex::Regex::new(r#"\bname( +)= "(n|g|w|fixed|stays|goes)\b"#).unwrap();
    let config =
        names.replace_all(&env.read("main.kp"), "name$1= \"@prefix@-$2").replace("10.7.0.", "198.18.64.");
    env.config(config);
    env
}

fn ports(count: usize) -> String {
    format!(
        "resource \"openstack_port\" \"p\" {{\ncount = {count}\nname = \"@prefix@-p\"\nnetwork_id = openstack_network.n.id\n}}\n"
    )
}

contract!(a_subnet_is_not_replaced_under_a_server_that_stays, |cloud| {
    let env = fault(cloud, "subnet-replace-under-server");
    env.apply();
    env.var("cidr", "198.18.65.0/24");
    let before = env.state_list();
    env.try_apply().fails().says("openstack_server.stays cannot outlive openstack_subnet.s");
    assert_eq!(env.state_list(), before);
    env.apply_with(&["--replace", "openstack_server.stays"]);
});

contract!(a_subnet_is_not_replaced_under_somebody_elses_port, |cloud| {
    let env = TestEnv::on(cloud);
    env.config(format!("{NETWORK}{ROUTER}"));
    env.apply();
    let network = named(cloud, "network", "n");
    let theirs = make(cloud.api(), "port", json!({"name": cloud.name("theirs"), "network_id": network.id}));
    env.edit("main.kp", "198.18.64.0", "198.18.65.0");
    env.plan().fails().says("cannot be replaced while it is in use").says(&theirs.id);
    cloud.api().delete("network", &theirs.path());
    env.apply();
});

#[test]
fn a_subnet_that_is_too_small_is_refused_with_the_counts() {
    let cloud = Cloud::sandbox();
    let env = fault(&cloud, "subnet-too-small");
    env.plan()
        .fails()
        .says("not enough addresses in 198.18.64.0/29")
        .says("The plan needs 8 more; the allocation pools have 5, and ports and DHCP use 1.");
    env.edit("main.kp", "count       = 8", "count = 4\nuser_data = \"#a\"");
    env.apply();
    env.edit("main.kp", "#a", "#b");
    env.plan().has_changes();
    env.edit("main.kp", "count = 4", "count = 4\nlifecycle { create_before_destroy = true }");
    env.plan().fails().says("needs 4 more at its peak");
}

contract!(a_subnet_has_exactly_the_addresses_that_the_plan_counts, |cloud| {
    let env = TestEnv::on(cloud);
    let network = NETWORK.replace(".0/24\"", ".0/29\"\nenable_dhcp = false");
    env.config(format!("{network}{}", ports(6)));
    env.plan().fails().says("needs 6 more; the allocation pools have 5");
    env.edit("main.kp", "count = 6", "count = 5");
    env.apply();
    let one_more =
        json!({"port": {"name": cloud.name("more"), "network_id": named(cloud, "network", "n").id}});
    assert_eq!(cloud.api().request("POST", "network", "ports", one_more).0, 409);
    env.edit("main.kp", "count = 5", "count = 6");
    env.plan().fails().says("needs 1 more; the allocation pools have 5, and ports and DHCP use 5");
});

#[test]
fn a_stated_address_is_taken_before_any_is_handed_out() {
    let cloud = Cloud::sandbox();
    let env = fault(&cloud, "fixed-address-race");
    env.write(
        "more.kp",
        r#"
        resource "openstack_load_balancer" "b" {
          vip_subnet_id = openstack_subnet.s.id
          vip_address   = "198.18.64.6"
          depends_on    = [openstack_server.fixed]
        }
        "#,
    );
    env.apply();
    // The order is no dependency, which would take the ports along.
    env.run(&["plan", "--destroy", "--target", "openstack_server.fixed"])
        .succeeds()
        .never_says("openstack_port.dynamic");
}

contract!(an_address_that_a_port_has_is_refused_unless_the_plan_frees_it, |cloud| {
    let env = TestEnv::on(cloud);
    env.config(format!("{NETWORK}{}output \"address\" {{ value = openstack_port.p[0].address }}", ports(1)));
    env.apply();
    let address = env.output_str("address");
    let block = format!(
        "name = \"@prefix@-q\"\nnetwork_id = openstack_network.n.id\nfixed_ip {{ ip_address = \"{address}\" }}"
    );
    let server = format!(
        "name = \"@prefix@-vm\"\nimage_id = data.openstack_image.i.id\nflavor_name = \"m1.small\"\n\
         network {{\nsubnet_id = openstack_subnet.s.id\nip_address = \"{address}\"\n}}"
    );
    let image = "data \"openstack_image\" \"i\" {\nname = \"debian-12\"\nmost_recent = true\n}";
    env.write("more.kp", format!("{image}\nresource \"openstack_server\" \"vm\" {{\n{server}\n}}"));
    env.plan().fails().says(&format!("{address} is taken")).says("--replace 'openstack_port.p[0]'");
    env.write("more.kp", format!("resource \"openstack_port\" \"q\" {{\n{block}\n}}"));
    env.apply_with(&["--replace", "openstack_port.p[0]"]);
});

contract!(a_subnet_without_pools_takes_one_apply, |cloud| {
    let env = TestEnv::on(cloud);
    env.config(NETWORK.replace(".0/24\"", ".0/24\"\nenable_dhcp = false\nallocation_pool = []"));
    env.apply();
    assert_eq!(named(cloud, "subnet", "s").get()["allocation_pools"], json!([]));
    env.write("ports.kp", ports(1));
    env.plan().fails().says("the allocation pools have 0");
    env.edit("ports.kp", "count = 1", "fixed_ip { ip_address = \"198.18.64.9\" }");
    env.apply();
});

contract!(every_other_empty_list_takes_one_apply, |cloud| {
    let env = TestEnv::on(cloud);
    let empty = |config: &str, after: &str, lists: &[&str]| {
        config.replace(
            after,
            &format!(
                "{after}\n{}\n",
                Vec::from_iter(lists.iter().map(|name| format!("{name} = []"))).join("\n")
            ),
        )
    };
    let network = NETWORK.replace("{ name = \"@prefix@-n\" }", "{\nname = \"@prefix@-n\"\n}");
    let network = empty(&network, "\"@prefix@-n\"", &["tags", "availability_zone_hints"]);
    let network = empty(&network, "\"@prefix@-s\"", &["tags", "dns_nameservers", "host_routes"]);
    let router = empty(ROUTER, "\"@prefix@-r\"", &["tags", "availability_zone_hints", "external_fixed_ip"]);
    let port =
        empty(&ports(1), "\"@prefix@-p\"", &["fixed_ip", "security_group_ids", "allowed_address_pairs"]);
    env.config(format!("{network}{port}{router}"));
    env.write(
        "vm.kp",
        r#"
        data "openstack_image" "i" {
          name        = "debian-12"
          most_recent = true
        }
        resource "openstack_server" "vm" {
          name               = "@prefix@-vm"
          image_id           = data.openstack_image.i.id
          flavor_name        = "m1.small"
          network            = [{ subnet_id = openstack_subnet.s.id }]
          security_group_ids = []
          data_volume        = []
          tags               = []
        }
        resource "openstack_security_group" "g" {
          name = "@prefix@-g"
          rule = []
        }
        "#,
    );
    env.apply();
});

contract!(a_subnet_that_a_router_cannot_take_is_refused, |cloud| {
    let env = TestEnv::on(cloud);
    let second = NETWORK
        .replace("\"n\"", "\"m\"")
        .replace("network.n.", "network.m.")
        .replace("\"s\"", "\"t\"")
        .replace("-s\"", "-t\"");
    env.config(format!("{NETWORK}{ROUTER}"));
    for (cidr, message) in [
        ("198.18.64.0/25\"", "overlaps another subnet of this router"),
        ("198.18.65.0/24\"\nno_gateway = true", "openstack_subnet.t has no gateway address"),
    ] {
        env.write("second.kp", second.replace("198.18.64.0/24\"", cidr));
        env.apply();
        let path = format!("{}/add_router_interface", named(cloud, "router", "r").path());
        let subnet = json!({"subnet_id": named(cloud, "subnet", "t").id});
        assert_eq!(cloud.api().request("PUT", "network", &path, subnet).0, 400);
        let interface = "router_id = openstack_router.r.id\nsubnet_id = openstack_subnet.t.id";
        env.write("more.kp", format!("resource \"openstack_router_interface\" \"t\" {{\n{interface}\n}}"));
        env.plan().fails().says(message);
        env.remove("more.kp");
    }
});
