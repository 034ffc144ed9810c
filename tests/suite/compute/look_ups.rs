//! The look-ups of images, flavors, zones and the login.

use super::*;

fn image_query(lines: &str) -> String {
    format!(
        "data \"openstack_image\" \"i\" {{\n{lines}\n}}\noutput \"image\" {{ value = data.openstack_image.i }}\n"
    )
}

contract!(they_answer_as_the_cloud_does, |cloud| {
    let (api, env) = (cloud.api(), TestEnv::on(cloud));
    let others = r#"
data "openstack_flavor" "named" { name = "m1.large" }
data "openstack_flavor" "enough" {
  min_ram  = 3000
  min_disk = 1
}
data "openstack_availability_zones" "nova" {}
data "openstack_availability_zones" "cinder" { service = "volume" }
data "openstack_auth_scope" "me" {}
output "flavors" { value = [data.openstack_flavor.named.vcpus, data.openstack_flavor.enough.name] }
output "zones" { value = [data.openstack_availability_zones.nova.names, data.openstack_availability_zones.cinder.names] }
output "me" { value = data.openstack_auth_scope.me }
"#;
    env.config(image_query("name_regex = \"^debian-\\\\d+$\"\nproperties = { build = \"old\" }") + others);
    env.apply();
    let found = env.output("image");
    let image = api.get("image", &format!("images/{}", text(&found["id"])));
    assert_eq!([&image["build"], &found["name"], &found["os_admin_user"]], ["old", "debian-12", "debian"]);
    assert_eq!([&found["checksum"], &found["size_bytes"]], [&image["checksum"], &image["size"]]);
    assert_eq!(env.output("flavors"), json!([4, "m1.medium"]));
    assert_eq!(env.output("zones"), json!([["az2", "az3", "nova"], ["nova"]]));
    let me = env.output("me");
    assert_eq!(
        [&me["project_id"], &me["user_id"], &me["user_domain_name"]],
        [&api.project_id, &api.user_id, "Default"]
    );
    assert!(texts(&me["roles"]).contains("member") && texts(&me["services"]).contains("compute"), "{me}");

    for (query, message) in [
        ("name = \"debian-12\"", "2 images match"),
        ("name = \"debain-12\"", "Did you mean `debian-12`?"),
        ("name = \"debian-12\"\ntags = [\"none\"]", "no active image matches"),
    ] {
        env.config(image_query(query));
        env.plan().fails().says(message);
    }
});

contract!(a_hidden_image_keeps_its_pin, |cloud| {
    let (api, env) = (cloud.api(), TestEnv::on(cloud));
    let id = api.upload_image(&cloud.name("image"), json!({"min_ram": 64}));
    env.config(image_query("name = \"@prefix@-image\""));
    env.apply();
    let changes = [("/os_hidden", json!(true)), ("/min_ram", json!(128))];
    let patch = changes.map(|(path, value)| json!({"op": "replace", "path": path, "value": value}));
    api.patch("image", &format!("images/{id}"), json!(patch));
    env.plan().has_no_changes().says("It can still be used");
    env.run(&["update"]).fails().says("no image");
});

#[test]
fn another_stacks_image_is_found_by_its_content() {
    let cloud = Cloud::sandbox();
    let (api, env) = (cloud.api(), TestEnv::on(&cloud));
    let staged = api.upload_image("os", json!({}));
    env.config(image_query("name = \"os\"\nmost_recent = true"));
    env.write("prod.kpvars", "");
    env.write("default.kpvars", "");
    env.apply();
    api.upload_image("os", json!({}));
    let promoted = || {
        env.run(&["update", "--stack", "prod", "--from", "default"]).succeeds();
        env.apply_with(&["--stack", "prod"]);
        env.run(&["output", "image", "--json", "--stack", "prod"]).json()["id"].take()
    };
    assert_eq!(promoted(), staged);

    // As if the other stack were in another cloud, where that content has another id and name.
    api.delete("image", &format!("images/{staged}"));
    env.run(&["update", "--stack", "prod", "--from", "default"])
        .fails()
        .says("no image here has the content");
    let (ours, seeded) =
        (env.output("image"), api.get("image", "images?name=fedora-coreos")["images"][0].take());
    env.edit("kplan.lock", text(&ours["checksum"]), text(&seeded["checksum"]));
    env.edit("kplan.lock", text(&ours["hash"]), &format!("sha512:{}", text(&seeded["os_hash_value"])));
    assert_eq!(promoted(), seeded["id"]);
}
