//! Makes through the API what cloud-provider-openstack would, and removes what is left of it.

use std::cell::RefCell;

use crate::support::*;

/// An object, by its service and path.
#[derive(Clone, Debug, PartialEq)]
pub struct Made(&'static str, pub String);

impl Made {
    pub fn id(&self) -> &str {
        self.1.rsplit('/').next().unwrap()
    }

    pub fn exists(&self, cloud: &Cloud) -> bool {
        cloud.api().exists(self.0, &self.1)
    }

    pub fn read(&self, cloud: &Cloud) -> Json {
        inner(cloud.api().get(self.0, &self.1))
    }
}

fn inner(answer: Json) -> Json {
    answer.as_object().unwrap().values().next().unwrap().clone()
}

pub fn text(json: &Json) -> &str {
    json.as_str().unwrap()
}

/// The port of the server whose name starts with the prefix and `server`.
pub fn port_of(cloud: &Cloud, server: &str) -> Json {
    let ports = cloud.api().get("network", "ports")["ports"].take();
    let is_it =
        |port: &&Json| port["name"].as_str().is_some_and(|name| name.starts_with(&cloud.name(server)));
    ports.as_array().unwrap().iter().find(is_it).unwrap().clone()
}

pub struct Controller<'a> {
    cloud: &'a Cloud,
    made: RefCell<Vec<Made>>,
}

impl<'a> Controller<'a> {
    pub fn on(cloud: &'a Cloud) -> Self {
        Self { cloud, made: RefCell::default() }
    }

    fn make(&self, service: &'static str, collection: &str, body: Json) -> Made {
        let object = inner(self.cloud.api().post(service, collection, body));
        let made = Made(service, format!("{collection}/{}", text(&object["id"])));
        self.made.borrow_mut().push(made.clone());
        made
    }

    /// All three objects for the Service `default/SERVICE`, whose one node has the port `node`.
    pub fn expose(&self, cluster: &str, service: &str, node: &Json) -> [Made; 3] {
        let balancer = self.balancer(cluster, service, node, json!({}));
        let floating_ip = self.floating_ip(cluster, service, Some(&balancer));
        [balancer, floating_ip, self.group(cluster, service, Some(node))]
    }

    /// `other` replaces fields. A null `listeners` leaves it without any.
    pub fn balancer(&self, cluster: &str, service: &str, node: &Json, other: Json) -> Made {
        let (name, address) = (format!("kube_service_{cluster}_default_{service}"), &node["fixed_ips"][0]);
        let member = json!({"address": address["ip_address"], "subnet_id": address["subnet_id"], "protocol_port": 30080});
        let pool = json!({"name": format!("pool_0_{name}"), "protocol": "TCP", "lb_algorithm": "ROUND_ROBIN", "members": [member]});
        let mut balancer = json!({
            "name": name, "tags": [name], "vip_subnet_id": address["subnet_id"],
            "description": format!("Kubernetes external service default/{service} from cluster {cluster}"),
            "listeners": [{"protocol": "TCP", "protocol_port": 80, "tags": [name], "default_pool": pool}],
        });
        let fields = balancer.as_object_mut().unwrap();
        fields.extend(other.as_object().unwrap().clone());
        fields.retain(|_, value| !value.is_null());
        let made = self.make("load-balancer", "lbaas/loadbalancers", json!({"loadbalancer": balancer}));
        self.cloud.api().wait_for_status(made.0, &made.1, "ACTIVE");
        made
    }

    pub fn floating_ip(&self, cluster: &str, service: &str, balancer: Option<&Made>) -> Made {
        let description =
            format!("Floating IP for Kubernetes external service default/{service} from cluster {cluster}");
        self.described_floating_ip(&description, balancer)
    }

    pub fn described_floating_ip(&self, description: &str, balancer: Option<&Made>) -> Made {
        let public = self.cloud.api().get("network", "networks?name=public")["networks"][0]["id"].take();
        let port = balancer.map(|balancer| balancer.read(self.cloud)["vip_port_id"].take());
        let ip = json!({"floating_network_id": public, "port_id": port, "description": description});
        self.make("network", "floatingips", json!({"floatingip": ip}))
    }

    pub fn group(&self, cluster: &str, service: &str, node: Option<&Json>) -> Made {
        let group = json!({
            "name": format!("lb-sg-{}-default-{service}", uuid::Uuid::new_v4()),
            "description": format!("Security Group for default/{service} Service LoadBalancer in cluster {cluster}"),
        });
        let made = self.make("network", "security-groups", json!({"security_group": group}));
        if let Some(node) = node {
            let port = Made("network", format!("ports/{}", text(&node["id"])));
            let mut groups = port.read(self.cloud)["security_groups"].take();
            groups.as_array_mut().unwrap().push(made.id().into());
            self.cloud.api().put(port.0, &port.1, json!({"port": {"security_groups": groups}}));
        }
        made
    }

    pub fn volume(&self, cluster: &str, claim: &str) -> Made {
        let metadata = json!({
            "cinder.csi.openstack.org/cluster": cluster,
            "csi.storage.k8s.io/pvc/namespace": "default", "csi.storage.k8s.io/pvc/name": claim,
        });
        let volume = json!({"name": format!("pvc-{claim}"), "size": 1, "metadata": metadata});
        let made = self.make("volume", "volumes", json!({"volume": volume}));
        self.cloud.api().wait_for_status(made.0, &made.1, "available");
        made
    }
}

/// These names do not start with the test's prefix, so the harness would not find them.
impl Drop for Controller<'_> {
    fn drop(&mut self) {
        let api = self.cloud.api();
        for made in self.made.take().iter().rev().filter(|_| self.cloud.is_lab()) {
            let filter = format!("ports?security_groups={}", made.id());
            let holders =
                made.1.starts_with("security-groups").then(|| api.get("network", &filter)["ports"].take());
            for port in holders.iter().flat_map(|ports| ports.as_array().unwrap()) {
                let mut groups = port["security_groups"].as_array().unwrap().clone();
                groups.retain(|group| group != made.id());
                if port["security_groups"] != json!(groups) {
                    let path = format!("ports/{}", text(&port["id"]));
                    api.request("PUT", "network", &path, json!({"port": {"security_groups": groups}}));
                }
            }
            let cascade = if made.0 == "load-balancer" { "?cascade=true" } else { "" };
            if api.request("DELETE", made.0, &format!("{}{cascade}", made.1), Json::Null).0 < 300 {
                api.wait_until_gone(made.0, &made.1);
            }
        }
    }
}
