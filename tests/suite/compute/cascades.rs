//! Which volumes go with a server, and which outlive it.

use super::*;

const LASTING: &str = "data_volume {\nsize = 1\nephemeral = false\n}";

/// Nova's `delete_on_termination` of each of the server's volumes, by the volume's id.
fn flags(cloud: &Cloud, server: &str) -> Json {
    let server = one(cloud, "servers", server);
    let attached = items(&server["os-extended-volumes:volumes_attached"]).iter();
    attached.map(|volume| (text(&volume["id"]), volume["delete_on_termination"].clone())).collect()
}

fn set_flag(cloud: &Cloud, server: &str, volume: &str, goes: bool) {
    let path = format!("servers/{}/os-volume_attachments/{volume}", id(cloud, "servers", server));
    let body = json!({"volumeAttachment": {"volumeId": volume, "delete_on_termination": goes}});
    cloud.api().put("compute", &path, body);
}

/// A volume that no stack has.
fn foreign_volume(cloud: &Cloud, name: &str) -> String {
    let made =
        cloud.api().post("volume", "volumes", json!({"volume": {"name": cloud.name(name), "size": 1}}));
    let id = text(&made["volume"]["id"]).to_owned();
    cloud.api().wait_for_status("volume", &format!("volumes/{id}"), "available");
    id
}

fn flagged_volume(cloud: &Cloud) -> TestEnv {
    let env = TestEnv::on(cloud);
    env.copy_case("faults/volume-goes-with-server");
    for name in ["n", "db", "precious"] {
        env.edit("main.kp", &format!("= \"{name}\""), &format!("= \"@prefix@-{name}\""));
    }
    env.edit("main.kp", "10.0.0.0/24", "198.18.64.0/24");
    env
}

contract!(a_volume_of_the_stack_outlives_a_server_that_was_to_take_it_along, |cloud| {
    let env = flagged_volume(cloud);
    env.apply();
    let volume = id(cloud, "volumes", "precious");
    env.var("ud", "two");
    env.apply().says("1 replaced").never_says("also deletes");
    assert_eq!(flags(cloud, "db"), json!({ &volume: true }));

    let server = id(cloud, "servers", "db");
    env.edit("main.kp", "delete_on_termination = true", "delete_on_termination = false");
    env.apply().says("1 updated, 0 replaced");
    assert_eq!(flags(cloud, "db"), json!({ &volume: false }));
    set_flag(cloud, "db", &volume, true);
    env.apply().says("changed outside kplan: data_volume").says("1 updated, 0 replaced");
    assert_eq!((flags(cloud, "db"), id(cloud, "servers", "db")), (json!({ &volume: false }), server));

    env.edit("main.kp", "lifecycle { prevent_destroy = true }", "");
    env.destroy();
    cloud.assert_empty();
});

#[test]
fn a_cloud_that_cannot_clear_the_flag_has_the_volume_detached_first() {
    let cloud = Cloud::sandbox();
    let env = flagged_volume(&cloud);
    let proxy = Proxy::before(&env);
    proxy.set(|asked| {
        (asked.method == "PUT" && asked.url.path().contains("os-volume_attachments"))
            .then_some(Fault::Refuse(406))
    });
    env.apply();
    let volume = id(&cloud, "volumes", "precious");
    env.var("ud", "two");
    env.apply();
    assert_eq!(flags(&cloud, "db"), json!({ &volume: true }));
    env.edit("main.kp", "delete_on_termination = true", "delete_on_termination = false");
    env.try_apply().fails().says("Nova's API 2.85");
}

contract!(a_lasting_volume_moves_to_the_replacement_and_goes_only_with_consent, |cloud| {
    let env = based(cloud);
    env.config(server_block("vm", &format!("user_data = \"one\"\n{LASTING}\ndata_volume {{ size = 3 }}")));
    env.apply();
    let [lasting, scratch] = ["vm-data-0", "vm-data-1"].map(|name| id(cloud, "volumes", name));
    assert_eq!(flags(cloud, "vm"), json!({&lasting: false, &scratch: true}));

    env.edit("main.kp", "\"one\"", "\"two\"");
    env.edit("main.kp", "size = 1\n", "size = 2\n");
    env.apply()
        .says("takes its `data_volume[0].volume_id` from the old one")
        .says("also deletes the 3 GiB volume of its `data_volume[1]`")
        .never_says("loses data");
    let moved = one(cloud, "volumes", "vm-data-0");
    assert_eq!(json!([moved["id"], moved["size"], flags(cloud, "vm")[&lasting]]), json!([lasting, 2, false]));
    assert_ne!(id(cloud, "volumes", "vm-data-1"), scratch);

    delete_server(cloud, "vm");
    env.apply();
    assert_eq!(flags(cloud, "vm")[&lasting], false);

    let lost = "the 2 GiB volume of its `data_volume[0]` would be lost";
    env.edit("main.kp", "size = 2\n", "size = 2\nvolume_type = \"ssd\"\n");
    env.plan_with(&["--replace=openstack_server.vm"])
        .fails()
        .says(lost)
        .says("Loses data: openstack_server.vm");
    env.config("");
    env.try_apply().fails().says(lost).says("--allow-delete 'openstack_server.vm'");
    env.apply_with(&["--allow-delete=openstack_server.vm"]);
    assert_eq!(all(cloud, "volumes", ""), [Json::Null; 0]);
    env.destroy();
    cloud.assert_empty();
});

fn check_deleted_after_a_kill(cloud: &Cloud) {
    let env = based(cloud);
    env.config(server_block("vm", LASTING));
    let proxy = Proxy::before(&env);
    proxy.once(Fault::KillAfter, |asked| asked.method == "POST" && asked.url.path().ends_with("/servers"));
    assert_eq!(proxy.run(&env, &["apply", "--auto-approve"]).status, None);
    cloud.api().wait_for_status("compute", &format!("servers/{}", id(cloud, "servers", "vm")), "ACTIVE");
    let volume = id(cloud, "volumes", "vm-data-0");
    delete_server(cloud, "vm");
    env.apply().says("takes its `data_volume[0].volume_id` from the old one");
    assert_eq!(flags(cloud, "vm"), json!({ &volume: false }));
    env.destroy();
    cloud.assert_empty();
}

#[test]
fn a_lasting_volume_outlives_a_server_that_a_killed_run_made_and_someone_deleted() {
    check_deleted_after_a_kill(&Cloud::sandbox());
}

#[test]
#[ignore = "needs the lab"]
fn a_lasting_volume_outlives_a_server_that_a_killed_run_made_and_someone_deleted_in_the_lab() {
    check_deleted_after_a_kill(&Cloud::lab());
}

#[test]
fn lasting_volumes_keep_their_data_when_a_block_is_put_before_them() {
    let cloud = Cloud::sandbox();
    let env = based(&cloud);
    env.config(server_block("vm", LASTING) + "output \"disks\" { value = openstack_server.vm.data_volume }");
    env.apply();
    let volume = env.output("disks")[0]["volume_id"].take();
    env.edit("main.kp", LASTING, &format!("{}\n{LASTING}", LASTING.replace('1', "5")));
    env.apply();
    assert_fields(&env.output("disks")[1], json!({"volume_id": volume, "size": 1}));

    env.edit("main.kp", "ephemeral = false", "");
    env.plan().has_no_changes();
    env.plan_with(&["--replace=openstack_server.vm"]).fails().says("would be lost");
}

#[test]
fn a_lasting_volume_that_someone_has_deleted_is_made_anew() {
    let cloud = Cloud::sandbox();
    let env = based(&cloud);
    env.config(server_block("vm", &format!("{LASTING}\n{LASTING}")));
    env.apply();
    let [gone, kept] = ["vm-data-0", "vm-data-1"].map(|name| id(&cloud, "volumes", name));
    delete_server(&cloud, "vm");
    cloud.api().delete("volume", &format!("volumes/{gone}"));
    cloud.api().wait_until_gone("volume", &format!("volumes/{gone}"));
    env.apply();
    assert_eq!(flags(&cloud, "vm"), json!({id(&cloud, "volumes", "vm-data-0"): false, kept: false}));
}

contract!(volumes_of_others_go_with_a_server_only_if_the_config_and_a_flag_say_so, |cloud| {
    let (api, env) = (cloud.api(), based(cloud));
    let [given, stranger] = ["given", "stranger"].map(|name| foreign_volume(cloud, name));
    env.config(server_block(
        "vm",
        &format!("data_volume {{\nvolume_id = \"{given}\"\ndelete_on_termination = true\n}}"),
    ));
    env.apply();
    let attachment = json!({"volumeAttachment": {"volumeId": stranger, "delete_on_termination": true}});
    api.post("compute", &format!("servers/{}/os-volume_attachments", id(cloud, "servers", "vm")), attachment);
    api.wait_for_status("volume", &format!("volumes/{stranger}"), "in-use");

    env.config("");
    env.try_apply().fails().says("the volume of its `data_volume[0]` would be lost");
    let plan = env.run(&["plan", "--allow-delete=openstack_server.vm", "--format=json"]).json();
    assert_fields(&plan["kplan"]["changes"][0]["also_deletes"][0], json!({"id": given, "lasting": true}));
    env.apply_with(&["--allow-delete=openstack_server.vm"]);
    let left = all(cloud, "volumes", "").into_iter().map(|volume| json!([volume["id"], volume["status"]]));
    assert_eq!(Vec::from_iter(left), [json!([stranger, "available"])]);
});

#[test]
fn a_flag_that_was_set_in_the_cloud_deletes_nothing() {
    let cloud = Cloud::sandbox();
    let env = based(&cloud);
    env.config(server_block("vm", "data_volume {\nsize = 1\ndelete_on_termination = false\n}"));
    env.apply();
    let volume = id(&cloud, "volumes", "vm-data-0");
    set_flag(&cloud, "vm", &volume, true);
    env.config("");
    env.apply();
    assert_eq!(id(&cloud, "volumes", "vm-data-0"), volume);
}

#[test]
fn every_format_names_the_volumes_that_go_with_a_server() {
    let cloud = Cloud::sandbox();
    let env = based(&cloud);
    env.config(server_block("vm", "boot_volume { size = 2 }"));
    env.apply();
    for format in ["text", "markdown", "json"] {
        let plan = env.run(&["plan", "--replace=openstack_server.vm", "--format", format]);
        plan.succeeds().says("the 2 GiB volume of its `boot_volume`");
    }
}

#[test]
fn a_zone_taken_from_a_server_does_not_follow_that_server() {
    let cloud = Cloud::sandbox();
    let env = based(&cloud);
    let zone = "availability_zone = openstack_server.vm.availability_zone";
    let volume =
        format!("resource \"openstack_volume\" \"v\" {{\nname = \"@prefix@-v\"\nsize = 1\n{zone}\n}}\n");
    env.config(server_block("vm", "# zone") + &volume);
    env.write("other.kp", server_block("other", zone));
    env.apply();
    let before = one(&cloud, "volumes", "v");
    env.edit("main.kp", "m1.small", "m1.large");
    env.apply().says("1 updated, 0 replaced");
    assert_ne!(one(&cloud, "servers", "vm")["OS-EXT-AZ:availability_zone"], before["availability_zone"]);
    env.apply_with(&["--replace=openstack_server.vm"]).says("0 updated, 1 replaced");
    assert_eq!(one(&cloud, "volumes", "v"), before);
    env.edit("main.kp", "# zone", "availability_zone = \"az2\"");
    env.plan().fails().says("openstack_volume.v would be replaced");
}
