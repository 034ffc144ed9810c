//! A config of any mix of the cloud's types, with what the cloud must hold once it is applied.

use std::collections::BTreeMap;

use rand::RngExt;
use rand::rngs::StdRng;

use crate::support::*;

/// Each choice, and how many values it has. 0 leaves a thing out.
const CHOICES: [(&str, u8); 26] = [
    ("range", 2),
    ("label", 3),
    ("router", 2),
    ("route", 3),
    ("rules", 8),
    ("lone rule", 3),
    ("port", 2),
    ("floating", 4),
    ("servers", 4),
    ("user data", 2),
    ("flavor", 2),
    ("disks", 3),
    ("lasting disk", 2),
    ("succession", 3),
    ("server group", 3),
    ("keypair", 3),
    ("volume", 3),
    ("attachment", 3),
    ("balancer", 3),
    ("image", 4),
    ("credential", 3),
    ("magnum", 4),
    ("dns", 4),
    ("secret", 4),
    ("ec2", 3),
    ("container", 3),
];
const KEYS: [&str; 2] = [
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g",
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAICAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g",
];
/// What an edit may delete only with consent.
pub const CONSENT: [&str; 3] = [
    "--allow-delete=openstack_volume.v",
    "--allow-delete=openstack_server.vm",
    "--allow-delete=magnum_cluster.c",
];

#[derive(Clone, Debug)]
pub struct Design(BTreeMap<&'static str, u8>);

#[derive(Default)]
struct Draft {
    config: String,
    census: Vec<String>,
}

impl Draft {
    /// `;` ends a line of the body.
    fn block(&mut self, kind: &str, name: &str, body: impl AsRef<str>) -> &mut Self {
        let kind = if kind.starts_with("magnum") { kind.into() } else { format!("openstack_{kind}") };
        self.config +=
            &format!("resource \"{kind}\" \"{name}\" {{\n{}\n}}\n", body.as_ref().replace(';', "\n"));
        self
    }

    fn named(&mut self, kind: &str, list: &str, name: &str, body: impl AsRef<str>) {
        self.block(kind, name, format!("name = \"@prefix@-{name}\";{}", body.as_ref()))
            .gives(format!("{list} {name}"));
    }

    fn gives(&mut self, line: impl Into<String>) {
        self.census.push(line.into());
    }
}

impl Design {
    pub fn random(dice: &mut StdRng) -> Self {
        let mut design =
            Self(CHOICES.into_iter().map(|(name, values)| (name, dice.random_range(0..values))).collect());
        // Those that take longest to build are the rarest.
        for (name, chance) in [("magnum", 0.15), ("balancer", 0.6)] {
            if !dice.random_bool(chance) {
                design.0.insert(name, 0);
            }
        }
        design
    }

    /// Every type. Between the two editions, each is updated or replaced.
    pub fn everything(edition: u8) -> Self {
        let mut design =
            Self(CHOICES.into_iter().map(|(name, values)| (name, (values - 1 - edition).max(1))).collect());
        design.0.extend([
            ("range", edition),
            ("flavor", edition),
            ("servers", 2),
            ("succession", 0),
            ("attachment", 1),
        ]);
        design
    }

    /// These choices, and 0 for the rest.
    pub fn only(chosen: &[(&'static str, u8)]) -> Self {
        Self(CHOICES.into_iter().map(|(name, _)| (name, 0)).chain(chosen.iter().copied()).collect())
    }

    /// The same with the smaller flavor, if a resize to this one would be a rollout.
    pub fn before_rolling_resize(&self) -> Option<Self> {
        let mut before = self.clone();
        (before.0.insert("flavor", 0) == Some(1) && self.0["succession"] == 2).then_some(before)
    }

    pub fn edit(&mut self, dice: &mut StdRng) {
        let other = Self::random(dice);
        for _ in 0..dice.random_range(1..=5) {
            let name = CHOICES[dice.random_range(0..CHOICES.len())].0;
            // The plan refuses a resize to a smaller root disk.
            let least = if name == "flavor" { self.0[name] } else { 0 };
            self.0.insert(name, other.0[name].max(least));
        }
    }

    /// Gives the lines that a census must have.
    pub fn write(&self, env: &TestEnv) -> Vec<String> {
        self.write_parts(env, &[Self::networks, Self::servers, Self::balancer, Self::others, Self::services])
    }

    fn write_parts(&self, env: &TestEnv, parts: &[fn(&Self, &mut Draft)]) -> Vec<String> {
        let mut draft = Draft::default();
        parts.iter().for_each(|part| part(self, &mut draft));
        env.config(draft.config);
        env.write("disk.raw", "a disk");
        draft.census.sort();
        draft.census
    }

    fn label(&self) -> String {
        format!(r#"description = "d{0}";tags = ["t{0}"]"#, self.0["label"])
    }

    fn networks(&self, draft: &mut Draft) {
        let (choice, label) = (&self.0, self.label());
        draft.named("network", "networks", "n", &label);
        let range = format!("10.{}.0", 40 + choice["range"]);
        draft.named(
            "subnet",
            "subnets",
            "s",
            format!(r#"network_id = openstack_network.n.id;cidr = "{range}.0/24";{label}"#),
        );
        let ports = Vec::from_iter(
            [22, 80, 443].into_iter().enumerate().filter(|(bit, _)| choice["rules"] >> bit & 1 == 1),
        );
        let rule = |port| format!(r#"protocol = "tcp";port_range_min = {port};port_range_max = {port};"#);
        let rules = String::from_iter(ports.iter().map(|(_, port)| format!("rule {{;{}}};", rule(*port))));
        draft.named("security_group", "security_groups", "g", rules + &label);
        ports.iter().for_each(|(_, port)| draft.gives(format!("security_group_rules {port}")));
        if let port @ 8001.. = 8000 + u16::from(choice["lone rule"]) {
            let body = format!("security_group_id = openstack_security_group.g.id;{}", rule(port));
            draft.block("security_group_rule", "r", body).gives(format!("security_group_rules {port}"));
        }
        if choice["port"] > 0 {
            let address =
                "network_id = openstack_network.n.id;fixed_ip { subnet_id = openstack_subnet.s.id }";
            draft.named(
                "port",
                "ports",
                "p",
                format!("{address};security_group_ids = [openstack_security_group.g.id];{label}"),
            );
        }
        if choice["router"] > 0 {
            draft.config += "data \"openstack_network\" \"public\" { name = \"public\" }\n";
            draft.named(
                "router",
                "routers",
                "r",
                format!("external_network_id = data.openstack_network.public.id;{label}"),
            );
            let router = "router_id = openstack_router.r.id";
            draft
                .block("router_interface", "i", format!("{router};subnet_id = openstack_subnet.s.id"))
                .gives("interfaces");
            if let route @ 1.. = choice["route"] {
                let body =
                    format!(r#"{router};destination_cidr = "10.9.{route}.0/24";next_hop = "{range}.200""#);
                draft.block("router_route", "r", body).gives("routes");
            }
        }
        let port = "port_id = openstack_port.p.id";
        match (choice["floating"], choice["router"] * choice["port"]) {
            (0, _) => {}
            (1, _) | (_, 0) => draft.block("floating_ip", "f", label).gives("floatingips free"),
            (2, _) => draft.block("floating_ip", "f", format!("{label};{port}")).gives("floatingips in use"),
            _ => {
                draft.block("floating_ip", "f", label).gives("floatingips in use");
                draft.block(
                    "floating_ip_association",
                    "a",
                    format!("floating_ip = openstack_floating_ip.f.id;{port}"),
                );
            }
        }
    }

    fn servers(&self, draft: &mut Draft) {
        let choice = &self.0;
        draft.config +=
            "data \"openstack_image\" \"debian\" {\nname = \"debian-12\"\nmost_recent = true\n}\n";
        let mut body = format!(
            r#"count = {};image_id = data.openstack_image.debian.id;flavor_name = "m1.{}";user_data = "v{}"
            network {{ subnet_id = openstack_subnet.s.id }};security_group_ids = [openstack_security_group.g.id]
            metadata = {{ k{} = "v" }};{};"#,
            choice["servers"],
            ["small", "medium"][choice["flavor"] as usize],
            choice["user data"],
            choice["label"],
            self.label(),
        );
        let fresh = r#"name_prefix = "@prefix@-vm${count.index}-x";"#;
        body += &match choice["succession"] {
            0 => r#"name = "@prefix@-vm${count.index}";"#.into(),
            1 => format!("{fresh}lifecycle {{ create_before_destroy = true }};"),
            _ => format!("{fresh}rollout {{ max_surge = 1 }};"),
        };
        // A server that is created first cannot have the volumes of the old one.
        let hands_over = choice["succession"] != 1;
        let mut disks = Vec::new();
        if choice["disks"] > 0 {
            body += "boot_volume { size = 1 };";
            disks.push("boot".to_owned());
        }
        let lasting = (hands_over && choice["lasting disk"] > 0).then_some(r#""ssd", ephemeral = false"#);
        let kinds =
            Vec::from_iter(lasting.into_iter().chain((choice["disks"] > 1).then_some(r#""__DEFAULT__""#)));
        disks.extend((0..kinds.len()).map(|index| format!("data-{index}")));
        let own =
            String::from_iter(kinds.iter().map(|kind| format!("{{ size = 1, volume_type = {kind} }},")));
        let is_given = hands_over && choice["attachment"] == 2 && choice["volume"] > 0;
        let given =
            if is_given { "{ volume_id = openstack_volume.v.id, delete_on_termination = true }" } else { "" };
        body +=
            &format!("data_volume = concat([{own}], [for disk in [{given}] : disk if count.index == 0]);");
        if let policy @ 1.. = choice["server group"] {
            let policy = ["soft-affinity", "soft-anti-affinity"][policy as usize - 1];
            draft.named("server_group", "server_groups", "sg", format!("policies = [\"{policy}\"]"));
            body += "server_group_id = openstack_server_group.sg.id;";
        }
        if let key @ 1.. = choice["keypair"] {
            let name = format!("k{key}");
            let keypair = format!(r#"name = "@prefix@-{name}";public_key = "{}""#, KEYS[key as usize - 1]);
            draft.block("keypair", "k", keypair).gives(format!("keypairs {name}"));
            body += "key_pair = openstack_keypair.k.name;";
        }
        draft.block("server", "vm", body);
        for index in 0..choice["servers"] {
            draft.gives(format!("servers vm{index}"));
            draft.gives(format!("ports vm{index}-0"));
            draft.census.extend(
                disks.iter().flat_map(|disk| [format!("volumes vm{index}-{disk}"), "attachments".into()]),
            );
        }
        if let size @ 1.. = choice["volume"] {
            draft.named(
                "volume",
                "volumes",
                "v",
                format!("size = {size};lifecycle {{ allow_replace = true }}"),
            );
            if is_given && choice["servers"] > 0 {
                draft.gives("attachments");
            } else if choice["attachment"] > 0 && choice["servers"] > 0 {
                let ends = "instance_id = openstack_server.vm[0].id;volume_id = openstack_volume.v.id";
                draft.block("volume_attachment", "a", ends).gives("attachments");
            }
        }
    }

    fn balancer(&self, draft: &mut Draft) {
        let (port @ 1.., servers, label) = (self.0["balancer"], self.0["servers"], self.label()) else {
            return;
        };
        let (tcp, pool) = ("protocol = \"TCP\"", "pool_id = openstack_lb_pool.p.id");
        draft.named(
            "load_balancer",
            "loadbalancers",
            "b",
            format!("vip_subnet_id = openstack_subnet.s.id;{label}"),
        );
        let listener =
            format!("loadbalancer_id = openstack_load_balancer.b.id;{tcp};protocol_port = 8{port};{label}");
        draft.named("lb_listener", "listeners", "l", listener);
        draft.named(
            "lb_pool",
            "pools",
            "p",
            format!("listener_id = openstack_lb_listener.l.id;{tcp};lb_method = \"ROUND_ROBIN\""),
        );
        // A rollout waits for its members' health checks, which no simulated server passes.
        if self.0["succession"] < 2 {
            let monitor = format!("{pool};type = \"TCP\";delay = 5;timeout = 3;max_retries = {port}");
            draft.named("lb_monitor", "healthmonitors", "h", monitor);
        }
        let address = "address = openstack_server.vm[count.index].address;protocol_port = 8080";
        draft.block(
            "lb_member",
            "m",
            format!(r#"count = {servers};name = "@prefix@-m${{count.index}}";{pool};{address}"#),
        );
        draft.census.extend((0..servers).map(|index| format!("members m{index}")));
    }

    /// Gives the lines that a census must have, for a config of DNS, secrets, keys and containers alone.
    pub fn write_services(&self, env: &TestEnv) -> Vec<String> {
        self.write_parts(env, &[Self::services])
    }

    fn services(&self, draft: &mut Draft) {
        let (choice, label) = (&self.0, self.0["label"]);
        if let edition @ 1.. = choice["dns"] {
            let domain = format!("z{}.test.", edition / 3);
            let zone =
                format!(r#"name = "@prefix@-{domain}";email = "a@example.org";description = "d{label}""#);
            draft.block("dns_zone", "z", zone).gives(format!("zones {domain}"));
            let set = format!(
                r#"zone_id = openstack_dns_zone.z.id;name = "@prefix@-{domain}";type = "A";records = ["192.0.2.{edition}"]"#
            );
            draft.block("dns_recordset", "r", set).gives(format!("recordsets 192.0.2.{edition}"));
        }
        if let edition @ 1.. = choice["secret"] {
            let body = format!(r#"payload = "p{}";metadata = {{ k{edition} = "v" }}"#, edition / 3);
            draft
                .block("secret", "s", format!(r#"name = "@prefix@-s";{body}"#))
                .gives(format!("secrets s p{}", edition / 3));
        }
        if let edition @ 1.. = choice["ec2"] {
            draft.block("ec2_credential", &format!("k{edition}"), "").gives("credentials ");
        }
        if let edition @ 1.. = choice["container"] {
            draft.named(
                "container",
                "containers",
                &format!("c{edition}"),
                format!(r#"metadata = {{ k{label} = "v" }}"#),
            );
        }
    }

    fn others(&self, draft: &mut Draft) {
        let choice = &self.0;
        if let edition @ 1.. = choice["image"] {
            // Glance checks the content of most other formats.
            let format = if edition == 1 { "ploop" } else { "raw" };
            let body = format!(
                r#"local_file_path = "disk.raw";disk_format = "{format}";properties = {{ p{edition} = "v" }}"#
            );
            draft.named("image", "images", "i", body);
        }
        if let edition @ 1.. = choice["credential"] {
            draft.named(
                "application_credential",
                "application_credentials",
                "c",
                format!("description = \"d{edition}\""),
            );
        }
        if let edition @ 1.. = choice["magnum"] {
            let base = r#"image = "fedora-coreos";external_network_id = "public";flavor = "m1.small""#;
            let labels = format!(r#"labels = {{ kube_tag = "v1.27.8", edition = "{}" }}"#, choice["range"]);
            draft.named("magnum_cluster_template", "clustertemplates", "t", format!("{base};{labels}"));
            if edition > 1 {
                let body =
                    format!("cluster_template_id = magnum_cluster_template.t.id;node_count = {edition}");
                let rest =
                    r#";ignore_template_changes = ["labels.edition"];lifecycle { allow_replace = true }"#;
                draft.named("magnum_cluster", "clusters", "c", body + rest);
            }
            if edition > 2 {
                draft.named(
                    "magnum_node_group",
                    "nodegroups",
                    "w",
                    "cluster_id = magnum_cluster.c.id;node_count = 1",
                );
            }
        }
    }
}
