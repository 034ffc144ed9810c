//! What people bring from Terraform, and how kplan spells it.

/// The hint for a block or attribute that Terraform has and kplan does not.
pub(super) fn hint(name: &str) -> Option<String> {
    let hint = match name {
        "terraform" => {
            "Delete the `terraform` block: kplan's providers are built in, and a `state` block does the job of `backend`."
        }
        "provisioner" | "connection" => {
            "kplan has no provisioners. Set a server up through `user_data`, or with the resources \
             `ssh_file` and `ssh_command`."
        }
        "precondition" | "postcondition" | "check" => {
            "Check inputs with a `validation` block in a `variable`; its condition may refer to anything \
             in the module."
        }
        "ephemeral" => "Mark the value with `sensitive = true`; it is then never printed.",
        "version" => "Providers are built in. A module's version is the `?ref=` of its `git::` source.",
        "local" => "Write `locals { name = value }`.",
        _ => return None,
    };
    Some(hint.to_owned())
}

pub(super) fn dynamic_hint(block: &str) -> String {
    format!(
        "A nested block is an attribute in kplan, so `for` does this job:\n\
         {block} = [for item in var.items : {{ name = item }}]"
    )
}

const RENAMED_TYPES: &[(&str, &str)] = &[
    ("null_resource", "local_value"),
    ("terraform_data", "local_value"),
    ("local_sensitive_file", "local_file"),
    ("random_id", "random_string"),
    ("random_password", "random_string"),
    ("random_pet", "random_string"),
    ("template_cloudinit_config", "cloudinit_config"),
    ("openstack_blockstorage_volume", "openstack_volume"),
    ("openstack_compute_availability_zones", "openstack_availability_zones"),
    ("openstack_compute_flavor", "openstack_flavor"),
    ("openstack_compute_floatingip", "openstack_floating_ip"),
    ("openstack_compute_floatingip_associate", "openstack_floating_ip_association"),
    ("openstack_compute_instance", "openstack_server"),
    ("openstack_compute_keypair", "openstack_keypair"),
    ("openstack_compute_secgroup", "openstack_security_group"),
    ("openstack_compute_servergroup", "openstack_server_group"),
    ("openstack_compute_volume_attach", "openstack_volume_attachment"),
    ("openstack_containerinfra_cluster", "magnum_cluster"),
    ("openstack_containerinfra_clustertemplate", "magnum_cluster_template"),
    ("openstack_containerinfra_nodegroup", "magnum_node_group"),
    ("openstack_identity_application_credential", "openstack_application_credential"),
    ("openstack_identity_auth_scope", "openstack_auth_scope"),
    ("openstack_images_image", "openstack_image"),
    ("openstack_lb_listener", "openstack_lb_listener"),
    ("openstack_lb_loadbalancer", "openstack_load_balancer"),
    ("openstack_lb_member", "openstack_lb_member"),
    ("openstack_lb_members", "openstack_lb_member"),
    ("openstack_lb_monitor", "openstack_lb_monitor"),
    ("openstack_lb_pool", "openstack_lb_pool"),
    ("openstack_networking_floatingip", "openstack_floating_ip"),
    ("openstack_networking_floatingip_associate", "openstack_floating_ip_association"),
    ("openstack_networking_network", "openstack_network"),
    ("openstack_networking_port", "openstack_port"),
    ("openstack_networking_router", "openstack_router"),
    ("openstack_networking_router_interface", "openstack_router_interface"),
    ("openstack_networking_router_route", "openstack_router_route"),
    ("openstack_networking_secgroup", "openstack_security_group"),
    ("openstack_networking_secgroup_rule", "openstack_security_group_rule"),
    ("openstack_networking_subnet", "openstack_subnet"),
];

/// The type that does the job of a Terraform resource or data source type.
pub fn kplan_type_for(terraform: &str) -> Option<&'static str> {
    let unversioned = ["_v1", "_v2", "_v3"].iter().find_map(|suffix| terraform.strip_suffix(suffix));
    let name = unversioned.unwrap_or(terraform);
    RENAMED_TYPES.iter().find(|(old, _)| *old == name).map(|(_, new)| *new)
}
