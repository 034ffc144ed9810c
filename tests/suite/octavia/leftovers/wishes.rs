//! Floating IPs that only a Service's own text can save.

use std::io::{BufRead, BufReader, Write};
use std::sync::Arc;

use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;
use tokio_rustls::rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::*;

/// Stands in for the API of the cluster in `env`, of which it has only the list of Services.
fn serve(listener: TcpListener, env: &TestEnv, services: Json) {
    let state = kplan::state::read(&env.path(STATE)).unwrap();
    let cluster =
        &state.objects.iter().find(|(key, _)| &*key.address.kind == "kubeadm_cluster").unwrap().1.object;
    let signer = rcgen::KeyPair::from_pem(text(&cluster.private["ca_key_pem"])).unwrap();
    let authority =
        rcgen::Issuer::from_ca_cert_pem(text(&cluster.attributes["ca_cert_pem"]), signer).unwrap();
    let key = rcgen::KeyPair::generate().unwrap();
    let own = rcgen::CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, &authority);
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
    let config = Arc::new(config.with_single_cert(vec![own.unwrap().der().clone()], key).unwrap());
    std::thread::spawn(move || {
        for caller in listener.incoming().flatten() {
            let mut stream = StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), caller);
            let lines = BufReader::new(&mut stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let (status, body) = match head.first().is_some_and(|line| line.contains(" /api/v1/services ")) {
                true => (200, services.to_string()),
                false => (404, String::new()),
            };
            let length = body.len();
            let answer =
                format!("HTTP/1.1 {status} \r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{body}");
            // What came may have been SSH, which is tried first.
            let _ = stream.write_all(answer.as_bytes());
        }
    });
}

#[test]
fn an_address_that_a_service_names_or_asks_to_keep_stays_even_after_a_kill() {
    let cloud = &Cloud::sandbox_with(Options {
        build_time: std::time::Duration::from_millis(400),
        ..Options::default()
    });
    let (env, listener) = (site(cloud, "node"), own_port());
    let api = listener.local_addr().unwrap();
    env.config(CLUSTER.replace("openstack_server.node.address", &format!("\"{api}\"")));
    env.apply();
    let (node, controller) = (port_of(cloud, "node"), Controller::on(cloud));
    let ips = ["kept", "hidden", "named", "plain"].map(|service| {
        let balancer = controller.balancer(cloud.prefix(), service, &node, json!({}));
        controller.floating_ip(cloud.prefix(), service, Some(&balancer))
    });
    let [kept, hidden, named, plain] = ips.each_ref().map(|ip| ip.read(cloud)["floating_ip_address"].take());
    let service = |keep: &str, annotated: &Json, ingress: Json, wanted: &Json| {
        let annotations = json!({
            "loadbalancer.openstack.org/keep-floatingip": keep,
            "loadbalancer.openstack.org/load-balancer-address": annotated,
        });
        json!({
            "metadata": {"annotations": annotations}, "spec": {"loadBalancerIP": wanted},
            "status": {"loadBalancer": {"ingress": [ingress]}},
        })
    };
    let services = [
        service("true", &Json::Null, json!({"ip": kept}), &Json::Null),
        service("true", &hidden, json!({"hostname": "example.org"}), &Json::Null),
        service("false", &named, json!({"ip": named}), &named),
        service("false", &plain, json!({"ip": plain}), &Json::Null),
    ];
    record_node(&env, &node, &listener, json!({"joined": true}));
    serve(listener, &env, json!({"items": services}));

    let mut destroy = env.spawn(&["destroy", "--auto-approve"]);
    destroy
        .wait_until("the server's deletion", |_| cloud.requests().iter().any(|one| one.method == "DELETE"));
    let note = format!("The floating IP {} is kept: a Service names it, or asks to keep it.", text(&kept));
    destroy.kill().says(&note).never_says("Its Services could not be read");
    env.destroy().says(&note);
    assert_only_these_exist(cloud, &ips[..3], &ips[3..]);
    cloud.assert_empty();
}
