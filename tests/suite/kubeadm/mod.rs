//! Kubernetes clusters: plans on the sandbox, and real clusters on the lab.

mod hosts;
mod module;
mod openstack;
mod refusals;
mod settings;

use crate::support::*;

impl Kubectl<'_> {
    /// Starts two pods on two nodes behind the NodePort 30080, and returns their names.
    fn start_web(&self) -> Vec<String> {
        self.env.write("web.yaml", include_str!("../../../lab/nodes/web.yaml"));
        self.run("apply -f web.yaml").succeeds();
        self.run("rollout status --timeout 300s deployment/web").succeeds();
        let pods = self.get("pods -l app=web")["items"].as_array().unwrap().clone();
        assert_ne!(pods[0]["spec"]["nodeName"], pods[1]["spec"]["nodeName"]);
        pods.iter().map(|pod| pod["metadata"]["name"].as_str().unwrap().to_owned()).collect()
    }
}

/// Waits until each of `pods` has answered a `fetch` with its name.
#[track_caller]
fn all_answer(pods: &[String], fetch: impl Fn() -> String) {
    let mut silent = pods.to_vec();
    eventually("every pod to answer", || {
        let answer = fetch();
        silent.retain(|pod| pod != answer.trim());
        silent.is_empty()
    });
}

/// What the cloud controller makes for a Service: it touches none of the cluster's groups.
pub const SERVICE: &str = r#"
    resource "openstack_load_balancer" "web" {
      name          = "@prefix@-web"
      vip_subnet_id = module.cluster.subnet_id
    }
    resource "openstack_lb_listener" "web" {
      loadbalancer_id = openstack_load_balancer.web.id
      protocol        = "TCP"
      protocol_port   = 80
    }
    resource "openstack_lb_pool" "web" {
      listener_id = openstack_lb_listener.web.id
      protocol    = "TCP"
      lb_method   = "ROUND_ROBIN"
    }
    resource "openstack_lb_monitor" "web" {
      pool_id     = openstack_lb_pool.web.id
      type        = "TCP"
      delay       = 2
      timeout     = 2
      max_retries = 1
    }
    resource "openstack_lb_member" "web" {
      for_each      = { for key, node in module.cluster.nodes : key => node if node.role == "worker" }
      pool_id       = openstack_lb_pool.web.id
      address       = each.value.address
      protocol_port = 30080
    }
    resource "openstack_floating_ip" "web" {
      description = "@prefix@-web"
      pool        = "public"
      port_id     = openstack_load_balancer.web.vip_port_id
    }
    output "web" { value = { address = openstack_floating_ip.web.address, pool = openstack_lb_pool.web.id } }
"#;
