//! `kplan status`, as one screen for each cluster or as JSON.

use std::process::ExitCode;

use clap::{Args, ValueEnum};
use indicatif::HumanBytes;
use itertools::Itertools;
use serde_json::json;

use super::suggestions::with_flags;
use super::{Context, exit_code};
use crate::graph::Selector;
use crate::providers::kubeadm::status::{Finding, NodeStatus, Status};
use crate::stack::{Result, Stack};

const FORMAT_VERSION: u64 = 1;

/// Show how each cluster is doing, and what needs attention
///
/// It takes no lock and changes nothing. It exits with 2 if it finds a problem.
#[derive(Args)]
#[command(after_help = "Example:\n  kplan status --format json")]
pub struct StatusArgs {
    /// One cluster or module; all when left out
    address: Option<Selector>,
    #[arg(long, value_enum, default_value_t)]
    format: StatusFormat,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum StatusFormat {
    #[default]
    Text,
    Json,
}

impl Context {
    pub(super) async fn status(&self, stack: &Stack, args: StatusArgs) -> Result<ExitCode> {
        let status = stack.status(args.address).await?;
        let needs_attention = status.needs_attention();
        match args.format {
            StatusFormat::Json => {
                let mut document = json!(status);
                document["format_version"] = FORMAT_VERSION.into();
                document["needs_attention"] = needs_attention.into();
                self.terminal.print(&format!("{document:#}\n"))?;
            }
            StatusFormat::Text => {
                let own = findings("Problems of the stack:", &status.problems);
                self.terminal.print_lines(paragraphs(status.clusters.iter().map(screen).chain([own])))?;
            }
        }
        Ok(exit_code(true, needs_attention))
    }
}

fn screen(cluster: &Status) -> Vec<String> {
    let version = cluster.version.iter().map(|version| format!(", Kubernetes {version}"));
    let support = cluster.end_of_support.map(|end| format!(", supported until {end}"));
    let title = format!("{} ({}){}", cluster.name, cluster.address, version.chain(support).join(""));
    let pools = cluster.nodes.iter().map(|node| &node.pool).unique();
    let pools =
        pools.map(|name| pool(name, &Vec::from_iter(cluster.nodes.iter().filter(|node| node.pool == *name))));
    let etcd = cluster.etcd.iter().map(|member| {
        let role = match (member.answers, member.leader) {
            (false, _) => "does not answer",
            (_, true) => "leader",
            (_, false) => "follower",
        };
        let size = member.size_bytes.map(|size| HumanBytes(size).to_string());
        let facts = [role.to_owned()].into_iter().chain(size).chain(member.alarms.clone());
        format!("{}: {}", member.name, { facts }.join(", "))
    });
    let balancer = cluster.balancer.iter().map(|member| {
        format!(
            "{}: {}",
            member.node,
            member.healthy.map_or("not known", |is| if is { "healthy" } else { "unhealthy" })
        )
    });
    let add_ons = cluster.add_ons.iter().map(|one| match (&one.chart_version, one.ready.zip(one.pods)) {
        (_, Some((ready, pods))) => format!("{}/{}: {ready} of {pods} pods ready", one.namespace, one.name),
        (version, None) => {
            format!("{}/{}: chart {}", one.namespace, one.name, version.as_deref().unwrap_or_default())
        }
    });
    let expiries = cluster.expiries.iter().map(|one| format!("{}: {}", one.at.date_naive(), one.what));
    let backup = cluster
        .newest_backup
        .iter()
        .map(|one| format!("{}: {}", one.time.format("%Y-%m-%d %H:%M UTC"), one.name));
    let sections = [
        ("Nodes", pools.concat()),
        ("etcd", etcd.collect()),
        ("Balancer", balancer.collect()),
        ("Add-ons", add_ons.collect()),
        ("Expiry", expiries.collect()),
        ("Backup", backup.collect()),
    ];
    let rows = sections.into_iter().flat_map(|(label, rows)| {
        rows.into_iter()
            .enumerate()
            .map(move |(at, row)| format!("  {:<10}{row}", if at == 0 { label } else { "" }))
    });
    let problems = match &cluster.problems[..] {
        [] => vec!["No problems.".to_owned()],
        problems => findings("Problems:", problems),
    };
    let parts = [[title].into_iter().chain(rows).collect(), problems, findings("Advice:", &cluster.advice)];
    paragraphs(parts)
}

fn paragraphs(parts: impl IntoIterator<Item = Vec<String>>) -> Vec<String> {
    Itertools::intersperse(parts.into_iter().filter(|lines| !lines.is_empty()), vec![String::new()]).concat()
}

/// One line for the pool, and one for each node that stands out.
fn pool(name: &str, nodes: &[&NodeStatus]) -> Vec<String> {
    let versions = nodes.iter().map(|node| &node.version).unique().join(" and ");
    let ready = nodes.iter().map(|node| node.ready.map(usize::from)).sum::<Option<usize>>();
    let count = ready
        .map_or(format!("{} in state", nodes.len()), |ready| format!("{ready} of {} ready", nodes.len()));
    let remarkable = nodes.iter().filter_map(|node| {
        let marks = [
            (node.ready == Some(false), "not ready"),
            (node.cordoned, "cordoned"),
            (node.reboot_pending == Some(true), "reboot pending"),
        ];
        let marks = marks.into_iter().filter_map(|(holds, words)| holds.then_some(words)).join(", ");
        (!marks.is_empty()).then(|| format!("  {}: {marks}", node.name))
    });
    [format!("{name}: {count}, {versions}")].into_iter().chain(remarkable).collect()
}

fn findings(title: &str, findings: &[Finding]) -> Vec<String> {
    let lines = findings
        .iter()
        .flat_map(|one| [format!("  - {}", one.text), format!("    {}", with_flags(one.remedy.trim()))]);
    findings.first().map(|_| title.to_owned()).into_iter().chain(lines).collect()
}
