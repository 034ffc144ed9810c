//! The attributes of `kubeadm_cluster`.

use std::net::IpAddr;
use std::time::Duration;

use ipnet::IpNet;

use super::{API_PORT, CLUSTER, containerd, hardening, rotation, version, with_port};
use crate::lang::duration;
use crate::providers::kubernetes::check_documents;
use crate::providers::kubernetes::is_label;
use crate::providers::prelude::*;
use crate::providers::sensitive_if;
use crate::providers::ssh::login_attribute;
use crate::providers::tls::pki::{self, Authority};

/// Each authority's certificate and key, its common name, and its path under `pki/`.
pub const AUTHORITIES: [[&str; 4]; 3] = [
    ["ca_cert_pem", "ca_key_pem", "kubernetes", "ca"],
    ["etcd_ca_cert_pem", "etcd_ca_key_pem", "etcd-ca", "etcd/ca"],
    ["front_proxy_ca_cert_pem", "front_proxy_ca_key_pem", "front-proxy-ca", "front-proxy-ca"],
];
pub const SERVICE_ACCOUNT_KEY: &str = "service_account_key_pem";
pub const CLOUD_PROVIDER_ADDED: &str = "cloud_provider_added";

const CONFIG_KINDS: [&str; 5] = [
    "InitConfiguration",
    "JoinConfiguration",
    "ClusterConfiguration",
    "KubeletConfiguration",
    "KubeProxyConfiguration",
];
const PATCH_TARGETS: [&str; 6] = [
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "etcd",
    "kubeletconfiguration",
    "corednsdeployment",
];

pub fn schema() -> Schema {
    let docs = "A Kubernetes cluster's settings and keys. Its nodes are `kubeadm_node`s. A new `version` \
                or other settings roll through them. The name, endpoint, ranges, domain, proxy mode and supplied \
                keys of a running cluster cannot be changed.";
    let attributes = [identity(), hosts(), components(), keys()].into_iter().flatten().collect();
    Schema {
        state_only: true,
        timeout: Duration::from_secs(20 * 60),
        adjust: Some(adjust),
        deletion: Deletion {
            loss: Disruption::Data,
            protected: true,
            leaves_behind: Some(super::trace::read),
            ..Default::default()
        },
        ..Schema::new(CLUSTER, docs, attributes)
            .component(Component::Cluster)
            .refined_by(refine)
            .created_as("create {subject} with Kubernetes {version}")
    }
}

fn identity() -> Vec<Attribute> {
    vec![
        Attribute::string("name", "In lower-case letters, digits and `-`.").required().canonical(label),
        Attribute::string("version", "The exact version of Kubernetes, such as `1.36.3`.")
            .required()
            .canonical(version::canonical)
            .told("{upgrade} Kubernetes {old} → {new}")
            .mistaken_for(&["kubernetes_version"]),
        Attribute::string("endpoint", "`HOST` or `HOST:PORT` of the API, such as a balancer. Several control planes need one.").canonical(endpoint),
        Attribute::string("public_endpoint", "Where users reach the API, if not at `endpoint`. It goes into kubeconfigs.").canonical(endpoint),
        Attribute::string_set("extra_names", "More names and addresses for the API's certificate.").default_empty().canonical(extra_names),
        Attribute::string("node_subnet", "The nodes' range, to check the other two against. A subnet of this stack is checked anyway.").canonical(ranges),
        Attribute::string("pod_subnet", "The pods' range; for dual stack, two with a comma between.").default("10.244.0.0/16").canonical(ranges),
        Attribute::string("service_subnet", "The Services' range; for dual stack, two.").default("10.96.0.0/12").canonical(ranges),
        Attribute::string("dns_domain", "The domain of Services.").default("cluster.local").canonical(domain),
        Attribute::string("image_repository", "Where the control plane's images come from.").default("registry.k8s.io").canonical(repository),
        Attribute::string_map("metadata", "Text to keep with it in state. It changes no node."),
        Attribute::string("cni_manifest", "The pod network's YAML, applied as soon as the API answers. Or install one with a manifest or chart.")
            .canonical(|text| check_documents(text.as_str().unwrap_or_default()).map(|()| text.clone())),
    ]
}

fn hosts() -> Vec<Attribute> {
    vec![
        Attribute::string("package_repository", "The URL above `core:/stable:/v1.NN/deb/`.")
            .default("https://pkgs.k8s.io")
            .canonical(base_url),
        Attribute::string(
            "package_key",
            "The repository's signing key, as armored text. Left out, hosts fetch it. A change touches no running node.",
        )
        .canonical(signing_key),
        Attribute::string(
            "containerd_version",
            "An exact version of the package `containerd.io`, such as `2.2.1`. Left out, hosts get their distribution's \
             containerd. A change drains each node in turn.",
        )
        .canonical(containerd::canonical),
        Attribute::string(
            "containerd_repository",
            "The URL above `debian/` and `ubuntu/`, for `containerd_version`. Left out, Docker's. A change touches no running node.",
        )
        .canonical(base_url),
        Attribute::string_set(
            "insecure_registries",
            "`HOST[:PORT]` of registries to use with any certificate, or with plain HTTP.",
        )
        .default_empty()
        .canonical(|set| {
            set.children()
                .try_for_each(|one| registry(one.as_str().unwrap_or_default()))
                .map(|()| set.clone())
        }),
        Attribute::new(
            "registry_mirrors",
            Type::map(Type::list(Type::String)),
            "For a registry such as `docker.io`, the URLs to try first.",
        )
        .default_empty()
        .canonical(mirrors),
        Attribute::string("ca_bundle", "Certificates for the hosts to trust, in PEM.")
            .canonical(certificates),
        Attribute::string("http_proxy", "The proxy for packages and images over HTTP.").canonical(base_url),
        Attribute::string("https_proxy", "The same for HTTPS.").canonical(base_url),
        Attribute::string_set(
            "no_proxy",
            "Hosts, domains and ranges to reach directly, beside the cluster's own.",
        )
        .default_empty()
        .canonical(words),
        Attribute::string_map("kubelet_args", "Flags for every kubelet, without `--`.")
            .default_empty()
            .canonical(kubelet_flags),
    ]
}

fn components() -> Vec<Attribute> {
    let flags = |name, docs| Attribute::string_map(name, docs).default_empty().canonical(flags);
    let trusted = || {
        Attribute::string("ca_cert_pem", "What its certificate is checked against, instead of the system's.")
            .canonical(certificates)
    };
    let etcd = vec![
        Attribute::string_list("endpoints", "The members' client URLs.").required(),
        trusted(),
        Attribute::string("cert_pem", "The API server's client certificate.").canonical(certificates),
        Attribute::string("key_pem", "Its key.").sensitive(),
    ];
    let oidc = vec![
        Attribute::string("issuer_url", "The issuer, as in its tokens.").required().canonical(https_url),
        Attribute::string("client_id", "The audience that a token must have.").required(),
        Attribute::string("username_claim", "The claim that names the user.").default("sub"),
        Attribute::string("username_prefix", "Put before each user's name.").default("oidc:"),
        Attribute::string("groups_claim", "The claim that lists the user's groups."),
        Attribute::string("groups_prefix", "Put before each group's name.").default("oidc:"),
        trusted(),
    ];
    let webhook = vec![
        Attribute::string("url", "Where tokens are sent for review.").required().canonical(https_url),
        Attribute::string("version", "Of the TokenReview API.").default("v1beta1").one_of(&["v1beta1", "v1"]),
        trusted(),
    ];
    vec![
        Attribute::string("proxy_mode", "kube-proxy's mode, or `none` for a pod network that replaces it.")
            .default("iptables")
            .one_of(&["iptables", "nftables", "ipvs", "none"]),
        Attribute::bool("external_cloud_provider", "Nodes wait for a cloud controller, and get `server_id` as their provider id. Turning it on later replaces every node.").default(false),
        Attribute::bool(CLOUD_PROVIDER_ADDED, "True if that was turned on later, and otherwise null.").computed(),
        hardening::attribute(),
        Attribute::block("external_etcd", Nesting::Single, Block::new(etcd), "An etcd of your own, instead of one on the control planes."),
        super::backups::attribute(),
        Attribute::block("oidc", Nesting::List, Block::new(oidc), "OpenID Connect issuers whose tokens the API accepts."),
        Attribute::block("webhook_authentication", Nesting::Single, Block::new(webhook), "A token webhook, such as k8s-keystone-auth."),
        flags("api_server_args", "Flags for kube-apiserver, without `--`."),
        flags("controller_manager_args", "Flags for kube-controller-manager."),
        flags("scheduler_args", "Flags for kube-scheduler."),
        flags("etcd_args", "Flags for etcd."),
        Attribute::string_map("patches", "kubeadm's patch files by name, such as `kube-apiserver+merge.yaml`.").default_empty().canonical(patch_files),
        Attribute::new("config_patches", Type::Any, "Objects to merge into kubeadm's configuration, by kind, such as `KubeletConfiguration`. A null removes a field.")
            .canonical(config_patches),
    ]
}

fn keys() -> Vec<Attribute> {
    let docs = ["The cluster's CA.", "etcd's CA.", "The front proxy's CA."];
    let pairs = AUTHORITIES.into_iter().zip(docs).flat_map(|([certificate, key, ..], docs)| {
        [
            Attribute::string(certificate, docs).optional_computed().replaces(),
            Attribute::string(key, "Its key, if you supply it. A generated key stays in state.")
                .sensitive()
                .replaces(),
        ]
    });
    let others = [
        Attribute::string(
            SERVICE_ACCOUNT_KEY,
            "The RSA or ECDSA key that signs service accounts' tokens, if you supply it.",
        )
        .sensitive()
        .replaces()
        .canonical(|key| pki::public_key_pem(key.as_str().unwrap_or_default()).map(|_| key.clone())),
        Attribute::string("renew_before", "How long before the control planes' certificates expire a plan renews them. `30d` when left out.")
            .canonical(|time| require_text(time, |text| duration::parse(text).is_some(), "It must be a duration such as \"30d\" or \"720h\".")),
        rotation::schema::attribute(),
        Attribute::string("ca_cert_hash", "For `kubeadm join --discovery-token-ca-cert-hash`.").computed(),
    ];
    let ssh = Attribute {
        presence: Presence::Optional,
        docs: "How to reach a control plane. Only an import reads it.",
        ..login_attribute(false)
    };
    pairs.chain(others).chain([ssh.login()]).collect()
}

fn adjust(draft: &mut Draft<'_>) {
    if draft.prior.is_none() {
        draft.planned.insert(CLOUD_PROVIDER_ADDED.into(), Value::null(Type::Bool));
    } else if draft.changes("external_cloud_provider") {
        draft.planned.insert(CLOUD_PROVIDER_ADDED.into(), true.into());
    }
    hardening::adjust(draft);
    rotation::schema::adjust(draft);
}

fn refine(fields: &mut Fields) -> Vec<Problem> {
    rotation::schema::refine(fields);
    for name in ["package_repository", "http_proxy", "https_proxy", "registry_mirrors"] {
        let value = field(fields, name);
        let has_login = value
            .children()
            .flat_map(Value::children)
            .chain([&value])
            .filter_map(Value::as_str)
            .any(|url| login_in(url).is_some());
        fields.insert(name.into(), sensitive_if(has_login, value));
    }
    let mut problems = Vec::from_iter(super::backups::check_etcd(fields));
    for [certificate, key, ..] in AUTHORITIES {
        let pair = [field(fields, certificate), field(fields, key)];
        let error = match pair.each_ref().map(Value::as_str) {
            [Some(cert_pem), Some(key_pem)] => {
                Authority { cert_pem: cert_pem.into(), key_pem: key_pem.into() }.check().err()
            }
            [Some(_), None] | [None, Some(_)] if pair.iter().any(Value::is_null) => {
                Some(format!("Give both `{certificate}` and `{key}`, or neither."))
            }
            _ => None,
        };
        problems.extend(error.map(|why| Problem::new(certificate, "this CA cannot be used").detail(why)));
    }
    let [nodes, pods, services] =
        [("node_subnet", "nodes'"), ("pod_subnet", "pods'"), ("service_subnet", "Services'")];
    for ((name, whose), (other, theirs)) in [(pods, services), (pods, nodes), (services, nodes)] {
        let found = overlap(&field(fields, name), &networks(&field(fields, other)));
        problems.extend(found.map(|(one, other)| {
            Problem::new(name, format!("the {whose} range {one} overlaps the {theirs} range {other}"))
        }));
    }
    let (oidc, arguments) = (field(fields, "oidc"), field(fields, "api_server_args"));
    let clash = arguments
        .as_entries()
        .unwrap_or_default()
        .iter()
        .find(|(name, _)| name.starts_with("oidc-") || &**name == "authentication-config");
    if let Some((name, _)) = clash.filter(|_| oidc.children().next().is_some()) {
        problems
            .push(Problem::new("api_server_args", format!("the API server refuses `{name}` beside `oidc`")));
    }
    let etcd = field(fields, "external_etcd");
    if etcd.is_wholly_known() && etcd.field("cert_pem").is_null() != etcd.field("key_pem").is_null() {
        problems.push(Problem::new("external_etcd", "`cert_pem` and `key_pem` go together"));
    }
    problems
}

/// The ranges in a known `pod_subnet`, `service_subnet` or `cidr`, or an address as a range of one.
pub fn networks(value: &Value) -> Vec<IpNet> {
    let parse = |text: &str| text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from));
    value.as_str().unwrap_or_default().split(',').filter_map(parse).collect()
}

/// A range of `value`, and one of `others` that has addresses in common with it.
pub fn overlap(value: &Value, others: &[IpNet]) -> Option<(IpNet, IpNet)> {
    let meets = |one: IpNet| {
        others.iter().find(|other| one.contains(*other) || other.contains(&one)).map(|other| (one, *other))
    };
    networks(value).into_iter().find_map(meets)
}

/// The `USER:PASSWORD` of a URL.
pub fn login_in(url: &str) -> Option<&str> {
    Some(url.split('/').nth(2)?.rsplit_once('@')?.0)
}

pub fn is_domain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_label)
}

/// It needs no quoting in the files of systemd, apt and containerd.
fn is_word(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_graphic() && !"\"'\\$`#".contains(c))
}

fn label(value: &Value) -> Checked {
    require_text(
        value,
        is_label,
        "It must be up to 63 lower-case letters, digits and `-`, with no `-` at either end.",
    )
}

pub fn domain(value: &Value) -> Checked {
    require_text(value, is_domain, "It must be a DNS name in lower case.")
}

fn repository(value: &Value) -> Checked {
    let text = value.as_str().unwrap_or_default().trim_end_matches('/');
    require_text(
        &text.into(),
        |text| is_word(text) && !text.is_empty() && !text.contains("://"),
        "It must be `HOST[:PORT][/PATH]`, with no scheme.",
    )
}

pub fn endpoint(value: &Value) -> Checked {
    let text = value.as_str().unwrap_or_default().to_lowercase();
    let (host, port) = match text.rsplit_once(':') {
        Some((host, port)) if text.parse::<IpAddr>().is_err() && !text.ends_with(']') => {
            (host, port.parse().ok().filter(|&port| port > 0))
        }
        _ => (text.as_str(), Some(API_PORT)),
    };
    let host = host.trim_matches(['[', ']']);
    let valid = port.filter(|_| is_domain(host) || host.parse::<IpAddr>().is_ok());
    valid
        .map(|port| with_port(host, port).into())
        .ok_or_else(|| "It must be `HOST` or `HOST:PORT`, with no `https://`.".into())
}

fn extra_names(set: &Value) -> Checked {
    let valid =
        |name: &str| is_domain(name.strip_prefix("*.").unwrap_or(name)) || name.parse::<IpAddr>().is_ok();
    require(all_fit(set, valid), set, "Each must be an IP address, or a DNS name in lower case.")
}

fn all_fit(collection: &Value, fits: fn(&str) -> bool) -> bool {
    collection.children().all(|one| fits(one.as_str().unwrap_or_default()))
}

fn ranges(value: &Value) -> Checked {
    let parsed: Result<Vec<IpNet>, _> =
        value.as_str().unwrap_or_default().split(',').map(|text| text.trim().parse()).collect();
    match parsed.as_deref() {
        Ok(all @ ([_] | [IpNet::V4(_), IpNet::V6(_)] | [IpNet::V6(_), IpNet::V4(_)])) => {
            Ok(all.iter().map(|range| range.trunc().to_string()).join(",").into())
        }
        _ => Err(
            "It must be a range such as 10.244.0.0/16, or an IPv4 and an IPv6 range with a comma between."
                .into(),
        ),
    }
}

fn base_url(value: &Value) -> Checked {
    let valid = |text: &str| {
        is_word(text) && url::Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
    };
    let text = value.as_str().unwrap_or_default().trim_end_matches('/');
    require_text(
        &text.into(),
        valid,
        "It must be an `http` or `https` URL, with spaces, quotes, `#` and `$` percent-encoded.",
    )
}

fn signing_key(value: &Value) -> Checked {
    let is_armored = |text: &str| {
        text.trim().starts_with("-----BEGIN PGP PUBLIC KEY BLOCK-----")
            && text.trim().ends_with("-----END PGP PUBLIC KEY BLOCK-----")
    };
    require_text(
        value,
        is_armored,
        "It must be the whole text of a public key, as in `file(\"Release.key\")`.",
    )
}

fn https_url(value: &Value) -> Checked {
    require_text(
        value,
        |text| url::Url::parse(text).is_ok_and(|url| url.scheme() == "https"),
        "It must be an `https` URL.",
    )
}

fn registry(name: &str) -> Result<(), String> {
    let host =
        name.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(name, |(host, _)| host);
    if is_domain(host) {
        Ok(())
    } else {
        Err("A registry is `HOST` or `HOST:PORT`, with no scheme or path.".into())
    }
}

fn mirrors(map: &Value) -> Checked {
    for (name, urls) in map.as_entries().unwrap_or_default() {
        registry(name)?;
        urls.children().try_for_each(|url| base_url(url).map(drop))?;
    }
    Ok(map.clone())
}

fn certificates(value: &Value) -> Checked {
    pki::check_certificates(value.as_str().unwrap_or_default()).map(|()| value.clone())
}

fn words(collection: &Value) -> Checked {
    require(all_fit(collection, is_word), collection, "No value may hold a space, a quote, `\\`, `#` or `$`.")
}

fn flags(map: &Value) -> Checked {
    let valid =
        |name: &str| name.starts_with(|c: char| c.is_ascii_alphabetic()) && is_alphanumeric_or("-_.", name);
    require(
        map.as_entries().unwrap_or_default().iter().all(|(name, _)| valid(name)),
        map,
        "A key is the name of a flag, without `--`.",
    )
}

pub fn kubelet_flags(map: &Value) -> Checked {
    words(&flags(map)?)
}

fn patch_files(map: &Value) -> Checked {
    let valid = |name: &str| {
        let plain = is_alphanumeric_or("-+._", name);
        plain
            && PATCH_TARGETS.iter().any(|target| name.starts_with(target))
            && (name.ends_with(".yaml") || name.ends_with(".json"))
    };
    require(
        map.as_entries().unwrap_or_default().iter().all(|(name, _)| valid(name)),
        map,
        format!(
            "A name is `TARGET[SUFFIX][+TYPE].yaml`, with one of these targets: {}.",
            PATCH_TARGETS.join(", ")
        ),
    )
}

fn config_patches(value: &Value) -> Checked {
    let valid = |(kind, patch): &(std::sync::Arc<str>, Value)| {
        CONFIG_KINDS.contains(&&**kind) && patch.as_entries().is_some()
    };
    require(
        value.as_entries().is_some_and(|entries| entries.iter().all(valid)),
        value,
        format!("It must have an object under each of its keys, which may be: {}.", CONFIG_KINDS.join(", ")),
    )
}
