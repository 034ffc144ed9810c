//! The cluster module's servers and networks on the lab's cloud, with no Kubernetes on them.

use crate::support::*;

/// Applies all but what runs Kubernetes. The keys `first` and `second` are in the folder.
fn applied(cloud: &Cloud, settings: &str, targets: &[&str]) -> TestEnv {
    let env = TestEnv::on(cloud);
    for name in ["first", "second"] {
        let mut keygen = env.command("ssh-keygen");
        keygen.args(["-q", "-t", "ed25519", "-N", "", "-f", name]);
        env.start(keygen).wait().succeeds();
    }
    env.config(format!(
        r#"
        module "site" {{
          source = "kplan/openstack-network/v1"
          name   = "@prefix@-site"
          cidr   = "198.18.72.0/24"
        }}
        locals {{
          ranges = {{ pod_subnet = "198.18.128.0/18", service_subnet = "198.18.192.0/20" }}
        }}
        module "c" {{
          source             = "kplan/openstack-cluster/v1"
          name               = "@prefix@"
          image              = "debian-12-host"
          kubernetes_version = "1.33.4"
          api                = {{ load_balancer = false }}
          {settings}
        }}
        "#
    ));
    let arguments: Vec<_> = targets.iter().map(|target| format!("--target={target}")).collect();
    env.apply_with(&Vec::from_iter(arguments.iter().map(String::as_str)));
    assert!(!env.state_list().iter().any(|address| address.contains("kubeadm_node")));
    env
}

/// As Nova has it. `part` follows the prefix in its name.
fn server(cloud: &Cloud, part: &str) -> Json {
    cloud.api().get("compute", &format!("servers/detail?name={}", cloud.name(part)))["servers"][0].clone()
}

/// `kind` is `fixed` or `floating`.
fn address(cloud: &Cloud, server: &Json, kind: &str) -> String {
    let id = server["id"].as_str().unwrap();
    let port = &cloud.api().get("network", &format!("ports?device_id={id}"))["ports"][0];
    let floating =
        cloud.api().get("network", &format!("floatingips?port_id={}", port["id"].as_str().unwrap()));
    let address = match kind {
        "fixed" => &port["fixed_ips"][0]["ip_address"],
        _ => &floating["floatingips"][0]["floating_ip_address"],
    };
    address.as_str().unwrap().into()
}

/// With OpenSSH's own client.
fn ssh(env: &TestEnv, key: &str, host: &str, script: &str) -> Run {
    let mut command = env.command("ssh");
    command.args(["-F", "none", "-i", key]);
    for option in
        ["BatchMode=yes", "IdentitiesOnly=yes", "ConnectTimeout=5", "StrictHostKeyChecking=accept-new"]
    {
        command.args(["-o", option]);
    }
    command.args(["-o", "UserKnownHostsFile=known_hosts", &format!("kplan@{host}"), script]);
    env.start(command).wait()
}

#[test]
#[ignore = "needs the lab"]
fn nodes_on_an_existing_subnet_have_zones_volumes_floating_ips_and_routed_pods() {
    let cloud = Cloud::lab();
    let settings = r#"
        control_plane = { count = 1, flavor = "m1.small", zones = ["az2"] }
        worker_pools  = { big = { flavor = "v1.medium", zones = ["az3"], boot_volume = { size = 4 }, data_volumes = [{ size = 1, volume_type = "ssd" }] } }
        network       = merge(local.ranges, { existing = { subnet_id = module.site.subnet_id }, floating_ips = true })
        cni           = { name = "custom", mode = "native" }
        bastion       = null
        ssh           = { public_key = file("first.pub"), private_key_file = "first" }
        cloud_config  = { write_files = [{ path = "/etc/greeting", content = "it's $HOME: #1" }] }
    "#;
    let env = applied(&cloud, settings, &["module.site", "module.c.openstack_floating_ip.node"]);
    let [control, worker] = ["control-0", "big-0"].map(|part| server(&cloud, part));
    assert_eq!([&control, &worker].map(|one| &one["OS-EXT-AZ:availability_zone"]), ["az2", "az3"]);
    let describe = |attached: &Json| {
        let volume =
            &cloud.api().get("volume", &format!("volumes/{}", attached["id"].as_str().unwrap()))["volume"];
        format!("{} {} {}", volume["size"], volume["bootable"], volume["volume_type"]).replace('"', "")
    };
    let mut volumes = Vec::from_iter(
        worker["os-extended-volumes:volumes_attached"].as_array().unwrap().iter().map(describe),
    );
    volumes.sort();
    assert_eq!(volumes, ["1 false ssd", "4 true __DEFAULT__"]);

    let [near, far] = [&control, &worker].map(|one| address(&cloud, one, "floating"));
    for host in [&near, &far] {
        eventually("cloud-init", || ssh(&env, "first", host, "cat /etc/greeting").stdout == "it's $HOME: #1");
    }
    ssh(&env, "second", &near, "true").exits(255).says("Permission denied");

    // Each node gets a pod's address, and the first also one that is nobody's.
    let (pod, stranger, far_pod) = ("198.18.128.5", "198.18.224.5", "198.18.129.5");
    let [node, far_node] = [&control, &worker].map(|one| address(&cloud, one, "fixed"));
    for (host, own, theirs, via) in [
        (&near, format!("{pod} {stranger}"), far_pod.into(), &far_node),
        (&far, far_pod.into(), format!("{pod} {stranger}"), &node),
    ] {
        let script = format!(
            "for a in {own}; do sudo ip address add $a dev lo; done; for a in {theirs}; do sudo ip route add $a via {via}; done"
        );
        ssh(&env, "first", host, &script).succeeds();
    }
    // Nothing listens, so a refusal shows that the packet has passed port security and the groups.
    let answers = [pod, &node, stranger].map(|source| {
        let dial =
            format!("import socket; socket.create_connection(('{far_pod}', 9443), 3, ('{source}', 0))");
        ssh(&env, "first", &near, &format!("python3 -c \"{dial}\"")).exits(1).stderr.contains("refused")
    });
    assert_eq!(answers, [true, true, false], "from a pod, a node and a stranger");

    env.destroy();
    cloud.assert_empty();
}

#[test]
#[ignore = "needs the lab"]
fn more_keys_open_the_bastion_and_a_lone_control_plane_gets_the_api_s_address() {
    let cloud = Cloud::lab();
    let settings = r#"
        control_plane = { count = 1, flavor = "m1.small" }
        network       = merge(local.ranges, { cidr = "198.18.76.0/24" })
        cni           = { name = "custom" }
        ssh           = { public_key = file("first.pub"), private_key_file = "first", authorized_keys = [file("second.pub")] }
    "#;
    let targets = ["module.c.ssh_file.bastion_keys", "module.c.openstack_floating_ip.api"];
    let env = applied(&cloud, settings, &targets);
    let bastion = address(&cloud, &server(&cloud, "bastion"), "floating");
    ssh(&env, "second", &bastion, "sudo id -un").succeeds().says("root");

    // Nothing listens for the API, so a refusal shows that its port is open. SSH is for the bastion alone.
    let api = address(&cloud, &server(&cloud, "control-0"), "floating");
    let dial = |port: u16| {
        let place = format!("{api}:{port}").parse().unwrap();
        std::net::TcpStream::connect_timeout(&place, std::time::Duration::from_secs(3))
            .err()
            .map(|error| error.kind())
    };
    eventually("the API's port", || dial(6443) == Some(std::io::ErrorKind::ConnectionRefused));
    assert_eq!(dial(22), Some(std::io::ErrorKind::TimedOut));

    env.edit("main.kp", "file(\"second.pub\")", "");
    env.apply_with(&["--target", targets[0]]).says("1 deleted");
    ssh(&env, "second", &bastion, "true").exits(255).says("Permission denied");
    env.destroy();
    cloud.assert_empty();
}
