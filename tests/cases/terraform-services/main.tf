terraform {
  required_providers {
    openstack = {
      source = "registry.terraform.io/hashicorp/openstack"
    }
  }
}

# The lab lists Designate and Barbican under this interface.
provider "openstack" {
  alias         = "extras"
  endpoint_type = "admin"
}

variable "name" {}
variable "image" {}

variable "ttl" {
  default = 0
}

resource "openstack_dns_zone_v2" "main" {
  provider = openstack.extras

  name        = "${var.name}.test."
  email       = "dns@example.org"
  description = "The cluster's names"
  ttl         = 600
}

resource "openstack_networking_floatingip_v2" "ingress" {
  pool        = "public"
  description = "${var.name}-ingress"
}

data "openstack_networking_floatingip_v2" "ingress" {
  address = openstack_networking_floatingip_v2.ingress.address
}

data "openstack_dns_zone_v2" "main" {
  provider = openstack.extras

  name = openstack_dns_zone_v2.main.name
}

resource "openstack_dns_recordset_v2" "apps" {
  provider = openstack.extras

  zone_id = data.openstack_dns_zone_v2.main.id
  name    = "*.${openstack_dns_zone_v2.main.name}"
  type    = "A"
  ttl     = var.ttl
  records = [data.openstack_networking_floatingip_v2.ingress.address]
}

resource "openstack_objectstorage_container_v1" "registry" {
  name           = "${var.name}-registry"
  container_read = ".r:*"

  metadata = {
    Team = "platform"
  }
}

resource "openstack_keymanager_secret_v1" "password" {
  provider = openstack.extras

  name                 = "${var.name}-password"
  payload              = "hunter2\n"
  payload_content_type = "text/plain"
  secret_type          = "passphrase"

  metadata = {
    team = "platform"
  }
}

resource "openstack_keymanager_secret_v1" "key" {
  # Barbican can answer 500 when two secrets are made at once.
  depends_on = [openstack_keymanager_secret_v1.password]

  provider = openstack.extras

  name                     = "${var.name}-key"
  payload                  = base64encode("sixteen letters.")
  payload_content_type     = "application/octet-stream"
  payload_content_encoding = "base64"
  algorithm                = "aes"
  bit_length               = 128
}

output "zone" {
  value = data.openstack_dns_zone_v2.main.ttl
}

output "key" {
  value = openstack_keymanager_secret_v1.key.secret_ref
}
