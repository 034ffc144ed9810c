//! Finds what the cloud controller and the Cinder CSI driver of a cluster have made.

mod naming;
mod ownership;

use std::collections::BTreeSet;

use futures::future::try_join_all;

use super::connection::OpenStack;
use super::{cinder, neutron, octavia};
use crate::providers::json::entries;
use crate::providers::leftovers::{Holdings, LeftBehind, Leftover, Trace};
use crate::providers::openstack::prelude::*;
use ownership::{Balancer, Candidates};

pub async fn find(openstack: &OpenStack, trace: &Trace, holdings: &Holdings) -> Result<LeftBehind> {
    let cloud = &openstack.cloud;
    let (balancers, volumes, in_neutron) = futures::join!(
        balancers(cloud, trace),
        volumes(cloud),
        try_join_all(
            [neutron::ports(), neutron::floating_ips(), neutron::security_groups()]
                .map(|collection| of_project(cloud, collection))
        )
    );
    let mut notes = Vec::new();
    let mut unread = |what: &str, error: Error| {
        notes.push(format!("Any {what} that it leaves could not be listed: {}", error.message));
    };
    let balancers = match balancers {
        Err(error) if error.kind.had_no_effect() => {
            unread("load balancers", error);
            Vec::new()
        }
        // After this destroy, nobody would know whose they are.
        other => other?,
    };
    let volumes = volumes.map_err(|error| unread("volumes", error)).unwrap_or_default();
    let [ports, floating_ips, groups] = <[Vec<Json>; 3]>::try_from(in_neutron?).unwrap_or_default();
    let candidates = Candidates { trace, holdings, balancers, ports, floating_ips, groups, volumes };
    let mut objects = Vec::new();
    for found in candidates.to_delete(&mut notes) {
        let cx = openstack.context(found.kind)?;
        let known = entries(json!({ "port_id": found.document["port_id"] }));
        let known = lifecycle::stub(found.document.id(), &known);
        let object = lifecycle::observe(cx, found.document.clone(), &known).await?.object;
        let uses = found.uses.into_iter().filter(|id| !id.is_empty()).map(str::to_owned);
        objects.push(Leftover {
            kind: found.kind,
            service: found.service,
            object,
            uses: BTreeSet::from_iter(uses),
        });
    }
    Ok(LeftBehind { objects, notes })
}

fn offers(cloud: &Cloud, service: Service) -> bool {
    cloud.session().endpoint(service).is_ok()
}

/// An administrator would otherwise see those of every project.
async fn of_project(cloud: &Cloud, collection: Collection) -> Result<Vec<Json>> {
    cloud.list_where(&collection, &[("project_id", &cloud.scope().project_id)]).await
}

async fn volumes(cloud: &Cloud) -> Result<Vec<Json>> {
    if offers(cloud, Service::Volume) { cloud.list(&cinder::volumes(), &[]).await } else { Ok(Vec::new()) }
}

/// Those whose name or tags may be the cluster's.
async fn balancers(cloud: &Cloud, trace: &Trace) -> Result<Vec<Balancer>> {
    if !offers(cloud, Service::LoadBalancer) {
        return Ok(Vec::new());
    }
    let mut documents = of_project(cloud, octavia::balancers()).await?;
    documents.retain(|one| {
        naming::of_balancer(one)
            .into_iter()
            .chain(naming::tenants(one))
            .any(|of| trace.may_be_named(of.cluster))
    });
    try_join_all(documents.into_iter().map(|document| with_members(cloud, document))).await
}

async fn with_members(cloud: &Cloud, document: Json) -> Result<Balancer> {
    let mut members = Vec::new();
    for pool in document.items("pools") {
        match cloud.list(&octavia::members(pool.id()), &[]).await {
            Ok(listed) => members.extend(listed),
            // The controller may still be at work, and have deleted the pool.
            Err(_) if cloud.read(&octavia::pools(), pool.id()).await?.is_none() => {}
            Err(error) => return Err(error),
        }
    }
    Ok(Balancer { document, members })
}
