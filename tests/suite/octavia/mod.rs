//! Load balancers.

mod cascades;
mod failures;
mod leftovers;
mod lifecycle;
mod refusals;
mod together;

use crate::support::*;

const NETWORK: &str = r#"
resource "openstack_network" "n" { name = "@prefix@-n" }
resource "openstack_subnet" "s" {
  name       = "@prefix@-s"
  network_id = openstack_network.n.id
  cidr       = "10.40.0.0/24"
}
"#;

const FLOATING_IP: &str = r#"
data "openstack_network" "public" { name = "public" }
resource "openstack_router" "r" {
  name                = "@prefix@-r"
  external_network_id = data.openstack_network.public.id
}
resource "openstack_router_interface" "i" {
  router_id = openstack_router.r.id
  subnet_id = openstack_subnet.s.id
}
resource "openstack_floating_ip" "f" {
  description = "@prefix@-f"
  pool        = "public"
  port_id     = openstack_load_balancer.b[0].vip_port_id
}
output "floating_ip" { value = openstack_floating_ip.f.id }
"#;

/// One of each type, and two members.
const TREE: &str = r#"
resource "openstack_load_balancer" "b" {
  name          = "@prefix@-b"
  vip_subnet_id = openstack_subnet.s.id
  # balancer
}
resource "openstack_lb_listener" "l" {
  loadbalancer_id = openstack_load_balancer.b.id
  protocol        = "TCP"
  protocol_port   = 80
  # listener
}
resource "openstack_lb_pool" "p" {
  listener_id = openstack_lb_listener.l.id
  protocol    = "TCP"
  lb_method   = "ROUND_ROBIN"
  # pool
}
resource "openstack_lb_member" "m" {
  count         = 2
  pool_id       = openstack_lb_pool.p.id
  address       = "10.40.0.20${count.index}"
  protocol_port = 8080
  # member
}
resource "openstack_lb_monitor" "h" {
  pool_id     = openstack_lb_pool.p.id
  type        = "TCP"
  delay       = 5
  timeout     = 3
  max_retries = 2
  # monitor
}
output "ids" {
  value = {
    balancer = openstack_load_balancer.b.id
    listener = openstack_lb_listener.l.id
    pool     = openstack_lb_pool.p.id
    members  = openstack_lb_member.m[*].id
    monitor  = openstack_lb_monitor.h.id
  }
}
"#;

/// [`TREE`] in `main.kp`, with these replacements, on its network.
fn tree(env: &TestEnv, edits: &[(&str, &str)]) {
    env.write("network.kp", NETWORK);
    env.config(TREE);
    edits.iter().for_each(|(from, to)| env.edit("main.kp", from, to));
}

/// The object or list at a path below `lbaas`, without the key around it.
fn read(cloud: &Cloud, path: &str) -> Json {
    let answer = cloud.api().get("load-balancer", &format!("lbaas/{path}"));
    answer.as_object().unwrap().iter().find(|(key, _)| !key.ends_with("_links")).unwrap().1.clone()
}

/// The paths of what [`TREE`] has made.
struct Paths {
    balancer: String,
    listener: String,
    pool: String,
    members: [String; 2],
    monitor: String,
}

impl Paths {
    fn of(env: &TestEnv) -> Self {
        let ids = env.output("ids");
        let path = |collection: &str, id: &Json| format!("{collection}/{}", id.as_str().unwrap());
        let pool = path("pools", &ids["pool"]);
        Self {
            balancer: path("loadbalancers", &ids["balancer"]),
            listener: path("listeners", &ids["listener"]),
            members: [0, 1].map(|index| path(&format!("{pool}/members"), &ids["members"][index])),
            monitor: path("healthmonitors", &ids["monitor"]),
            pool,
        }
    }

    /// Changes something as another client would, and waits until that is done.
    fn meddle(&self, cloud: &Cloud, method: &str, path: &str, body: Json) -> Json {
        let (status, answer) = cloud.api().request(method, "load-balancer", &format!("lbaas/{path}"), body);
        assert!(status < 300, "{method} {path}: {status} {answer}");
        eventually("the balancer to settle", || {
            !read(cloud, &self.balancer)["provisioning_status"].as_str().unwrap().starts_with("PENDING")
        });
        answer
    }
}

fn id(path: &str) -> &str {
    path.rsplit('/').next().unwrap()
}
