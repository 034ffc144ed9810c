//! Routers, their interfaces and their routes.

use super::*;

const ROUTES: &str = r#"
resource "openstack_router_route" "pods" {
  count            = 2
  router_id        = openstack_router.r.id
  destination_cidr = "198.18.7${count.index}.1/24"
  next_hop         = "198.18.64.50"
}
"#;

fn interfaces<'a>(router: &Remote<'a>) -> Vec<String> {
    let ports =
        list(router.api, "port", &format!("device_id={}&device_owner=network:router_interface", router.id));
    sorted(ports.iter().map(|port| port["fixed_ips"][0]["ip_address"].as_str().unwrap()))
}

contract!(a_router_with_interfaces_and_routes_lives_a_whole_life, |cloud| {
    let env = TestEnv::on(cloud);
    env.config([NETWORK, ROUTER, ROUTES].concat());
    env.apply();
    let (router, subnet) = (named(cloud, "router", "r"), named(cloud, "subnet", "s"));
    let public = only(cloud.api(), "network", "name=public").id;
    assert_eq!(router.get()["external_gateway_info"]["network_id"], public);
    assert_eq!(interfaces(&router), ["198.18.64.1"]);
    assert_eq!(router.each("routes", "destination"), ["198.18.70.0/24", "198.18.71.0/24"]);

    let route = |third: u8| json!({"destination": format!("198.18.{third}.0/24"), "nexthop": "198.18.64.50"});
    router.set(json!({"routes": [route(70), route(71), route(99)]}));
    env.plan()
        .has_no_changes()
        .says("left alone unless `exclusive = true`: 198.18.99.0/24 via 198.18.64.50.");

    let route_id = |third: u8| format!("{}-route-198.18.{third}.0/24-198.18.64.50", router.id);
    import_afresh(
        &env,
        &[
            ("openstack_network.n", &named(cloud, "network", "n").id),
            ("openstack_subnet.s", &subnet.id),
            ("openstack_router.r", &router.id),
            ("openstack_router_interface.i", &format!("{}/{}", router.id, subnet.id)),
            ("openstack_router_route.pods[0]", &route_id(70)),
            ("openstack_router_route.pods[1]", &route_id(71)),
        ],
    );

    edit(
        &env,
        &[
            (
                "external_network_id = data.openstack_network.public.id",
                "admin_state_up = false\n description = \"inner\"",
            ),
            ("198.18.7${", "198.18.8${"),
        ],
    );
    env.apply();
    router.has(json!({"external_gateway_info": null, "admin_state_up": false}));
    assert_eq!(router.each("routes", "destination"), ["198.18.80.0/24", "198.18.81.0/24", "198.18.99.0/24"]);

    edit(
        &env,
        &[(
            "admin_state_up = false",
            "exclusive = true\n external_network_id = data.openstack_network.public.id",
        )],
    );
    env.apply();
    assert_eq!(router.each("routes", "destination"), ["198.18.80.0/24", "198.18.81.0/24"]);
    router.set(json!({"routes": [route(80), route(98)]}));
    router.set(json!({"external_gateway_info": {}}));
    env.plan().has_changes().says("198.18.98.0/24 via").says("openstack_router_route.pods[1]").says(&public);
    env.run(&["plan", "--out", "saved"]).succeeds();
    env.run(&["apply", "saved"]).succeeds();
    assert_eq!(router.each("routes", "destination"), ["198.18.80.0/24", "198.18.81.0/24"]);
    assert_eq!(router.get()["external_gateway_info"]["network_id"], public);

    router.set(json!({"routes": []}));
    router.act("remove_router_interface", json!({"subnet_id": subnet.id}));
    env.apply();
    assert_eq!(interfaces(&router), ["198.18.64.1"]);

    env.apply_with(&["--replace", "openstack_router.r"]);
    assert!(!router.exists());
    assert_eq!(
        named(cloud, "router", "r").each("routes", "destination"),
        ["198.18.80.0/24", "198.18.81.0/24"]
    );
    env.destroy();
    cloud.assert_empty();
});

contract!(an_operator_sets_the_gateway_and_a_port_is_the_interface, |cloud| {
    let env = TestEnv::on_as(cloud, Account::Admin);
    let admin = cloud.api_as(Account::Admin);
    env.write("network.kp", NETWORK);
    env.config(
        r#"
        data "openstack_network" "public" { name = "public" }
        resource "openstack_router" "r" {
          name                = "@prefix@-r"
          external_network_id = data.openstack_network.public.id
          enable_snat         = false
          external_fixed_ip { ip_address = "198.19.0.7" }
        }
        resource "openstack_port" "p" {
          network_id = openstack_network.n.id
          fixed_ip { ip_address = "198.18.64.254" }
        }
        resource "openstack_router_interface" "i" {
          router_id = openstack_router.r.id
          port_id   = openstack_port.p.id
        }
        "#,
    );
    env.apply();
    let router = only(admin, "router", &format!("name={}", cloud.name("r")));
    let gateway = || {
        let info = router.get()["external_gateway_info"].take();
        json!([info["enable_snat"], info["external_fixed_ips"][0]["ip_address"]])
    };
    assert_eq!((gateway(), interfaces(&router)), (json!([false, "198.19.0.7"]), sorted(["198.18.64.254"])));
    edit(&env, &[("198.19.0.7", "198.19.0.8")]);
    env.apply();
    assert_eq!(gateway(), json!([false, "198.19.0.8"]));
    edit(&env, &[("= false", "= true")]);
    env.apply();
    assert_eq!(gateway(), json!([true, "198.19.0.8"]));
    env.plan_with(&["--replace", "openstack_router.r"])
        .fails()
        .says("openstack_port.p cannot outlive openstack_router_interface.i");
    env.destroy();
    assert!(!router.exists());
});

#[test]
fn what_someone_else_has_put_on_a_router_is_never_taken_over() {
    let cloud = &Cloud::sandbox();
    let env = TestEnv::on(cloud);
    let (bare, _) = ROUTER.split_once("resource \"openstack_router_interface\"").unwrap();
    env.config([NETWORK, bare].concat());
    env.apply();
    let router = named(cloud, "router", "r");
    let port =
        router.act("add_router_interface", json!({"subnet_id": named(cloud, "subnet", "s").id}))["port_id"]
            .take();
    let port = port.as_str().unwrap();
    env.config([NETWORK, ROUTER].concat());
    env.try_apply().fails().says("has this interface already").says(port);
    assert!(!env.state_list().contains(&"openstack_router_interface.i".to_owned()));

    env.write("import.kp", format!("import {{\n to = openstack_router_interface.i\n id = \"{port}\"\n}}"));
    router.set(json!({"routes": [{"destination": "198.18.70.0/24", "nexthop": "198.18.64.50"}]}));
    env.config([NETWORK, ROUTER, ROUTES].concat());
    env.try_apply().fails().says("has this route already");
    let managed = env.state_list();
    assert!(managed.contains(&"openstack_router_interface.i".to_owned()));
    assert!(!managed.contains(&"openstack_router_route.pods[0]".to_owned()));
}
