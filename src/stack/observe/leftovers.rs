//! Asks the cloud what the clusters that a plan deletes would leave behind.

use std::collections::BTreeSet;

use crate::graph::Address;
use crate::plan::leftovers::{Sweep, holdings, searches};
use crate::plan::{Inputs, Plan};
use crate::providers::kubernetes::Client;
use crate::providers::leftovers::{LeftBehind, kept_addresses};
use crate::stack::connections::cloud_error;
use crate::stack::{Connections, Result};
use crate::state::Record;

const SERVICES_UNREADABLE: &str = "Its Services could not be read, so a floating IP is deleted even if its Service asks to \
                       keep it. To keep one, change its description.";

/// Makes no request for a plan that deletes no cluster.
pub async fn sweeps(connections: &mut Connections, inputs: &Inputs, plan: &Plan) -> Result<Vec<Sweep>> {
    let (searches, mut sweeps) = (searches(inputs, plan), Vec::new());
    if searches.is_empty() {
        return Ok(sweeps);
    }
    connections.open(searches.iter().map(|search| search.trace.provider.as_str())).await?;
    let mut holdings = holdings(inputs, plan);
    for mut search in searches {
        let trace = &mut search.trace;
        let left = match connections.get(&trace.provider)?.session.project() {
            Some(project) => project.left_behind(trace, &holdings).await,
            None => Ok(LeftBehind::default()),
        };
        let headline = format!("cannot look for what {} leaves in the cloud", trace.cluster);
        let mut left = left.map_err(|error| cloud_error(headline, error))?;
        // Two clusters of one stack may both look like an object's owner. The first one gets it.
        for ids in [&mut holdings.all, &mut holdings.to_delete] {
            ids.extend(left.objects.iter().map(|one| one.object.id().to_owned()));
        }
        let may_ask = connections.environment.sandbox.is_none()
            && left.objects.iter().any(|one| one.public_address().is_some());
        if let Some((address, cluster)) = search.running.filter(|_| may_ask) {
            match addresses_to_keep(connections, address, cluster).await {
                Some(addresses) => trace.kept_addresses = addresses,
                None => left.notes.push(SERVICES_UNREADABLE.to_owned()),
            }
        }
        left.spare(&trace.kept_addresses);
        sweeps.push(search.into_sweep(inputs, left)?);
    }
    Ok(sweeps)
}

/// The floating IPs that the cluster's Services ask to keep. `None` if it does not answer, which must not
/// keep it from being deleted.
async fn addresses_to_keep(
    connections: &Connections,
    address: &Address,
    cluster: &Record,
) -> Option<BTreeSet<String>> {
    let clusters = connections.get(&cluster.provider).ok()?.cluster(&address.kind).ok()?;
    let access = clusters.for_kplan(&cluster.object).await.ok()?;
    let services =
        Client::new(access, &connections.environment).ok()?.get("/api/v1/services").await.ok()??;
    Some(kept_addresses(&services))
}
