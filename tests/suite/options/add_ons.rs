//! What the cluster module hands to its add-ons. Each name here is one that the upstream chart,
//! manifest or program reads.

use crate::support::*;

const SANDBOX: &[&str] = &["--sandbox"];
const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";

fn applied(settings: &str) -> TestEnv {
    let env = TestEnv::with_config(format!(
        r#"
        module "c" {{
          source             = "kplan/openstack-cluster/v1"
          name               = "k"
          image              = "debian-12"
          kubernetes_version = "1.32.4"
          control_plane      = {{ count = 1, flavor = "m1.medium" }}
          bastion            = null
          network            = {{ pod_subnet = "172.20.0.0/16" }}
          {settings}
        }}
        "#
    ));
    env.apply_with(SANDBOX);
    env
}

/// The attributes of the module's resource of that name.
fn stored(env: &TestEnv, name: &str) -> Json {
    let state = kplan::state::read(&env.path(".kplan/sandbox/stacks/default")).unwrap();
    json!(state.objects.iter().find(|(key, _)| &*key.address.name == name).unwrap().1.object.attributes)
}

fn yaml(text: &Json) -> Vec<Json> {
    serde_saphyr::from_multiple(text.as_str().unwrap()).unwrap()
}

#[test]
fn flannel_gets_the_range_and_the_backend_and_the_user_has_the_last_word() {
    let env = applied(
        r#"cni = { mode = "wireguard", values = { flannel = { resources = { requests = { cpu = "1" } } } } }"#,
    );
    let resources = json!({"requests": {"cpu": "1", "memory": "64Mi"}});
    assert_eq!(
        stored(&env, "flannel")["values"],
        json!({"podCidr": "172.20.0.0/16", "podCidrv6": "", "flannel": {"backend": "wireguard", "resources": resources}})
    );
}

#[test]
fn calico_tunnels_within_the_subnet_too() {
    for (mode, file, vxlan) in [("vxlan", "/calico-vxlan.yaml", "Always"), ("ipip", "/calico.yaml", "Never")]
    {
        let calico = stored(&applied(&format!("cni = {{ name = \"calico\", mode = \"{mode}\" }}")), "calico");
        assert!(calico["url"].as_str().unwrap().ends_with(file), "{calico}");
        let pods: Vec<_> =
            yaml(&calico["patches"]).iter().map(|patch| patch["spec"]["template"]["spec"].clone()).collect();
        assert_fields(
            &pods[0]["containers"][0],
            json!({"name": "calico-node", "env": [{"name": "CALICO_IPV4POOL_VXLAN", "value": vxlan}]}),
        );
        assert_eq!(pods[1]["tolerations"][1]["key"], "node.cloudprovider.kubernetes.io/uninitialized");
        assert!(pods.iter().all(|pod| pod["containers"][0]["resources"]["requests"]["memory"].is_string()));
    }
}

#[test]
fn cilium_routes_the_pods_range_and_finds_the_api_without_kube_proxy() {
    let env =
        applied("cni = { name = \"cilium\", mode = \"native\" }\nkubernetes = { proxy_mode = \"none\" }");
    let values = &stored(&env, "cilium")["values"];
    assert_fields(
        values,
        json!({
            "ipam": {"mode": "kubernetes"}, "routingMode": "native", "autoDirectNodeRoutes": true,
            "ipv4NativeRoutingCIDR": "172.20.0.0/16", "kubeProxyReplacement": true, "k8sServicePort": 6443,
        }),
    );
    assert!(values["k8sServiceHost"].as_str().unwrap().starts_with("10.0."), "{values}");
    assert_eq!(values["operator"]["replicas"], 1);
}

#[test]
fn the_controller_and_the_driver_find_their_settings_and_restart_with_them() {
    let env = applied(
        r#"
        cloud_controller = { ca_cert_pem = "the CA", application_credential = { id = "first", secret = "a\"b" } }
        cinder_csi       = {}
        metrics_server   = {}
        "#,
    );
    let secret = yaml(&stored(&env, "cloud_config")["content"]).remove(0);
    let conf = secret["stringData"]["cloud.conf"].as_str().unwrap();
    let lines: Vec<_> = conf.lines().map(str::trim).collect();
    assert_eq!(
        Vec::from_iter(lines.iter().filter_map(|line| line.split(' ').next())).join(" ").trim(),
        "[BlockStorage] ignore-volume-az rescan-on-resize \
         [Global] application-credential-id application-credential-secret auth-url ca-file region \
         [LoadBalancer] create-monitor floating-network-id lb-method lb-provider manage-security-groups subnet-id \
         [Networking] internal-network-name"
    );
    for line in [r#"application-credential-secret = "a\"b""#, r#"ca-file = "/etc/config/ca.crt""#] {
        assert!(lines.contains(&line), "{conf}");
    }
    assert_eq!(secret["stringData"]["ca.crt"], "the CA");

    let releases = || ["cloud_controller", "cinder_csi", "metrics_server"].map(|name| stored(&env, name));
    let [controller, driver, metrics] = releases();
    assert_eq!(
        [&controller, &driver, &metrics].map(|one| &one["version"]),
        ["< 2.33.0", "< 2.33.0", "~3.13"]
    );
    let [controller, driver, metrics] = [&controller, &driver, &metrics].map(|one| &one["values"]);
    for values in [controller, driver] {
        assert_fields(
            &values["secret"],
            json!({"enabled": true, "create": false, "name": secret["metadata"]["name"]}),
        );
    }
    assert!(controller["cluster"]["name"].as_str().unwrap().starts_with("k-"));
    assert_eq!(controller["cluster"]["name"], driver["clusterID"]);
    assert_eq!(controller["tolerations"], json!([{"operator": "Exists"}]));
    assert_eq!(driver["storageClass"]["delete"]["isDefault"], true);
    let plugin = &driver["csi"]["plugin"];
    assert_eq!([0, 1].map(|at| &plugin["volumeMounts"][at]["mountPath"]), ["/etc/config", "/etc/kubernetes"]);
    assert_eq!(
        [&plugin["controllerPlugin"], metrics].map(|one| &one["tolerations"][0]["key"]),
        [CONTROL_PLANE; 2]
    );
    assert!(
        driver["csi"].as_object().unwrap().values().all(|part| part["resources"]["requests"].is_object())
    );

    env.edit("main.kp", "\"first\"", "\"second\"");
    env.apply_with(SANDBOX).says("3 updated").never_says("~ values = (sensitive)");
    let [new_controller, new_driver, _] = releases();
    assert_ne!(new_controller["values"]["extraEnv"], controller["extraEnv"]);
    assert_eq!(new_controller["values"]["extraEnv"], new_driver["values"]["csi"]["plugin"]["extraEnv"]);
}
