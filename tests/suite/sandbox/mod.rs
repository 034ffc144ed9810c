//! The sandbox itself. Its rewrites and refusals are asked of the lab too, with no kplan in between.

mod balancers;
mod client;
mod images;
mod networks;
mod servers;

use crate::support::*;

const NO_SUCH_ID: &str = "99999999-9999-4999-8999-999999999999";

/// One service of a cloud.
struct Service<'a> {
    api: &'a Api,
    name: &'static str,
}

impl<'a> Service<'a> {
    fn of(cloud: &'a Cloud, name: &'static str) -> Self {
        Self { api: cloud.api(), name }
    }

    /// Creates an object, and gives it with its path.
    #[track_caller]
    fn make(&self, collection: &str, key: &str, fields: Json) -> (String, Json) {
        let object = self.api.post(self.name, collection, json!({key: fields}))[key].take();
        (format!("{collection}/{}", text(&object["id"])), object)
    }

    /// `request` is a method and a path.
    #[track_caller]
    fn refuses(&self, request: &str, body: Json, status: u16, words: &str) {
        let (method, path) = request.split_once(' ').unwrap();
        let (answered, answer) = self.api.request(method, self.name, path, body.clone());
        assert!(
            answered == status && answer.to_string().contains(words),
            "{request} {body}: expected {status} with {words:?}, got {answered} {answer}"
        );
    }
}

#[track_caller]
fn text(value: &Json) -> &str {
    value.as_str().unwrap()
}

/// A network, and a subnet on it.
fn network(cloud: &Cloud, cidr: &str) -> (Json, Json) {
    let neutron = Service::of(cloud, "network");
    let (_, network) = neutron.make("networks", "network", json!({"name": cloud.name("n")}));
    let subnet = json!({"name": cloud.name("s"), "network_id": network["id"], "cidr": cidr, "ip_version": 4});
    (network, neutron.make("subnets", "subnet", subnet).1)
}
