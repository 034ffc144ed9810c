# Nested modules, dynamic blocks, volumes, a balancer, Magnum, and generated secrets.

terraform {
  required_providers {
    openstack = { source = "registry.terraform.io/hashicorp/openstack" }
    local     = { source = "registry.terraform.io/hashicorp/local" }
    null      = { source = "registry.terraform.io/hashicorp/null" }
    random    = { source = "registry.terraform.io/hashicorp/random" }
    template  = { source = "registry.terraform.io/hashicorp/template" }
    tls       = { source = "registry.terraform.io/hashicorp/tls" }
  }
}

provider "openstack" {
  use_octavia = true
}

variable "name" {}
variable "image" {}

resource "random_id" "suffix" {
  byte_length = 2
}

resource "random_password" "token" {
  length = 24
}

resource "random_string" "word" {
  length  = 6
  special = false
}

resource "tls_private_key" "ssh" {
  algorithm = "RSA"
}

resource "openstack_compute_keypair_v2" "ssh" {
  name       = "${var.name}-${random_id.suffix.hex}"
  public_key = tls_private_key.ssh.public_key_openssh
}

resource "openstack_identity_application_credential_v3" "controller" {
  name  = var.name
  roles = ["member"]
}

resource "local_file" "note" {
  filename = "${path.module}/note.txt"
  content  = random_string.word.result
}

resource "null_resource" "announce" {
  triggers = { word = random_string.word.result }

  provisioner "local-exec" {
    command = "true"
  }
}

resource "terraform_data" "release" {
  input = { number = 7 }
}

data "template_file" "setup" {
  template = file("${path.module}/setup.sh.tpl")
  vars = {
    token  = random_password.token.result
    secret = openstack_identity_application_credential_v3.controller.secret
    debug  = true
  }
}

data "template_cloudinit_config" "node" {
  gzip          = false
  base64_encode = false

  part {
    content_type = "text/x-shellscript"
    content      = data.template_file.setup.rendered
  }
}

module "site" {
  source    = "./modules/site"
  name      = var.name
  image     = var.image
  key_pair  = openstack_compute_keypair_v2.ssh.name
  user_data = data.template_cloudinit_config.node.rendered
}

resource "openstack_containerinfra_clustertemplate_v1" "managed" {
  name                = var.name
  coe                 = "kubernetes"
  image               = "fedora-coreos"
  flavor              = "m1.small"
  master_flavor       = "m1.small"
  external_network_id = "public"
  labels              = { kube_tag = "v1.27.8" }
}

resource "openstack_containerinfra_cluster_v1" "managed" {
  name                = var.name
  cluster_template_id = openstack_containerinfra_clustertemplate_v1.managed.id
  node_count          = 1
}

output "addresses" {
  value = module.site.addresses
}

output "secrets" {
  value     = [random_password.token.result, tls_private_key.ssh.private_key_pem, data.template_file.setup.rendered]
  sensitive = true
}
