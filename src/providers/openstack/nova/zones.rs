//! The `openstack_availability_zones` data source.

use crate::providers::openstack::checks::zones;
use crate::providers::openstack::pins::{held, pinned};
use crate::providers::openstack::prelude::*;

pub struct Zones;

#[async_trait]
impl DataSource for Zones {
    fn schema(&self) -> Schema {
        let attributes = vec![
            Attribute::string("service", "Whose zones: `compute` for Nova's, `volume` for Cinder's.")
                .one_of(&["compute", "volume"])
                .default("compute"),
            Attribute::string_list("names", "The zones that are available, sorted.").computed(),
            Attribute::string("id", "The same as `service`.").computed(),
        ];
        let docs = "The availability zones. They are pinned, so that a zone which is added, or is down for a \
                    while, moves no server until `kplan update`.";
        Schema::new("openstack_availability_zones", docs, attributes).pinned()
    }

    async fn look_up(&self, cloud: &Cloud, query: &Attributes, pinning: Pinning<'_>) -> Result<Answer> {
        let service = if query.at("service") == "volume" { Service::Volume } else { Service::Compute };
        let current = zones(cloud, service).await;
        let Pinning::Held(pin) = pinning else {
            return Ok(pinned(json!({"id": query.at("service"), "names": current?})));
        };
        let changed = current.ok().filter(|names| !names.iter().eq(pin.strings("names")));
        let note = changed
            .map(|names| format!("The zones are now: {}. `kplan update` moves the pin.", names.join(", ")));
        Ok(Answer { notes: Vec::from_iter(note), ..held(pin)? })
    }
}
