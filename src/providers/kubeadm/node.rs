//! Brings a node into its cluster. Every step first checks whether it is already done, so the same code finishes a join that an
//! earlier run began.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

use super::cluster::{Cluster, Flags};
use super::host::{Facts, KubeadmRun, NodeHost};
use super::{
    CONTROL_PLANE, Context, api, backup, certificates, config, etcd, in_place, node_object, publish, read,
    token,
};
use crate::providers::json::with;
use crate::providers::kubernetes::{Client, ObjectRef, apply_documents, retry};
use crate::providers::rollout::{is_down, set_down};
use crate::providers::sha256::sha256;
use crate::providers::ssh::{Login, Wait};
use crate::providers::{Attributes, Environment, Error, Object, Operation, Result};

/// In `private`: it has been through all of [`init_or_join`].
pub const JOINED: &str = "joined";
/// In `private`: it is the one to run `kubeadm init`.
const RUNS_INIT: &str = "founder";
/// In the notes of a create: its address.
pub const ADDRESS: &str = "address";
/// A token is revoked after its join. This is for when kplan is killed first.
const TOKEN_TTL: Duration = Duration::from_secs(3600);
/// Lists the objects of `cni_manifest`, for pruning.
const CNI_RECORD: &str = "kplan-cni-manifest";

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Node {
    pub id: String,
    pub cluster_id: String,
    pub role: String,
    pub name: String,
    pub server_id: Option<String>,
    /// Empty until it is chosen.
    pub address: String,
    pub version: String,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<String>,
    pub kubelet_args: Flags,
    pub authorized_keys: Vec<String>,
    pub install_script: Option<String>,
    pub wait_for_ready: bool,
    pub host_settings: String,
    pub kubeadm_settings: String,
    #[serde(skip)]
    pub object: Object,
    #[serde(skip)]
    pub to_delete: bool,
    /// Its server is gone, or it is no longer in the cluster.
    #[serde(skip)]
    pub lost: bool,
}

pub fn has_joined(private: &Attributes) -> bool {
    private.contains_key(JOINED) || private.contains_key("simulated")
}

impl Node {
    pub fn of(object: &Object) -> Result<Self> {
        Ok(Self { object: object.clone(), ..read(&object.attributes)? })
    }

    pub fn is_control_plane(&self) -> bool {
        self.role == CONTROL_PLANE
    }

    pub fn has_joined(&self) -> bool {
        has_joined(&self.object.private)
    }

    pub fn is_down(&self) -> bool {
        is_down(&self.object)
    }

    pub fn runs_init(&self) -> bool {
        self.object.private.contains_key(RUNS_INIT)
    }

    /// What its host has on record once it has joined.
    pub fn membership(&self) -> String {
        format!("{} {}", self.name, self.id)
    }

    fn ssh(&self) -> &serde_json::Value {
        self.object.attributes.get("ssh").unwrap_or(&serde_json::Value::Null)
    }

    pub fn host(&self) -> &str {
        self.ssh()["host"].as_str().unwrap_or_default()
    }
}

fn planned_node(planned: &Attributes, private: Attributes) -> Result<Node> {
    Node::of(&Object { attributes: planned.clone(), private })
}

/// Installs the software, which all hosts do at once.
pub async fn prepare(environment: &Environment, planned: &Attributes, operation: &Operation) -> Result<()> {
    let node = planned_node(planned, Attributes::new())?;
    let cluster = Cluster::find(&environment.inventory, &node.cluster_id)?;
    let cx = Context { environment, cluster: &cluster, operation };
    // What answered at this address before may have been another server.
    environment.hosts.forget(&Login::from_block(node.ssh())?);
    let machine = NodeHost::connect(environment, &node, operation, Wait::ForBoot(operation)).await?;
    let facts = machine.probe().await?;
    require_unclaimed(cx, &facts, &node).await?;
    facts.address(&node)?;
    machine.set_up(&cluster, &node).await
}

pub async fn create(
    environment: &Environment,
    planned: &Attributes,
    operation: &Operation,
) -> Result<Object> {
    let mut node = planned_node(planned, Attributes::new())?;
    let cluster = Cluster::find(&environment.inventory, &node.cluster_id)?;
    let cx = Context { environment, cluster: &cluster, operation };
    let machine = NodeHost::connect(environment, &node, operation, Wait::ForBoot(operation)).await?;
    let facts = machine.probe().await?;
    // Before the note, since a node that is recorded may later be reset.
    require_unclaimed(cx, &facts, &node).await?;
    let address = facts.address(&node)?;
    // A cluster is initialised once, so any other node rules that out, even one that has not joined.
    let inventory = &environment.inventory;
    let has_data_elsewhere = cluster.external_etcd.is_some() || inventory.snapshot_for(&cluster.id).is_some();
    let others =
        if has_data_elsewhere { cluster.control_planes(inventory) } else { cluster.nodes(inventory) };
    if node.is_control_plane() && others.is_empty() {
        node.object.private.insert(RUNS_INIT.into(), true.into());
    }
    machine.record_keys(&mut node.object);
    operation.note(with(&node.object.private, [(ADDRESS, address.as_str().into())])).await?;
    node.object.set_all(json!({ADDRESS: address, "id": operation.marker.token}));
    init_or_join(cx, &machine, &facts, Node::of(&node.object)?).await
}

pub async fn update(
    environment: &Environment,
    prior: &Object,
    planned: &Attributes,
    operation: &Operation,
) -> Result<Object> {
    let (prior, mut node) = (Node::of(prior)?, planned_node(planned, prior.private.clone())?);
    let cluster = Cluster::find(&environment.inventory, &node.cluster_id)?;
    let cx = Context { environment, cluster: &cluster, operation };
    set_down(&mut node.object, false);
    let work = in_place::Work::between(&prior, &node);
    if !node.has_joined()
        || work.is_some()
        || (&prior.authorized_keys, prior.ssh()) != (&node.authorized_keys, node.ssh())
    {
        let machine = NodeHost::connect(environment, &node, operation, Wait::ForBoot(operation)).await?;
        machine.record_keys(&mut node.object);
        let facts = machine.probe().await?;
        require_unclaimed(cx, &facts, &node).await?;
        if !node.has_joined() {
            machine.set_up(&cluster, &node).await?;
            return init_or_join(cx, &machine, &facts, node).await;
        }
        machine.authorize(&node.authorized_keys).await?;
        if let Some(work) = work {
            work.run(cx, &machine, &prior, &mut node).await?;
        }
    }
    if (&prior.labels, &prior.taints) != (&node.labels, &node.taints) {
        let api_nodes = cluster.api_nodes_for(&environment.inventory, &node);
        let client = api::client(cx, &api_nodes).await?;
        node_object::label_and_taint(&client, Some(&prior), &node, operation).await?;
    }
    Ok(node.object)
}

async fn init_or_join(
    cx: Context<'_>,
    machine: &NodeHost<'_>,
    facts: &Facts,
    mut node: Node,
) -> Result<Object> {
    let others = cx.cluster.control_planes(&cx.environment.inventory);
    let client = match node.runs_init() && others.is_empty() {
        true => init(cx, machine, facts, &node).await?,
        false => join(cx, machine, facts, &node).await?,
    };
    if !node.authorized_keys.is_empty() {
        machine.authorize(&node.authorized_keys).await?;
    }
    node_object::label_and_taint(&client, None, &node, cx.operation).await?;
    if node.is_control_plane() {
        certificates::record_new(machine.host(), cx.cluster, &mut node.object).await?;
        publish::add_ons(cx, &client, &[vec![node.clone()], others].concat()).await?;
    }
    node.object.private.insert(JOINED.into(), true.into());
    Ok(node.object)
}

async fn init(cx: Context<'_>, machine: &NodeHost<'_>, facts: &Facts, node: &Node) -> Result<Client> {
    let (token, files) = (token::generate(), config::files(cx.cluster, node)?);
    // Until a node has joined, the settings may change, and then an earlier init is of no use.
    let settings = sha256(format!("{}{files:?}", config::init(cx.cluster, node, "")).as_bytes());
    let membership = &format!("{} {settings}", node.membership());
    if facts.membership != *membership {
        machine.reset(&cx.cluster.id).await?;
        let action = match cx.environment.inventory.snapshot_for(&cx.cluster.id) {
            Some(snapshot) => {
                backup::unpack(machine, cx.cluster, node, &snapshot, cx.operation).await?;
                "init --skip-token-print --ignore-preflight-errors DirAvailable--var-lib-etcd"
            }
            None => "init --skip-token-print",
        };
        let config = config::init(cx.cluster, node, &token);
        let run = KubeadmRun { cluster_id: &cx.cluster.id, action, membership, config, token: &token, files };
        machine.init_or_join(run).await?;
    }
    let client = api::client(cx, std::slice::from_ref(node)).await?;
    token::revoke(&client, &token, cx.operation).await?;
    if cx.cluster.external_etcd.is_some() || cx.environment.inventory.snapshot_for(&cx.cluster.id).is_some() {
        backup::reconcile_nodes(cx, &client, node).await?;
    }
    publish::record_all(&client, cx.cluster, node, cx.operation).await?;
    apply_cni(&client, cx.cluster, cx.operation).await?;
    Ok(client)
}

async fn join(cx: Context<'_>, machine: &NodeHost<'_>, facts: &Facts, node: &Node) -> Result<Client> {
    let others = cx.cluster.control_planes(&cx.environment.inventory);
    let client = api::client(cx, &others).await?;
    let membership = &node.membership();
    if facts.membership == *membership {
        return Ok(client);
    }
    if facts.owner == cx.cluster.id {
        // What a failed join leaves would fail the next one.
        if node.is_control_plane() && cx.cluster.external_etcd.is_none() {
            etcd::remove_member(cx, &others, node).await?;
        }
        machine.reset(&cx.cluster.id).await?;
        node_object::delete(&client, &node.name, cx.operation).await?;
    }
    if let Some(other) = others.first().filter(|_| node.is_control_plane()) {
        if cx.cluster.external_etcd.is_none() {
            etcd::remove_stale_members(cx, &client, &others).await?;
        }
        publish::config(cx, &client, other).await?;
    }
    let (token, files) = (token::generate(), config::files(cx.cluster, node)?);
    let config =
        config::join(cx.cluster, Some(node), &cx.cluster.join_endpoint(&cx.environment.inventory)?, &token);
    token::register(&client, &token, &token::expiry(TOKEN_TTL), cx.operation).await?;
    let run =
        KubeadmRun { cluster_id: &cx.cluster.id, action: "join", membership, config, token: &token, files };
    let entered = machine.init_or_join(run).await;
    let revoked = token::revoke(&client, &token, cx.operation).await;
    entered.and(revoked).map(|()| client)
}

/// Refuses a host that holds another cluster, or is another node of this one.
async fn require_unclaimed(cx: Context<'_>, facts: &Facts, node: &Node) -> Result<()> {
    facts.require_free(cx.cluster, node)?;
    let mut words = facts.membership.split_whitespace();
    let Some(name) = words.next().filter(|_| words.next() != Some(&node.id)) else { return Ok(()) };
    let others = cx.cluster.control_planes(&cx.environment.inventory);
    if !others.is_empty() {
        let (client, path) = (api::client(cx, &others).await?, node_object::path(name));
        // It was deleted while its host could not be reached.
        if retry(cx.operation, || client.get(&path)).await?.is_none() {
            return Ok(());
        }
    }
    Err(Error::new(format!("{} is the node {name} of this cluster already, but not in state as this one", node.host()))
        .at("ssh")
        .hint("To rename a block, use `moved`. To make the node anew, drain and delete it with kubectl, and stop its kubelet."))
}

/// Applies `cni_manifest`, and deletes what only an earlier one had.
pub async fn apply_cni(client: &Client, cluster: &Cluster, operation: &Operation) -> Result<()> {
    let record = publish::read_record(client, CNI_RECORD, operation).await?;
    let previous =
        record["objects"].as_str().and_then(|list| serde_json::from_str::<Vec<ObjectRef>>(list).ok());
    // Without a manifest the objects are let go, not deleted: a chart may be taking them over.
    let Some(manifest) = &cluster.cni_manifest else {
        return client.delete(&publish::record_path(CNI_RECORD)).await;
    };
    let objects = apply_documents(client, manifest, &previous.unwrap_or_default(), operation).await.map_err(
        |error| Error {
            message: format!("cannot apply the cluster's `cni_manifest`: {error}"),
            path: None,
            ..error
        },
    )?;
    publish::write_record(client, CNI_RECORD, json!({"objects": json!(objects).to_string()}), operation).await
}
