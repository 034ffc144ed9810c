//! The part of a schema that says what an object is in an architecture, and what its attributes mean there.
//!
//! Pictures, the list of what a plan opens to the world, and the planner read objects through a
//! [`View`], so none of them knows a type or an attribute by name. A type that declares nothing here
//! is planned like any other, and is not drawn.

use super::{Attribute, Block, Nesting, Schema, Shape};
use crate::lang::Value;

pub const POOL_KEY: &str = "pool";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Component {
    Network,
    Subnet,
    Port,
    Router,
    RouterInterface,
    Route,
    /// A set of rules that ports can be given, such as a security group.
    Firewall,
    FirewallRule,
    PublicAddress,
    /// Leads a public address to a port.
    AddressAssociation,
    LoadBalancer,
    Listener,
    BackendPool,
    Backend,
    HealthMonitor,
    Server,
    Volume,
    VolumeAttachment,
    /// A Kubernetes cluster whose nodes are objects of the stack.
    Cluster,
    Node,
    /// A cluster that the service of this name runs, and a further group of nodes in it.
    ManagedCluster(&'static str),
    NodeGroup(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    /// The id of another object. See [`Attribute::refers_to`].
    Reference(Component),
    /// The id or the name of the network that leads out of the cloud, and its name alone.
    ExternalNetwork,
    ExternalNetworkName,
    /// An IP address that the object has, or sends traffic to.
    Address,
    /// A subnet's range.
    Cidr,
    /// Nested blocks, each of which attaches the object to a network.
    Interfaces,
    /// Nested blocks, each of which may refer to a volume.
    Disks,
    /// The ids of the firewalls that apply to it.
    Firewalls,
    /// Whether firewalls apply to it at all.
    Filtered,

    // Of firewalls, listeners and backends.
    /// Nested blocks, each with the attributes of a [`Component::FirewallRule`].
    Rules,
    /// `"ingress"` or `"egress"`.
    Direction,
    /// `"IPv4"` or `"IPv6"`.
    IpVersion,
    Protocol,
    /// A TCP or UDP port, or the start of a range of them.
    FirstPort,
    LastPort,
    /// The range, or the ranges, from which traffic is admitted. None means anywhere.
    Source,
    /// If it is set, only the members of a group are admitted.
    SourceGroup,

    // Of servers, volumes, nodes and managed clusters.
    Flavor,
    /// A map whose entry [`POOL_KEY`] names the pool that a server is in.
    Metadata,
    /// In GiB.
    Size,
    NodeRole,
    Version,
    NodeCount,
    MinNodeCount,
    MaxNodeCount,
    ControlPlaneFlavor,
    ControlPlaneCount,
}

/// A value of a type or of one of its nested blocks, read by meaning.
#[derive(Clone, Copy)]
pub struct View<'a> {
    block: &'a Block,
    pub value: &'a Value,
}

impl Attribute {
    pub fn means(self, meaning: Meaning) -> Self {
        Self { meaning: Some(meaning), ..self }
    }

    pub fn refers_to(self, component: Component) -> Self {
        self.means(Meaning::Reference(component))
    }
}

impl Schema {
    #[must_use]
    pub fn component(self, component: Component) -> Self {
        Self { component: Some(component), ..self }
    }

    pub fn view<'a>(&'a self, value: &'a Value) -> View<'a> {
        View { block: &self.block, value }
    }
}

impl<'a> View<'a> {
    fn attributes(self, meaning: Meaning) -> impl Iterator<Item = &'a Attribute> {
        self.block.attributes.iter().filter(move |attribute| attribute.meaning == Some(meaning))
    }

    /// The name of the attribute that has this meaning.
    pub fn name_of(self, meaning: Meaning) -> Option<&'static str> {
        self.attributes(meaning).next().map(|attribute| attribute.name)
    }

    /// Null if no attribute has this meaning.
    pub fn get(self, meaning: Meaning) -> &'a Value {
        self.all(meaning).next().unwrap_or(Value::NULL)
    }

    pub fn all(self, meaning: Meaning) -> impl Iterator<Item = &'a Value> {
        self.attributes(meaning).map(move |attribute| self.value.field(attribute.name))
    }

    pub fn reference(self, component: Component) -> &'a Value {
        self.get(Meaning::Reference(component))
    }

    /// The nested blocks with this meaning.
    pub fn blocks(self, meaning: Meaning) -> Vec<View<'a>> {
        let mut views = Vec::new();
        for attribute in self.attributes(meaning) {
            let value = self.value.field(attribute.name);
            match &attribute.shape {
                Shape::Block(Nesting::Single, block) => views.push(View { block, value }),
                Shape::Block(_, block) => views.extend(value.children().map(|value| View { block, value })),
                Shape::Value(_) => {}
            }
        }
        views
    }
}
