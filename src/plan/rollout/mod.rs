//! Rollouts: the changes that are made a few at a time, so that the rest go on serving.

/// The units of one pool, or of one cluster's control planes, in the order in which they change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rollout {
    /// As in "kubeadm_node.worker" or "the control planes of kubeadm_cluster.prod".
    pub name: String,
    /// The number in service before it, the least number at any time, and the number after it.
    pub before: usize,
    pub least: usize,
    pub after: usize,
    /// A batch starts when the one before it is healthy. Its units change side by side.
    pub batches: Vec<Vec<Unit>>,
}

/// An instance, with the changing things that belong to it alone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unit {
    /// The position of the instance's change.
    pub lead: usize,
    /// What is done, in order, as in "create openstack_server.worker[0]".
    pub steps: Vec<String>,
}
