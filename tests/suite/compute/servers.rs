//! `openstack_server`, but for its volumes.

use super::*;

const GROUPS: &str = r#"
resource "openstack_security_group" "a" { name = "@prefix@-a" }
resource "openstack_security_group" "b" { name = "@prefix@-b" }
"#;
const SECOND_NETWORK: &str = r#"
resource "openstack_network" "m" { name = "@prefix@-m" }
resource "openstack_subnet" "t" {
  name        = "@prefix@-t"
  network_id  = openstack_network.m.id
  cidr        = "198.18.65.0/24"
  enable_dhcp = false
}
"#;

fn users_tags(server: &Json) -> Vec<&str> {
    texts(&server["tags"]).into_iter().filter(|tag| !tag.starts_with("kplan:")).collect()
}

contract!(it_is_changed_in_place_repaired_and_imported, |cloud| {
    let (api, env) = (cloud.api(), based(cloud));
    env.write("more.kp", format!("{GROUPS}{SECOND_NETWORK}"));
    let more = r##"
  network {
    network_id = openstack_network.m.id
    ip_address = "198.18.65.9"
  }
  description = "first"
  availability_zone = "az2"
  config_drive = true
  user_data = "#cloud-config\n"
  metadata = { kept = "1", "to go" = "2" }
  tags = ["x", "y"]
  security_group_ids = [openstack_security_group.a.id]
"##;
    env.config(server_block("vm", more));
    env.apply();
    let server = one(cloud, "servers", "vm");
    let path = format!("servers/{}", text(&server["id"]));
    assert_eq!(
        [&server["status"], &server["OS-EXT-AZ:availability_zone"], &server["config_drive"]],
        ["ACTIVE", "az2", "True"]
    );
    assert_eq!(server["addresses"][cloud.name("m")][0]["addr"], "198.18.65.9");
    assert_eq!([groups_of(cloud, "vm-0"), groups_of(cloud, "vm-1")], [["a"], ["a"]]);
    let as_admin = cloud.api_as(Account::Admin).get("compute", &path);
    assert_eq!(as_admin["server"]["OS-EXT-SRV-ATTR:user_data"], "I2Nsb3VkLWNvbmZpZwo=");

    env.edit("main.kp", r##""#cloud-config\n""##, r##"base64gzip("#cloud-config\n")"##);
    env.plan().has_no_changes();

    // The group `a` and its use go in one edit.
    env.edit("more.kp", r#"resource "openstack_security_group" "a" { name = "@prefix@-a" }"#, "");
    for (from, to) in [
        ("group.a.id", "group.b.id"),
        ("@prefix@-vm", "@prefix@-renamed"),
        (r#"description = "first""#, ""),
        (r#""to go" = "2""#, r#"new = "3""#),
        (r#""y""#, r#""z""#),
        ("m1.small", "m1.medium"),
    ] {
        env.edit("main.kp", from, to);
    }
    env.apply().says("reboot");
    let changed = one(cloud, "servers", "renamed");
    assert_eq!((&changed["id"], &changed["status"]), (&server["id"], &json!("ACTIVE")));
    assert_eq!([&changed["flavor"]["original_name"], &changed["description"]], ["m1.medium", ""]);
    assert_eq!(
        (&changed["metadata"], users_tags(&changed)),
        (&json!({"kept": "1", "new": "3"}), vec!["x", "z"])
    );
    assert_eq!(items(&changed["tags"]).len(), 4, "the marker is kept");
    assert_eq!([groups_of(cloud, "vm-0"), groups_of(cloud, "vm-1")], [["b"], ["b"]]);

    api.put("compute", &format!("{path}/metadata"), json!({"metadata": {"kept": "0", "theirs": "4"}}));
    api.delete("compute", &format!("{path}/tags/x"));
    api.put("compute", &format!("{path}/tags/theirs"), Json::Null);
    api.post("network", "security-groups", json!({"security_group": {"name": cloud.name("theirs")}}));
    set_groups(cloud, "vm-1", &["theirs"]);
    api.post("compute", &format!("{path}/action"), json!({"os-stop": null}));
    api.wait_for_status("compute", &path, "SHUTOFF");
    env.apply().says("left alone").says(&cloud.name("theirs"));
    let repaired = one(cloud, "servers", "renamed");
    assert_eq!((&repaired["id"], &repaired["status"]), (&server["id"], &json!("ACTIVE")));
    assert_eq!(repaired["metadata"], json!({"kept": "1", "new": "3", "theirs": "4"}));
    assert_eq!(users_tags(&repaired), ["theirs", "x", "z"]);
    assert_eq!(groups_of(cloud, "vm-1"), ["b", "theirs"]);

    env.edit("main.kp", "config_drive", "exclusive = true\n  power_state = \"shutoff\"\n  config_drive");
    env.apply();
    let stopped = one(cloud, "servers", "renamed");
    assert_eq!((text(&stopped["status"]), users_tags(&stopped)), ("SHUTOFF", vec!["x", "z"]));
    assert_eq!(groups_of(cloud, "vm-1"), ["b"]);

    reimport(&env, &[("openstack_server.vm", text(&server["id"]))]);
    for (from, to) in
        [("#cloud-config", "#!/bin/sh"), ("az2", "az3"), ("65.9", "65.10"), ("drive = true", "drive = false")]
    {
        env.edit("main.kp", from, to);
        assert_eq!(planned(&env), ["-/+ openstack_server.vm"], "{to}");
        env.edit("main.kp", to, from);
    }
    api.delete("network", &format!("security-groups/{}", id(cloud, "security_groups", "theirs")));
    env.destroy();
    cloud.assert_empty();
});

#[test]
fn a_resize_may_move_a_server_whose_zone_is_left_open() {
    let cloud = Cloud::sandbox();
    let env = based(&cloud);
    env.config(server_block("vm", "") + r#"output "zone" { value = openstack_server.vm.availability_zone }"#);
    env.apply();
    let before = env.output("zone");
    env.edit("main.kp", "m1.small", "m1.large");
    env.apply().says("1 updated");
    assert_ne!(env.output("zone"), before);
    assert_eq!(env.output("zone"), one(&cloud, "servers", "vm")["OS-EXT-AZ:availability_zone"]);
}

contract!(one_in_error_is_recorded_and_replaced_under_a_fresh_name, |cloud| {
    let env = based(cloud);
    env.config(server_block("vm", r#"metadata = { lab_fail = "create" }"#));
    env.edit("main.kp", r#"name = "@prefix@-vm""#, r#"name_prefix = "@prefix@-vm-""#);
    env.try_apply().fails().says("the metadata key lab_fail asks for it");
    let failed = all(cloud, "servers", "vm-").remove(0);
    assert_eq!(failed["status"], "ERROR");
    assert!(env.state_list().contains(&"openstack_server.vm".into()));

    env.edit("main.kp", "lab_fail", "harmless");
    env.apply().says("the server is in ERROR").says("the metadata key lab_fail asks for it");
    let [server] = all(cloud, "servers", "").try_into().unwrap();
    assert_eq!(text(&server["name"]).len(), cloud.name("vm-").len() + 6);
    assert_ne!(server["name"], failed["name"]);
    let [port] = all(cloud, "ports", "").try_into().unwrap();
    assert_eq!(port["device_id"], server["id"]);

    // Deleting the port of a server that is then destroyed must strand nothing.
    cloud.api().delete("network", &format!("ports/{}", text(&port["id"])));
    env.plan().has_changes().says(&format!("its port {} was deleted", text(&port["id"])));
    env.destroy();
    cloud.assert_empty();
});

contract!(one_that_nova_gave_its_port_is_imported_as_it_is, |cloud| {
    let (api, env) = (cloud.api(), based(cloud));
    env.config(r#"output "image" { value = data.openstack_image.i.id }"#);
    env.apply();
    let flavors = api.get("compute", "flavors")["flavors"].take();
    let flavor = items(&flavors).iter().find(|flavor| flavor["name"] == "m1.small").unwrap();
    let server = json!({"server": {
        "name": cloud.name("vm"), "imageRef": env.output("image"), "flavorRef": flavor["id"],
        "networks": [{"uuid": id(cloud, "networks", "n")}],
    }});
    let id = api.post("compute", "servers", server)["server"]["id"].take();
    api.wait_for_status("compute", &format!("servers/{}", text(&id)), "ACTIVE");
    env.config(server_block("vm", "") + &import_block("openstack_server.vm", text(&id)));
    assert_eq!(planned(&env), [""; 0]);
    env.apply();
    env.destroy();
    cloud.assert_empty();
});

#[test]
fn a_rebuild_by_hand_is_undone_by_a_replacement() {
    let cloud = Cloud::sandbox();
    let env = based(&cloud);
    env.config(server_block("vm", ""));
    env.apply();
    let path = format!("servers/{}", id(&cloud, "servers", "vm"));
    let image = cloud.api().upload_image("other", json!({}));
    cloud.api().post("compute", &format!("{path}/action"), json!({"rebuild": {"imageRef": image}}));
    assert_eq!(planned(&env), ["-/+ openstack_server.vm"]);
}

#[test]
fn a_server_that_is_still_being_deleted_is_replaced() {
    let build_time = std::time::Duration::from_secs(5);
    let cloud = Cloud::sandbox_with(kplan::sandbox::Options { build_time, ..Default::default() });
    let env = based(&cloud);
    env.config(server_block("vm", ""));
    env.apply();
    cloud.api().delete("compute", &format!("servers/{}", id(&cloud, "servers", "vm")));
    env.plan().has_changes().says("the server is being deleted outside kplan");
}

#[test]
fn a_given_port_outlives_the_server_and_has_one_owner_of_its_groups() {
    let cloud = Cloud::sandbox();
    let env = based(&cloud);
    let port = r#"
resource "openstack_port" "p" {
  name = "@prefix@-p"
  network_id = openstack_network.n.id
  fixed_ip { ip_address = "198.18.64.7" }
}"#;
    env.write("more.kp", format!("{GROUPS}{port}"));
    let server = server_block("vm", "security_group_ids = [openstack_security_group.a.id]")
        .replace("subnet_id = openstack_subnet.s.id", "port_id = openstack_port.p.id");
    env.config(format!("{server}output \"address\" {{ value = openstack_server.vm.address }}"));
    env.apply();
    assert_eq!((groups_of(&cloud, "p"), env.output_str("address")), (vec!["a".into()], "198.18.64.7".into()));
    env.edit("more.kp", "64.7", "64.8");
    env.apply();
    env.plan().has_no_changes().says("no longer has 198.18.64.7");

    env.write("twin.kp", server.replace("vm", "twin"));
    env.plan().fails().says("both claim one port");
    env.remove("twin.kp");
    env.edit("more.kp", "fixed_ip", "security_group_ids = []\n  fixed_ip");
    env.plan().fails().says("both claim the security groups of one port");
    env.edit("more.kp", "security_group_ids = []", "");

    // The same subnet, but now the server has to make its port.
    env.edit("main.kp", "port_id = openstack_port.p.id", "subnet_id = openstack_subnet.s.id");
    assert_eq!(planned(&env), ["-/+ openstack_server.vm"]);
    env.apply();
    assert_eq!([groups_of(&cloud, "p"), groups_of(&cloud, "vm-0")], [["default"], ["a"]]);
    env.destroy();
    cloud.assert_empty();
}

#[test]
fn a_refused_server_leaves_no_port_or_volume() {
    let cloud = Cloud::sandbox();
    let env = based(&cloud);
    env.config(server_block(
        "vm",
        "server_group_id = \"00000000-0000-4000-8000-000000000000\"\ndata_volume { size = 1 }",
    ));
    env.try_apply().fails().says("could not be found");
    assert_eq!(
        cloud.objects(),
        [format!("networks {}", cloud.name("n")), format!("subnets {}", cloud.name("s"))]
    );
    assert!(!env.state_list().contains(&"openstack_server.vm".into()));
}

#[test]
fn faults_in_the_block_need_no_cloud() {
    let env = TestEnv::new();
    env.write("base.kp", BASE);
    let valid = server_block("vm", "# more").replace("@prefix@", "a");
    for (from, to, message) in [
        ("a-vm", "My_Node.1", r#"host name "my-node-1""#),
        ("# more", r#"name_prefix = "a-""#, "exclude each other"),
        ("flavor_name = \"m1.small\"", "", "`flavor_name` or `flavor_id` is needed"),
        ("image_id = data.openstack_image.i.id", "", "`image_id` is required"),
        ("# more", r#"boot_volume { volume_id = "v" }"#, "exclude each other"),
        ("# more", "data_volume {}", "`size` or `volume_id` is needed"),
        ("# more", "network {}", "`subnet_id` or `network_id` or `port_id` is needed"),
        ("# more", r#"security_groups = ["default"]"#, "security_group_ids"),
        ("# more", r#"metadata = { "a/b" = "c" }"#, r#"The key "a/b""#),
    ] {
        env.config(valid.replace(from, to));
        env.run(&["validate"]).fails().says(message);
    }
    env.config(valid);
    env.run(&["validate"]).succeeds();
}
