terraform {
  required_providers {
    openstack = { source = "registry.terraform.io/hashicorp/openstack" }
  }
}

variable "name" {}
variable "image" {}
variable "key_pair" {}
variable "user_data" {}
variable "network" {}
variable "groups" {}
variable "boot_size" {}

data "openstack_images_image_v2" "boot" {
  name        = var.image
  most_recent = true
}

resource "openstack_compute_instance_v2" "node" {
  count           = 1
  name            = "${var.name}_${count.index}.example"
  image_name      = var.boot_size == 0 ? var.image : null
  flavor_name     = "m1.small"
  key_pair        = var.key_pair
  user_data       = var.user_data
  security_groups = var.groups

  dynamic "block_device" {
    for_each = var.boot_size > 0 ? [var.boot_size] : []
    content {
      uuid                  = data.openstack_images_image_v2.boot.id
      source_type           = "image"
      destination_type      = "volume"
      volume_size           = block_device.value
      boot_index            = 0
      delete_on_termination = true
    }
  }

  network {
    name = var.network
  }
}

resource "openstack_blockstorage_volume_v3" "data" {
  name = "${var.name}-data"
  size = 1
}

resource "openstack_compute_volume_attach_v2" "data" {
  instance_id = openstack_compute_instance_v2.node[0].id
  volume_id   = openstack_blockstorage_volume_v3.data.id
}

resource "openstack_networking_floatingip_v2" "node" {
  description = var.name
  pool        = "public"
}

resource "openstack_compute_floatingip_associate_v2" "node" {
  floating_ip = openstack_networking_floatingip_v2.node.address
  instance_id = openstack_compute_instance_v2.node[0].id
}

output "addresses" {
  value = [for node in openstack_compute_instance_v2.node : node.access_ip_v4]
}
