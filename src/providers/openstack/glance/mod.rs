//! Glance: images that kplan uploads.

mod checksum;
mod image;
mod schema;
mod source;
mod transfer;
mod unpack;

use super::api::{Batching, Collection, Marking, Service};
use super::resource::Resource;

pub const RESOURCES: &[&dyn Resource] = &[&image::Image];

pub fn images() -> Collection {
    let plain = Collection::new(Service::Image, "images", "", "image");
    Collection { marking: Marking::Tags("tag"), batching: Batching::Stack, ..plain }
}
