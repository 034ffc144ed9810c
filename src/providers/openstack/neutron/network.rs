//! `openstack_network`: a Neutron network, with the generic lifecycle.

use crate::providers::canonical::whole_number;
use crate::providers::openstack::attributes::{admin_state_up, description, exclusive, name, tags};
use crate::providers::openstack::parts;
use crate::providers::openstack::prelude::*;

pub struct Network;

#[async_trait]
impl Resource for Network {
    fn schema(&self) -> Schema {
        let physical = |attribute: Attribute| attribute.optional_computed().replaces();
        let attributes = vec![
            name(),
            description(),
            tags(),
            exclusive("Remove the tags that others add."),
            admin_state_up(),
            Attribute::number("mtu", "The largest packet, in bytes.")
                .optional_computed()
                .canonical(|mtu| whole_number(mtu, 68, 65535)),
            Attribute::bool("port_security_enabled", "Whether new ports are filtered by security groups.")
                .optional_computed(),
            Attribute::bool("shared", "Whether other projects may use it.").optional_computed(),
            Attribute::bool("external", "Whether routers may have it as their gateway.").optional_computed(),
            Attribute::string("dns_domain", "The DNS domain of its ports, ending in a dot.")
                .optional_computed(),
            Attribute::string("qos_policy_id", "The QoS policy of its ports.").optional_computed(),
            Attribute::bool("transparent_vlan", "Whether it carries VLAN tags.")
                .optional_computed()
                .replaces(),
            Attribute::string_set("availability_zone_hints", "The zones in which to run its DHCP servers.")
                .optional_computed()
                .replaces(),
            physical(Attribute::string("network_type", "For operators: `flat`, `vlan`, `vxlan` and so on."))
                .mistaken_for(&["segments"]),
            physical(Attribute::string("physical_network", "For operators: the physical network under it.")),
            physical(Attribute::number("segmentation_id", "For operators: its VLAN or tunnel id.")),
        ];
        Schema {
            deletion: Deletion { cascades: Some(parts::cascades), ..Default::default() },
            ..Schema::new("openstack_network", "A Neutron network.", attributes).component(Component::Network)
        }
    }

    fn collection(&self, _: &Attributes) -> Collection {
        Collection { quota: Some(Quota::NETWORKS), parts: &[("subnets", "subnet")], ..super::networks() }
    }

    fn mapping(&self) -> Mapping {
        let renamed = &[
            ("external", "router:external"),
            ("transparent_vlan", "vlan_transparent"),
            ("network_type", "provider:network_type"),
            ("physical_network", "provider:physical_network"),
            ("segmentation_id", "provider:segmentation_id"),
        ];
        Mapping { renamed, local: &[] }
    }
}
