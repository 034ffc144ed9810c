//! The harness's own view of a cloud, on which every "nothing is left" depends.

use crate::support::*;

contract!(objects_with_the_prefix_are_seen_until_they_are_deleted, |cloud| {
    let (api, small) = (cloud.api(), cloud.api_as(Account::Small));
    assert_ne!(api.project_id, small.project_id);
    let image = api.upload_image(&cloud.name("image"), json!({"os_distro": "test"}));
    let group = json!({"security_group": {"name": cloud.name("group")}});
    let group = small.post("network", "security-groups", group)["security_group"]["id"].take();
    assert_eq!(
        cloud.objects(),
        [format!("images {}", cloud.name("image")), format!("security_groups {}", cloud.name("group"))]
    );
    api.delete("image", &format!("images/{image}"));
    small.delete("network", &format!("security-groups/{}", group.as_str().unwrap()));
    assert!(!api.exists("image", &format!("images/{image}")));
    cloud.assert_empty();
});

#[test]
#[ignore = "needs the lab"]
fn what_a_test_leaves_on_the_lab_is_removed() {
    let (cloud, observer) = (Cloud::lab(), Cloud::lab());
    let create = |kind: &str, mut fields: Json| {
        fields["name"] = cloud.name(kind).into();
        let made = cloud.api().post("network", &format!("{kind}s"), json!({kind: fields}));
        made[kind]["id"].as_str().unwrap().to_owned()
    };
    let network = create("network", json!({}));
    let subnet = create("subnet", json!({"network_id": network, "cidr": "198.18.64.0/24", "ip_version": 4}));
    let router = create("router", json!({}));
    cloud.api().put(
        "network",
        &format!("routers/{router}/add_router_interface"),
        json!({"subnet_id": subnet}),
    );
    drop(cloud);
    for path in [format!("networks/{network}"), format!("routers/{router}")] {
        assert!(!observer.api().exists("network", &path), "{path}");
    }
}
