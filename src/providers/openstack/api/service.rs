//! The services, and where the catalog says they are.

use crate::net::parse_url;

const CINDER: [&str; 4] = ["block-storage", "volumev3", "block-store", "volume"];
const MAGNUM: [&str; 2] = ["container-infra", "container-infrastructure-management"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Service {
    Identity,
    Network,
    Compute,
    Image,
    Volume,
    LoadBalancer,
    ContainerInfra,
    ObjectStore,
    Dns,
    KeyManager,
}

/// What kplan knows of a service.
pub(super) struct Facts {
    name: &'static str,
    /// What catalogs call it, best first.
    pub types: &'static [&'static str],
    /// The version that we speak, for an endpoint that has none.
    version: &'static str,
    /// The `OpenStack-API-Version` header. It is fixed, so that a newer cloud changes no answer.
    pub microversion: Option<&'static str>,
    /// A list that any healthy endpoint has. Keystone needs none, since it has just given a token.
    pub probe: Option<&'static str>,
}

impl Service {
    pub(super) fn facts(self) -> Facts {
        let (name, types, version, microversion, probe): (_, &[&str], _, _, _) = match self {
            Self::Identity => ("Keystone", &["identity"], "/v3", None, None),
            Self::Network => ("Neutron", &["network"], "/v2.0", None, Some("networks")),
            Self::Compute => ("Nova", &["compute"], "/v2.1", Some("compute 2.67"), Some("flavors")),
            Self::Image => ("Glance", &["image"], "/v2", None, Some("images")),
            Self::Volume => ("Cinder", &CINDER, "/v3", Some("volume 3.50"), Some("types")),
            Self::LoadBalancer => ("Octavia", &["load-balancer"], "/v2", None, Some("lbaas/loadbalancers")),
            Self::ContainerInfra => {
                ("Magnum", &MAGNUM, "/v1", Some("container-infra 1.10"), Some("clustertemplates"))
            }
            Self::ObjectStore => ("Swift", &["object-store"], "", None, Some("")),
            Self::Dns => ("Designate", &["dns"], "/v2", None, Some("zones")),
            Self::KeyManager => ("Barbican", &["key-manager"], "/v1", None, Some("secrets")),
        };
        Facts { name, types, version, microversion, probe }
    }

    pub fn name(self) -> &'static str {
        self.facts().name
    }

    /// The root of the API version that we speak, from an endpoint with or without a version.
    pub(super) fn root(self, endpoint: &str) -> Option<String> {
        let endpoint = endpoint.trim_end_matches('/');
        let is_version = |segment: &str| {
            segment
                .strip_prefix('v')
                .is_some_and(|rest| rest.split('.').all(|part| part.parse::<u8>().is_ok()))
        };
        let versioned = parse_url(endpoint).ok()?.path_segments()?.rev().take(2).any(is_version);
        Some(format!("{endpoint}{}", if versioned { "" } else { self.facts().version }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endpoint_keeps_its_prefix_and_gains_a_missing_version() {
        for (service, endpoint, root) in [
            (Service::Network, "http://h:9696", "http://h:9696/v2.0"),
            (Service::Network, "https://h/networking/", "https://h/networking/v2.0"),
            (Service::Network, "https://h/networking/v2.0/", "https://h/networking/v2.0"),
            (Service::Volume, "https://h/volume/v3/abc", "https://h/volume/v3/abc"),
            (Service::Volume, "https://v2.example/volume", "https://v2.example/volume/v3"),
        ] {
            assert_eq!(service.root(endpoint).as_deref(), Some(root));
        }
        for other in ["not a url", "h:9292", "ws://h:9292"] {
            assert_eq!(Service::Image.root(other), None);
        }
    }
}
