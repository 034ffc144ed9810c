//! Neutron's types, each checked against what Neutron itself says.

mod addresses;
mod checks;
mod floating_ips;
mod groups;
mod infra;
mod look_ups;
mod networks;
mod ports;
mod recovery;
mod routers;

use crate::support::*;

const NETWORK: &str = r#"
resource "openstack_network" "n" { name = "@prefix@-n" }
resource "openstack_subnet" "s" {
  name       = "@prefix@-s"
  network_id = openstack_network.n.id
  cidr       = "198.18.64.0/24"
}
"#;

/// With [`NETWORK`], a way out.
const ROUTER: &str = r#"
data "openstack_network" "public" { name = "public" }
resource "openstack_router" "r" {
  name                = "@prefix@-r"
  external_network_id = data.openstack_network.public.id
}
resource "openstack_router_interface" "i" {
  router_id = openstack_router.r.id
  subnet_id = openstack_subnet.s.id
}
"#;

/// One object, as Neutron has it.
struct Remote<'a> {
    api: &'a Api,
    /// The key around its document.
    kind: &'static str,
    id: String,
}

fn collection(kind: &str) -> String {
    format!("{}s", kind.replace('_', "-"))
}

fn list(api: &Api, kind: &str, query: &str) -> Vec<Json> {
    let mut page = api.get("network", &format!("{}?{query}", collection(kind)));
    serde_json::from_value(page[format!("{kind}s")].take()).unwrap()
}

/// The one object that a list's filter finds.
#[track_caller]
fn only<'a>(api: &'a Api, kind: &'static str, query: &str) -> Remote<'a> {
    let found = list(api, kind, query);
    assert_eq!(found.len(), 1, "{kind}?{query}: {found:?}");
    Remote { api, kind, id: found[0]["id"].as_str().unwrap().to_owned() }
}

/// The one object whose name is the test's prefix and `suffix`.
#[track_caller]
fn named<'a>(cloud: &'a Cloud, kind: &'static str, suffix: &str) -> Remote<'a> {
    only(cloud.api(), kind, &format!("name={}", cloud.name(suffix)))
}

#[track_caller]
fn make<'a>(api: &'a Api, kind: &'static str, fields: Json) -> Remote<'a> {
    let made = api.post("network", &collection(kind), json!({kind: fields}));
    Remote { api, kind, id: made[kind]["id"].as_str().unwrap().to_owned() }
}

impl Remote<'_> {
    fn path(&self) -> String {
        format!("{}/{}", collection(self.kind), self.id)
    }

    #[track_caller]
    fn get(&self) -> Json {
        self.api.get("network", &self.path())[self.kind].take()
    }

    #[track_caller]
    fn set(&self, fields: Json) {
        self.api.put("network", &self.path(), json!({self.kind: fields}));
    }

    /// A PUT to a path below it.
    #[track_caller]
    fn act(&self, action: &str, body: Json) -> Json {
        self.api.put("network", &format!("{}/{action}", self.path()), body)
    }

    #[track_caller]
    fn delete(&self) {
        self.api.delete("network", &self.path());
    }

    fn exists(&self) -> bool {
        self.api.exists("network", &self.path())
    }

    #[track_caller]
    fn has(&self, expected: Json) {
        let actual = self.get();
        for (field, value) in expected.as_object().unwrap() {
            assert_eq!(&actual[field], value, "`{field}` of {actual}");
        }
    }

    /// A list of strings, or one field of each of a list of objects, in order.
    #[track_caller]
    fn each(&self, list: &str, field: &str) -> Vec<String> {
        let text = |item: &Json| item.get(field).unwrap_or(item).as_str().unwrap().to_owned();
        sorted(self.get()[list].as_array().unwrap().iter().map(text))
    }
}

fn sorted(items: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
    let mut items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    items.sort();
    items
}

/// Makes each edit to `main.kp`.
#[track_caller]
fn edit(env: &TestEnv, edits: &[(&str, &str)]) {
    for (from, to) in edits {
        env.edit("main.kp", from, to);
    }
}

/// Starts afresh, as another stack, and imports each address. Nothing may be written to do so.
#[track_caller]
fn import_afresh(env: &TestEnv, imports: &[(&str, &str)]) {
    env.remove(".kplan");
    env.remove("kplan.lock");
    let block = |(address, id): &(&str, &str)| format!("import {{\n  to = {address}\n  id = \"{id}\"\n}}\n");
    env.write("imports.kp", imports.iter().map(block).collect::<String>());
    env.plan().says("0 to create, 0 to update, 0 to replace, 0 to delete");
    env.apply();
    env.remove("imports.kp");
}
