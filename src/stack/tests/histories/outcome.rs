//! What must hold once the applies of a history have converged.

use super::History;
use crate::providers::kubeadm::site::{EXCLUDED_LABEL, Version};
use crate::sandbox::cluster::Fault;
use crate::sandbox::cluster::machine::Power;
use crate::sandbox::cluster::trust::Trust;
use crate::stack::tests::mishaps::{KEEPSAKE, cluster};
use crate::stack::tests::watch::serving;

impl History<'_> {
    /// How many control planes and workers serve.
    pub(super) fn in_service(&mut self) -> (usize, usize) {
        self.world(|world, _| (serving(world, true), serving(world, false)))
    }

    /// Every node trusts today's CA alone, and every Secret is stored with one key.
    fn assert_rotated(&mut self) {
        let (wanted, encrypts) = (Trust::of(&self.rig.cluster().ca().cert_pem), self.design.upkeep.encrypts);
        let names = Vec::from_iter(self.rig.nodes().into_iter().map(|node| node.membership()));
        assert_eq!(wanted.accepts.len(), 1, "the rotation has not ended");
        self.world(|world, _| {
            for machine in world.machines.values().filter(|one| names.contains(&one.membership)) {
                assert_eq!(machine.kubelet.as_ref().unwrap().loaded_trust, wanted, "{}", machine.membership);
                assert!(
                    machine.plane.iter().all(|plane| plane.loaded_keys.api == wanted),
                    "{}",
                    machine.membership
                );
            }
            let keys = &cluster(world).store.secrets_keys;
            assert!(keys.len() == 1 && keys.contains("") != encrypts, "Secrets are stored with {keys:?}");
        });
    }

    pub(super) async fn assert_whole(&mut self) {
        assert_eq!(self.in_service(), self.design.size(), "not all nodes serve");
        assert_eq!(self.address("bastion"), self.bastion, "the bastion has another address");
        let (nodes, version) = (self.rig.nodes(), Version::parse(self.design.version).unwrap());
        let control_planes = self.design.control_planes.len();
        self.assert_rotated();
        self.world(|world, _| {
            let planes = world
                .machines
                .values()
                .filter(|one| one.is_up(world.now))
                .filter_map(|one| one.plane.as_ref());
            let serving = Vec::from_iter(planes.filter(|plane| plane.version == version));
            assert!(serving.len() >= control_planes, "a control plane has another version");
            let cluster = cluster(world);
            let store = &cluster.store;
            let mut names = Vec::from_iter(nodes.iter().map(|node| &node.name));
            names.sort();
            assert_eq!(Vec::from_iter(store.nodes.keys()), names);
            for live in store.nodes.values().map(|node| &node.live) {
                assert_eq!(live.kubelet_version, version.to_string());
                assert_eq!(
                    live.labels.contains_key(EXCLUDED_LABEL),
                    live.is_control_plane(),
                    "{}",
                    live.name
                );
            }
            assert!(
                cluster.ring.as_ref().is_none_or(|ring| ring.members.len() == control_planes),
                "etcd has other members"
            );
            assert!(store.records.contains_key(KEEPSAKE), "the cluster's data is lost");
            assert!(store.roles >= version, "the roles are those of {}", store.roles);
            assert_eq!((store.add_ons, store.config.version), (version, version));
        });
        let has_lost_hosts = self.world(|world, _| {
            world.machines.values().any(|one| {
                one.plane.is_some() && (one.fault == Some(Fault::Dead) || one.power == Power::Gone)
            })
        });
        self.way_back.take_if(|_| has_lost_hosts);
        if self.way_back.is_some() {
            self.snapshot(Some(self.design.version)).await;
        }
    }
}
