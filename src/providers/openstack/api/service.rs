//! The services, and where the catalog says they are.

use url::Url;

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
}

impl Service {
    pub fn name(self) -> &'static str {
        match self {
            Self::Identity => "Keystone",
            Self::Network => "Neutron",
            Self::Compute => "Nova",
            Self::Image => "Glance",
            Self::Volume => "Cinder",
            Self::LoadBalancer => "Octavia",
            Self::ContainerInfra => "Magnum",
            Self::ObjectStore => "Swift",
        }
    }

    /// What catalogs call it, best first.
    pub(super) fn types(self) -> &'static [&'static str] {
        match self {
            Self::Identity => &["identity"],
            Self::Network => &["network"],
            Self::Compute => &["compute"],
            Self::Image => &["image"],
            Self::Volume => &["block-storage", "volumev3", "block-store", "volume"],
            Self::LoadBalancer => &["load-balancer"],
            Self::ContainerInfra => &["container-infra", "container-infrastructure-management"],
            Self::ObjectStore => &["object-store"],
        }
    }

    /// The `OpenStack-API-Version` header. It is fixed, so that a newer cloud changes no answer.
    pub(super) fn microversion(self) -> Option<&'static str> {
        match self {
            Self::Compute => Some("compute 2.67"),
            Self::Volume => Some("volume 3.50"),
            Self::ContainerInfra => Some("container-infra 1.10"),
            _ => None,
        }
    }

    /// A request that any healthy endpoint answers. Keystone has just given a token, and Swift has guards of its own.
    pub(super) fn short_list(self) -> Option<&'static str> {
        match self {
            Self::Network => Some("networks?limit=1"),
            Self::Compute => Some("flavors?limit=1"),
            Self::Image => Some("images?limit=1"),
            Self::Volume => Some("types?limit=1"),
            Self::LoadBalancer => Some("lbaas/loadbalancers?limit=1"),
            Self::ContainerInfra => Some("clustertemplates?limit=1"),
            Self::Identity | Self::ObjectStore => None,
        }
    }

    /// The root of the API version that we speak, from an endpoint with or without a version.
    pub(super) fn root(self, endpoint: &str) -> Option<String> {
        let endpoint = endpoint.trim_end_matches('/');
        let is_version = |segment: &str| {
            segment
                .strip_prefix('v')
                .is_some_and(|rest| rest.split('.').all(|part| part.parse::<u8>().is_ok()))
        };
        let versioned = Url::parse(endpoint).ok()?.path_segments()?.rev().take(2).any(is_version);
        let version = match self {
            _ if versioned => "",
            Self::Identity | Self::Volume => "/v3",
            Self::Network => "/v2.0",
            Self::Compute => "/v2.1",
            Self::Image | Self::LoadBalancer => "/v2",
            Self::ContainerInfra => "/v1",
            Self::ObjectStore => "",
        };
        Some(format!("{endpoint}{version}"))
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
        assert_eq!(Service::Image.root("not a url"), None);
    }
}
