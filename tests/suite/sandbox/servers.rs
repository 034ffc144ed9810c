//! Nova, Cinder and Magnum.

use super::*;

fn id_of(list: &Json, name: &str) -> Json {
    list.as_array().unwrap().iter().find(|one| one["name"] == name).unwrap()["id"].clone()
}

contract!(nova_builds_in_its_own_time_and_leaves_a_ports_groups_alone, |cloud| {
    let (nova, cinder, api) = (Service::of(cloud, "compute"), Service::of(cloud, "volume"), cloud.api());
    let neutron = Service::of(cloud, "network");
    let (network, _) = network(cloud, "10.42.0.0/24");
    let (_, group) = neutron.make("security-groups", "security_group", json!({"name": cloud.name("g")}));
    let (port_path, port) =
        neutron.make("ports", "port", json!({"name": cloud.name("p"), "network_id": network["id"]}));
    let flavors = api.get("compute", "flavors")["flavors"].take();
    let image = api.get("image", "images?name=debian-12&build=new")["images"][0]["id"].take();
    let server = |flavor: &str| {
        json!({
            "name": cloud.name("node-10"), "flavorRef": id_of(&flavors, flavor), "imageRef": image,
            "networks": [{"port": port["id"]}], "security_groups": [{"name": group["id"]}], "user_data": "IyEK",
        })
    };
    nova.refuses("POST servers", json!({"server": server("v1.medium")}), 403, "volume-backed");
    let (path, _) = nova.make("servers", "server", server("m1.tiny"));
    api.wait_for_status("compute", &path, "ACTIVE");
    assert_eq!(api.get("network", &port_path)["port"]["security_groups"], port["security_groups"]);
    assert_eq!(api.get("compute", &path)["server"].get("OS-EXT-SRV-ATTR:user_data"), None);
    let found = api.get("compute", &format!("servers?name={}", cloud.name("node-1")));
    assert_eq!(found["servers"][0]["name"], cloud.name("node-10"));
    nova.refuses("POST servers", json!({"server": server("m1.tiny")}), 409, "still in use");
    nova.refuses(&format!("PUT {path}/tags"), json!({"tags": ["a/b"]}), 400, "Invalid input");
    nova.refuses(&format!("POST {path}/action"), json!({"confirmResize": null}), 409, "confirmResize");

    let (volume_path, volume) = cinder.make("volumes", "volume", json!({"name": cloud.name("v"), "size": 2}));
    assert_eq!(volume["status"], "creating");
    api.wait_for_status("volume", &volume_path, "available");
    cinder.refuses(
        &format!("POST {volume_path}/action"),
        json!({"os-extend": {"new_size": 1}}),
        400,
        "must be greater",
    );
    api.post(
        "compute",
        &format!("{path}/os-volume_attachments"),
        json!({"volumeAttachment": {"volumeId": volume["id"]}}),
    );
    api.wait_for_status("volume", &volume_path, "in-use");
    cinder.refuses(&format!("DELETE {volume_path}"), Json::Null, 400, "Invalid volume");

    api.delete("compute", &path);
    api.wait_until_gone("compute", &path);
    assert_eq!(api.get("network", &port_path)["port"]["device_id"], "");
    api.wait_for_status("volume", &volume_path, "available");
});

contract!(each_service_has_its_own_status_for_a_full_quota, |cloud| {
    let small = |name| Service { api: cloud.api_as(Account::Small), name };
    let network = json!({"name": cloud.name("n")});
    small("network").refuses("POST networks", json!({"networks": vec![network; 3]}), 409, "OverQuota");
    small("volume").refuses(
        "POST volumes",
        json!({"volume": {"name": cloud.name("v"), "size": 61}}),
        413,
        "quota",
    );
    let flavor = id_of(&cloud.api().get("compute", "flavors")["flavors"], "m1.xlarge");
    let image = cloud.api().get("image", "images?name=debian-12")["images"][0]["id"].take();
    let server = json!({"name": cloud.name("s"), "flavorRef": flavor, "imageRef": image, "networks": "none"});
    small("compute").refuses("POST servers", json!({"server": server}), 403, "Quota exceeded for cores");
});

contract!(magnum_replaces_labels_and_guards_a_template_in_use, |cloud| {
    let (magnum, api) = (Service::of(cloud, "container-infra"), cloud.api());
    let template = json!({
        "name": cloud.name("t"), "coe": "kubernetes", "image_id": "fedora-coreos", "external_network_id": "public",
        "flavor_id": "m1.small", "master_flavor_id": "m1.small", "labels": {"a": "1"},
    });
    let template = api.post("container-infra", "clustertemplates", template)["uuid"].take();
    let cluster = json!({"name": cloud.name("c"), "cluster_template_id": template, "labels": {"b": "2"}});
    let mut several = cluster.clone();
    several["master_count"] = json!(3);
    magnum.refuses("POST clusters", several, 400, "master_lb_enabled");
    let path = format!("clusters/{}", text(&api.post("container-infra", "clusters", cluster)["uuid"]));
    eventually("the cluster to appear", || api.exists("container-infra", &path));
    api.wait_for_status("container-infra", &path, "CREATE_COMPLETE");
    assert_fields(&api.get("container-infra", &path), json!({"labels": {"b": "2"}, "flavor_id": "m1.small"}));
    let patch = json!([{"op": "replace", "path": "/flavor_id", "value": "m1.large"}]);
    magnum.refuses(&format!("PATCH clustertemplates/{}", text(&template)), patch, 400, "referenced");
    magnum.refuses(&format!("DELETE clustertemplates/{}", text(&template)), Json::Null, 400, "referenced");
});
