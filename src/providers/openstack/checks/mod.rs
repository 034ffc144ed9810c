//! What can be found wrong with a plan before anything is touched.

mod quota;

use std::collections::BTreeSet;

use futures::future::join_all;

use super::connection::OpenStack;
use crate::lang::{Path, Severity, did_you_mean};
use crate::providers::{Error, Finding, Peer, Problem};
pub use quota::{Quota, Usage};

/// The most names that a message lists.
const LONGEST_LISTING: usize = 30;

/// Makes no request when the plan creates and updates nothing.
pub(super) async fn run(openstack: &OpenStack, peers: &[Peer<'_>]) -> Vec<Finding> {
    let (mut findings, mut changing, mut missing) = (Vec::new(), Vec::new(), BTreeSet::new());
    for (position, peer) in peers.iter().enumerate().filter(|(_, peer)| is_written(peer)) {
        let (Ok((resource, cx)), Some(planned)) = (openstack.resource(peer.kind()), peer.planned) else {
            continue;
        };
        let absent = |service| Some((service, cx.session().endpoint(service).err()?));
        match resource.services(planned).into_iter().find_map(absent) {
            Some((service, error)) if missing.insert(service) => {
                findings.push(refusal(position, error.into()))
            }
            Some(_) => {}
            None => changing.push((position, resource, cx)),
        }
    }
    let own = changing.iter().map(|&(position, resource, cx)| async move {
        match resource.check(cx, &peers[position]).await {
            Ok(problems) => problems.into_iter().map(|problem| refusal(position, problem)).collect(),
            Err(error) => vec![unchecked("a change", &error)],
        }
    });
    let (own, quotas) = futures::join!(join_all(own), quota::check(&openstack.cloud, peers, &changing));
    findings.extend(own.into_iter().flatten().chain(quotas));
    findings.extend(super::octavia::check(&openstack.cloud, peers).await);
    let mut warned = BTreeSet::new();
    findings.retain(|one| {
        one.peer.is_some() || warned.insert((one.problem.headline.clone(), one.problem.detail.clone()))
    });
    findings
}

pub fn is_written(peer: &Peer<'_>) -> bool {
    peer.planned.is_some() && (peer.replaced || peer.prior != peer.planned)
}

fn refusal(peer: usize, problem: Problem) -> Finding {
    Finding { severity: Severity::Error, peer: Some(peer), problem }
}

pub fn unchecked(what: &str, error: &Error) -> Finding {
    // The request id would make two plans differ.
    let why = error.message.split(" (request ").next().unwrap_or_default();
    let problem = Problem::new(Path::default(), format!("{what} could not be checked")).detail(why);
    Finding { severity: Severity::Warning, peer: None, problem }
}

/// Says that there is no `noun` of this name, and what there is.
pub fn unknown_name<'a>(
    path: impl Into<Path>,
    noun: &str,
    name: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Problem {
    let known: BTreeSet<&str> = known.into_iter().filter(|name| !name.is_empty()).collect();
    let listed = Vec::from_iter(known.iter().copied().take(LONGEST_LISTING)).join(", ");
    let detail = match known.len() {
        0 => "This project sees none.".to_owned(),
        1..=LONGEST_LISTING => format!("There are: {listed}."),
        all => format!("There are: {listed}, and {} more.", all - LONGEST_LISTING),
    };
    Problem::new(path, format!("no {noun} `{name}`")).detail(detail).hint(did_you_mean(name, &known))
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Problem::new(error.path.unwrap_or_default(), error.message).hint(error.hint)
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        let advice: Vec<_> = problem.hint.into_iter().chain(problem.detail).collect();
        Self {
            message: problem.headline,
            hint: Some(advice.join(" ")).filter(|advice| !advice.is_empty()),
            path: Some(problem.path).filter(|path| !path.0.is_empty()),
            refused: true,
        }
    }
}
