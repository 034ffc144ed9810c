//! The attributes of `helm_release`.

use super::{DEPLOYED, chart, stepwise, values};
use crate::providers::kubernetes::{cluster_id, dns_label, namespace};
use crate::providers::prelude::*;

pub const KIND: &str = "helm_release";

pub fn schema() -> Schema {
    let attributes = vec![
        cluster_id(),
        Attribute::string("name", "The release's name.").required().canonical(dns_label::<53>).replaces(),
        namespace("The release's namespace.").replaces(),
        Attribute::bool("create_namespace", "Create the namespace if it is missing. It is never deleted.")
            .default(false),
        Attribute::string(
            "chart",
            "A name in `repository`. Without that: an `oci://` reference, the URL of an archive, or the path \
             of a folder or archive, relative to the root module's folder.",
        )
        .required()
        .canonical(chart::location),
        Attribute::string("repository", "The `https://`, `http://` or `oci://` URL of a repository.")
            .canonical(chart::location),
        Attribute::string(
            "version",
            "A version or a range such as `~1.2`; left out, the newest. What it finds is pinned.",
        ),
        Attribute::string("repository_username", "For a repository or registry that needs a login.").login(),
        Attribute::string("repository_password", "Goes with `repository_username`.").sensitive().login(),
        Attribute::string("ca_cert_pem", "The certificates to trust for the repository.")
            .login()
            .mistaken_for(&["repository_ca_file"]),
        Attribute::bool("plain_http", "The OCI registry has no TLS.").default(false).login(),
        Attribute::new(
            "values",
            Type::Any,
            "An object, YAML text, or a list of these, merged as Helm merges files.",
        )
        .default(Value::object::<&str>([]))
        .canonical(values::merged)
        .mistaken_for(&["set", "set_sensitive", "set_list"]),
        Attribute::bool("wait", "Wait until the release's workloads are ready.").default(true),
        Attribute::bool("skip_crds", "Do not install the chart's `crds/` folder.").default(false),
        Attribute::string("chart_name", "The name that the chart gives itself.").internal(),
        Attribute::string("chart_version", "The chart's exact version.")
            .computed()
            .told("{upgrade} {subject}, {old} → {new}"),
        Attribute::string("chart_digest", "The SHA-256 of the chart's archive, or of a folder's files.")
            .internal(),
        Attribute::string("status", "Helm's word for it. Any but `deployed` is repaired by an upgrade.")
            .internal(),
        Attribute::string("id", "`NAMESPACE/NAME`.").computed(),
    ];
    let docs = "A chart, installed with the `helm` program, 3 or 4, which must be on the `PATH`. The chart is pinned \
                by its digest and kept under `.kplan/`.";
    Schema {
        resumable: true,
        adjust: Some(adjust),
        claims: Some(claims),
        external: ExternalInputs {
            pinned_by: &[
                "chart",
                "repository",
                "version",
                "repository_username",
                "repository_password",
                "ca_cert_pem",
                "plain_http",
            ],
            local_source: Some(LocalSource { path: local_chart, digest: "chart_digest" }),
            ..Default::default()
        },
        ..Schema::new(KIND, docs, attributes).refined_by(refine).called("chart")
    }
}

fn refine(fields: &mut Fields) -> Vec<Problem> {
    // Layers can be merged only once they are all known.
    let unmerged = |values: &&mut Value| values.as_items().is_some();
    if let Some(values) = fields.get_mut("values").filter(unmerged) {
        *values = Value::unknown(Type::Any);
    }
    let field = |name: &str| fields.get(name).unwrap_or(Value::NULL);
    let mut problems = Vec::new();
    if let Some(repository) = field("repository").as_str() {
        if !repository.contains("://") {
            problems.push(Problem::new("repository", "`repository` must be a URL").hint(
                "kplan does not use `helm repo add`. For a chart on this machine, put its path in `chart`.",
            ));
        } else if field("chart")
            .as_str()
            .is_some_and(|chart| chart.contains("://") || chart.starts_with(['.', '/']))
        {
            problems.push(Problem::new("chart", "with `repository`, `chart` must be a name"));
        }
    }
    for [given, lacking] in
        [["repository_username", "repository_password"], ["repository_password", "repository_username"]]
    {
        if field(given).as_str().is_some() && field(lacking).is_null() {
            problems.push(Problem::new(given, format!("`{given}` needs `{lacking}`")));
        }
    }
    problems
}

fn adjust(draft: &mut Draft<'_>) {
    let skipped = stepwise::check(draft);
    draft.problems.extend(skipped);
    draft.planned.insert("status".into(), DEPLOYED.into());
}

fn claims(release: &Value) -> Vec<Claim> {
    let parts = ["cluster_id", "namespace", "name"].map(|name| release.field(name));
    Vec::from_iter(Claim::on(KIND, &parts, "name", "this release"))
}

fn local_chart(release: &Value) -> Option<&Value> {
    let chart = release.field("chart");
    (release.field("repository").is_null() && !chart.as_str()?.contains("://")).then_some(chart)
}
