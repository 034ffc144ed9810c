terraform {
  required_providers {
    openstack = { source = "registry.terraform.io/hashicorp/openstack" }
  }
}

variable "name" {}
variable "image" {}
variable "key_pair" {}
variable "user_data" {}

data "openstack_networking_network_v2" "public" {
  name = "public"
}

resource "openstack_networking_network_v2" "this" {
  name = var.name
}

resource "openstack_networking_subnet_v2" "this" {
  name       = var.name
  network_id = openstack_networking_network_v2.this.id
  cidr       = "10.50.0.0/24"

  dynamic "allocation_pool" {
    for_each = { 10 = 99, 150 = 199 }
    iterator = pool
    content {
      start = "10.50.0.${pool.key}" # the first
      end   = "10.50.0.${pool.value}"
    }
  }
}

resource "openstack_networking_router_v2" "this" {
  name                = var.name
  external_network_id = data.openstack_networking_network_v2.public.id
}

resource "openstack_networking_router_interface_v2" "this" {
  router_id = openstack_networking_router_v2.this.id
  subnet_id = openstack_networking_subnet_v2.this.id
}

resource "openstack_networking_secgroup_v2" "web" {
  name = "${var.name}-web"
}

resource "openstack_networking_secgroup_rule_v2" "web" {
  for_each          = { tcp = 80, icmp = 0 }
  security_group_id = openstack_networking_secgroup_v2.web.id
  direction         = "ingress"
  ethertype         = "IPv4"
  protocol          = each.key
  port_range_min    = each.value
  port_range_max    = each.value
}

module "pool" {
  source     = "../pool"
  for_each   = { disk = 0, volume = 2 }
  name       = "${var.name}-${each.key}"
  boot_size  = each.value
  image      = var.image
  key_pair   = var.key_pair
  user_data  = var.user_data
  network    = openstack_networking_network_v2.this.name
  groups     = [openstack_networking_secgroup_v2.web.name]
  depends_on = [openstack_networking_router_interface_v2.this]
}

resource "openstack_lb_loadbalancer_v2" "web" {
  name          = var.name
  vip_subnet_id = openstack_networking_subnet_v2.this.id
}

resource "openstack_lb_listener_v2" "web" {
  loadbalancer_id = openstack_lb_loadbalancer_v2.web.id
  protocol        = "HTTP"
  protocol_port   = 80
}

resource "openstack_lb_pool_v2" "web" {
  listener_id = openstack_lb_listener_v2.web.id
  protocol    = "HTTP"
  lb_method   = "ROUND_ROBIN"

  dynamic "persistence" {
    for_each = ["SOURCE_IP"]
    content {
      type = persistence.value
    }
  }
}

resource "openstack_lb_monitor_v2" "web" {
  pool_id     = openstack_lb_pool_v2.web.id
  type        = "HTTP"
  delay       = 10
  timeout     = 5
  max_retries = 2
}

resource "openstack_lb_member_v2" "web" {
  for_each      = module.pool
  pool_id       = openstack_lb_pool_v2.web.id
  address       = each.value.addresses[0]
  protocol_port = 80
}

output "addresses" {
  value = { for name, pool in module.pool : name => pool.addresses }
}
