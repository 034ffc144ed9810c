//! The config of a history, and random edits to it.

use std::collections::BTreeMap;

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, IteratorRandom};

/// The image of 1.34.0 has an etcd that cannot restore.
const UPGRADES: [(&str, &[&str]); 4] = [
    ("1.32.5", &["1.33.4"]),
    ("1.33.4", &["1.33.6", "1.34.0", "1.34.3"]),
    ("1.34.0", &["1.34.3"]),
    ("1.34.3", &["1.35.1"]),
];
const OLD_ETCD: &str = "3.5.16-0";
const TIMEOUT: &str = "8m";

/// A node outside the cloud.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Placement {
    /// With a new name too, a node that moves can surge.
    pub name: u32,
    pub host: u32,
}

#[derive(Clone, Debug)]
pub struct Design {
    /// The built-in module on the simulated cloud, and otherwise hosts that exist.
    pub is_in_cloud: bool,
    /// It may choose the address of a floating IP.
    pub is_operator: bool,
    pub has_cloud_controller: bool,
    pub has_external_etcd: bool,
    pub version: &'static str,
    pub etcd_tag: Option<&'static str>,
    /// By number.
    pub control_planes: BTreeMap<u32, Placement>,
    pub workers: BTreeMap<u32, Placement>,
    pub limits: &'static str,
    image: usize,
    pub flavor: usize,
    /// Each is raised to change a setting.
    api_setting: u32,
    kubelet_setting: u32,
    label: u32,
    last_number: u32,
    pub upkeep: Upkeep,
}

/// Each number is raised to ask for something.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Upkeep {
    pub authorities: u32,
    pub secrets_key: u32,
    pub keep_old: bool,
    pub encrypts: bool,
    pub reboot: u32,
}

impl Design {
    pub fn random(dice: &mut StdRng) -> Self {
        let is_in_cloud = dice.random_bool(0.2);
        let version = *["1.32.5", "1.33.4", "1.33.4", "1.34.0"].choose(dice).unwrap();
        let mut design = Self {
            is_in_cloud,
            is_operator: dice.random_bool(0.5),
            has_cloud_controller: dice.random_bool(0.5),
            has_external_etcd: !is_in_cloud && dice.random_bool(0.1),
            version,
            etcd_tag: None,
            control_planes: BTreeMap::new(),
            workers: BTreeMap::new(),
            limits: ["", "", "max_surge = 0", "max_surge = 2", "max_unavailable = 2"].choose(dice).unwrap(),
            image: 0,
            flavor: 0,
            api_setting: 0,
            kubelet_setting: 0,
            label: 0,
            last_number: 0,
            upkeep: Upkeep { encrypts: dice.random_bool(0.7), ..Upkeep::default() },
        };
        design.etcd_tag =
            (version == "1.33.4" && !design.has_external_etcd && dice.random_bool(0.15)).then_some(OLD_ETCD);
        let control_planes = match (is_in_cloud, design.has_external_etcd) {
            (true, _) => &[1, 3, 3][..],
            // If the only one died, that would take `kplan state rm`.
            (_, true) => &[3],
            _ => &[1, 3, 3, 3, 3, 5],
        };
        (0..*control_planes.choose(dice).unwrap()).for_each(|_| design.grow(true));
        (0..dice.random_range(2..=3)).for_each(|_| design.grow(false));
        design
    }

    /// How many control planes and workers it has.
    pub fn size(&self) -> (usize, usize) {
        (self.control_planes.len(), self.workers.len())
    }

    fn pool(&mut self, is_control_plane: bool) -> &mut BTreeMap<u32, Placement> {
        if is_control_plane { &mut self.control_planes } else { &mut self.workers }
    }

    fn fresh(&mut self) -> u32 {
        self.last_number += 1;
        self.last_number
    }

    fn grow(&mut self, is_control_plane: bool) {
        let number = self.fresh();
        let pool = self.pool(is_control_plane);
        pool.insert(pool.keys().last().map_or(0, |last| last + 1), Placement { name: number, host: number });
    }

    /// Gives new hosts to the nodes that `is_chosen`.
    pub fn relocate(&mut self, renames: bool, mut is_chosen: impl FnMut(bool, &Placement) -> bool) {
        for is_control_plane in [true, false] {
            // The only one must surge.
            let renames = renames || (is_control_plane && self.control_planes.len() < 3);
            for (key, old) in self.pool(is_control_plane).clone() {
                if is_chosen(is_control_plane, &old) {
                    let host = self.fresh();
                    self.pool(is_control_plane)
                        .insert(key, Placement { name: if renames { host } else { old.name }, host });
                }
            }
        }
    }

    pub fn replace_all(&mut self, dice: &mut StdRng) {
        self.image += 1;
        self.relocate(dice.random_bool(0.7), |_, _| true);
    }

    /// `is_upgraded` is whether the last upgrade is over.
    pub fn edit(&mut self, dice: &mut StdRng, is_upgraded: bool) {
        match dice.random_range(0..17) {
            12 | 13 => {
                (self.upkeep.authorities, self.upkeep.keep_old) =
                    (self.upkeep.authorities + 1, dice.random_bool(0.2))
            }
            14 if self.upkeep.encrypts && dice.random_bool(0.7) => self.upkeep.secrets_key += 1,
            14 => self.upkeep.encrypts = !self.upkeep.encrypts,
            15 => self.upkeep.reboot += 1,
            // The only control plane cannot join itself again.
            16 if self.control_planes.len() > 2 => self.has_cloud_controller = true,
            0..=2 if is_upgraded => {
                let next = UPGRADES
                    .iter()
                    .find(|(from, _)| *from == self.version)
                    .and_then(|(_, to)| to.choose(dice));
                self.version = next.unwrap_or(&self.version);
                self.etcd_tag.take_if(|_| next.is_some() && self.version > "1.34");
                if dice.random_bool(0.4) {
                    self.replace_all(dice);
                }
            }
            3 => self.replace_all(dice),
            4 => self.relocate(dice.random_bool(0.5), |_, _| dice.random_bool(0.3)),
            5 => self.api_setting += 1,
            6 => (self.kubelet_setting, self.label) = (self.kubelet_setting + 1, self.label + 1),
            7 => self.grow(false),
            8 | 9 if self.workers.len() > 2 => {
                let key = *self.workers.keys().choose(dice).unwrap();
                self.workers.remove(&key);
            }
            10 if self.control_planes.len() == 1 => (0..2).for_each(|_| self.grow(true)),
            10 if !self.has_external_etcd => {
                let keys = self.control_planes.keys().copied().sample(dice, 2);
                self.control_planes.retain(|key, _| !keys.contains(key));
            }
            _ if self.is_in_cloud => self.flavor = 1,
            _ => self.label += 1,
        }
    }

    pub fn host(placement: &Placement) -> String {
        format!("192.0.2.{}", placement.host)
    }

    fn settings(&self) -> String {
        let Self { api_setting, kubelet_setting, .. } = self;
        let patches = self.etcd_tag.map_or("null".to_owned(), |tag| {
            format!("{{ ClusterConfiguration = {{ etcd = {{ local = {{ imageTag = \"{tag}\" }} }} }} }}")
        });
        format!(
            "api_server_args = {{ v = {api_setting} }}\nkubelet_args = {{ v = {kubelet_setting} }}\nconfig_patches = {patches}"
        )
    }

    fn keys(&self) -> String {
        let Upkeep { authorities, secrets_key, keep_old, encrypts, .. } = self.upkeep;
        format!(
            "rotate = {{ authorities = {authorities}, secrets_key = {secrets_key}, keep_old = {keep_old} }}\n\
             hardening = {{ secrets_encryption = {encrypts} }}"
        )
    }

    pub fn text(&self) -> String {
        if self.is_in_cloud { self.module() } else { self.hosts() }
    }

    fn module(&self) -> String {
        let Self { version, label, limits, .. } = self;
        let size = |pool: &BTreeMap<u32, Placement>| {
            let skipped = (0..*pool.keys().last().unwrap()).filter(|key| !pool.contains_key(key));
            let flavor = ["m1.medium", "m1.large"][self.flavor];
            let (skipped, reboot) = (Vec::from_iter(skipped), self.upkeep.reboot);
            format!("count = {}, skip = {skipped:?}, flavor = \"{flavor}\", reboot = {reboot}", pool.len())
        };
        format!(
            r#"provider "openstack" {{ cloud = "{cloud}" }}
            module "cluster" {{
              source             = "kplan/openstack-cluster/v1"
              name               = "c"
              image              = "{image}"
              kubernetes_version = "{version}"
              control_plane      = {{ {} }}
              worker_pools       = {{ general = {{ {}, labels = {{ round = {label} }} }} }}
              bastion            = {{ flavor = "m1.small" }}
              cloud_controller   = {controller}
              rollout            = {{ timeout = "{TIMEOUT}", {limits} }}
              {keys}
              kubernetes         = {{
                {}
              }}
            }}"#,
            size(&self.control_planes),
            size(&self.workers),
            self.settings(),
            keys = self.keys(),
            cloud = if self.is_operator { "sandbox-admin" } else { "sandbox" },
            image = ["debian-12-host", "fedora-coreos"][self.image % 2],
            controller = if self.has_cloud_controller { "{}" } else { "null" },
        )
    }

    fn hosts(&self) -> String {
        let Self { version, label, has_cloud_controller, upkeep: Upkeep { reboot, .. }, .. } = self;
        let nodes = |role: &str, pool: &BTreeMap<u32, Placement>, limits: &str| {
            let entry = |(key, one)| {
                format!(
                    "{key} = [\"{}-{}\", \"{}\"],",
                    &role[..6],
                    Placement::clone(one).name,
                    Self::host(one)
                )
            };
            format!(
                r#"resource "kubeadm_node" "{role}" {{
                  for_each   = {{ {} }}
                  cluster_id = kubeadm_cluster.c.id
                  role       = "{role}"
                  name       = each.value[0]
                  labels     = {{ round = {label} }}
                  reboot     = {reboot}
                  ssh        = {{ host = each.value[1], user = "u" }}
                  rollout {{ {limits} }}
                  timeouts {{
                    create = "{TIMEOUT}"
                    update = "{TIMEOUT}"
                    delete = "{TIMEOUT}"
                  }}
                }}"#,
                String::from_iter(pool.iter().map(entry))
            )
        };
        format!(
            r#"resource "kubeadm_cluster" "c" {{
              name                    = "c"
              version                 = "{version}"
              endpoint                = "api.example.org"
              external_cloud_provider = {has_cloud_controller}
              external_etcd           = {etcd}
              {keys}
              {}
            }}
            resource "kubernetes_manifest" "add_on" {{
              cluster_id = kubeadm_cluster.c.id
              content    = "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: v${{kubeadm_cluster.c.version}}}}}}"
            }}
            {}
            {}"#,
            self.settings(),
            nodes("control_plane", &self.control_planes, ""),
            nodes("worker", &self.workers, self.limits),
            keys = self.keys(),
            etcd = if self.has_external_etcd {
                "{ endpoints = [\"https://etcd.example.org\"] }"
            } else {
                "null"
            },
        )
    }
}
