//! OpenStack. A type is a [`resource::Resource`]: a schema, a collection, and whatever differs from
//! the generic [`lifecycle`].

pub mod api;
pub mod attributes;
pub mod checks;
pub mod cinder;
mod connection;
pub mod credentials;
pub mod glance;
pub mod keystone;
mod leftovers;
pub mod lifecycle;
pub mod magnum;
pub mod mapping;
pub mod metadata;
pub mod neutron;
pub mod nova;
pub mod octavia;
mod parts;
mod pins;
mod prelude;
pub mod resource;
pub mod shared_list;

use super::Provider;
use resource::{DataSource, Resource};

pub fn provider() -> Provider {
    let types = resources().into_iter().map(connection::define);
    let types = types.chain(data_sources().into_iter().map(connection::define_data_source));
    Provider {
        settings: credentials::schema(),
        implied_edges: neutron::implied_edges,
        precedence: |peers| neutron::precedence(peers),
        ..Provider::new("openstack", types.collect())
    }
}

fn resources() -> Vec<&'static dyn Resource> {
    [
        neutron::RESOURCES,
        nova::RESOURCES,
        cinder::RESOURCES,
        glance::RESOURCES,
        keystone::RESOURCES,
        octavia::RESOURCES,
        magnum::RESOURCES,
    ]
    .concat()
}

fn data_sources() -> Vec<&'static dyn DataSource> {
    [neutron::DATA_SOURCES, nova::DATA_SOURCES, magnum::DATA_SOURCES].concat()
}
