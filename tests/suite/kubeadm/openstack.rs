//! `examples/ha-cluster` on the lab's cloud, with real hosts in its servers.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use super::{SERVICE, all_answer};
use crate::support::*;

/// The body at port 80, or nothing.
fn fetch(address: &str) -> String {
    let mut page = String::new();
    let _ = TcpStream::connect_timeout(&format!("{address}:80").parse().unwrap(), Duration::from_secs(3))
        .and_then(|mut stream| {
            stream.set_read_timeout(Some(Duration::from_secs(5)))?;
            stream.write_all(b"GET / HTTP/1.0\r\n\r\n")?;
            stream.read_to_string(&mut page)
        });
    page.rsplit("\r\n").next().unwrap_or_default().to_owned()
}

#[test]
#[ignore = "needs the lab"]
fn twenty_lines_give_a_highly_available_cluster() {
    // For the mirror and kubectl, and so that no other cluster runs at the same time.
    let hosts = Hosts::up(1);
    let cloud = Cloud::lab();
    let env = TestEnv::on(&cloud);
    env.copy_example("ha-cluster");
    std::fs::rename(env.path("lab.kpvars"), env.path("default.kpvars")).unwrap();
    env.var("name", "@prefix@");
    env.apply().never_says("PRIVATE KEY");

    let kubectl = Kubectl::new(&env, &hosts);
    let ready = |role: &str| {
        kubectl.nodes().iter().filter(|node| node.contains(role) && node.ends_with("v1.33.4 True")).count()
    };
    assert_eq!((ready("-control-"), ready("-general-")), (3, 2));
    let cluster = env.output("cluster");
    assert!(env.read("kubeconfig").contains(cluster["api_url"].as_str().unwrap()));
    let node = |key: &str, field: &str| cluster["nodes"][key][field].as_str().unwrap().to_owned();
    let etcd_members = || {
        let pki = "/etc/kubernetes/pki/etcd";
        let login = format!("--cacert {pki}/ca.crt --cert {pki}/peer.crt --key {pki}/peer.key");
        let listed = kubectl.run(&format!(
            "exec -n kube-system etcd-{} -- etcdctl {login} member list",
            node("control-1", "name")
        ));
        listed.stdout.lines().filter(|line| line.contains(", started,") && line.ends_with("false")).count()
    };
    assert_eq!(etcd_members(), 3);

    // The groups filter: a worker reaches a control plane's API, but not its etcd.
    let reaches = |port: u16| {
        let dial = format!("timeout 3 bash -c '</dev/tcp/{}/{port}'", node("control-0", "address"));
        env.run(&["ssh", &node("general-0", "name"), "--", &dial]).status
    };
    assert_eq!([reaches(6443), reaches(2379)], [Some(0), Some(124)]);

    let pods = kubectl.start_web();
    env.write("service.kp", SERVICE);
    env.apply();
    let web = env.output("web");
    eventually("the members to be ONLINE", || {
        let members = cloud
            .api()
            .get("load-balancer", &format!("lbaas/pools/{}/members", web["pool"].as_str().unwrap()));
        members["members"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|member| member["operating_status"] == "ONLINE")
            .count()
            == 2
    });
    all_answer(&pods, || fetch(web["address"].as_str().unwrap()));

    let key = "module.cluster.tls_private_key.login[0]";
    let stored = kplan::state::read(&env.path(".kplan/stacks/default")).unwrap();
    let key = &stored.objects[&key.parse::<kplan::graph::Address>().unwrap().into()].object.attributes["private_key_openssh"];
    env.write("../home/colleague", key.as_str().unwrap());
    env.edit("default.kpvars", "site = {", "site = {\n  ssh = { private_key_file = \"~/colleague\" }");
    env.plan().has_no_changes().never_says("could not be read");

    // The first control plane is not special.
    env.edit("main.kp", "count = 3,", "count = 2, skip = [0],");
    env.apply().says("3 deleted");
    eventually("two members", || etcd_members() == 2);
    assert_eq!(ready("-control-"), 2);

    env.destroy();
    cloud.assert_empty();
}

#[test]
fn the_example_s_pod_network_is_the_lab_s() {
    let indented: String =
        include_str!("../../../lab/nodes/cni.yaml").lines().map(|line| format!("      {line}\n")).collect();
    assert!(include_str!("../../../examples/ha-cluster/lab.kpvars").contains(&indented));
}
