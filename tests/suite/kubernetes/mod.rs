//! Manifests and charts. `cluster` needs a lab host, `charts` only Helm, and `plans` nothing.

mod charts;
mod cluster;
mod plans;
mod site;

use std::path::PathBuf;

use crate::support::*;

/// A block for the cluster of [`on_new_cluster`].
fn block(kind: &str, name: &str, attributes: &str) -> String {
    format!("resource \"{kind}\" \"{name}\" {{\ncluster_id = local_value.cluster.id\n{attributes}\n}}\n")
}

/// A resource named `app`, beside a stand-in for a cluster that the same plan creates.
fn on_new_cluster(kind: &str, attributes: &str) -> TestEnv {
    let env = TestEnv::new();
    env.config(block(kind, "app", attributes) + "resource \"local_value\" \"cluster\" {}\n");
    env
}

/// Where `.ci/install-helm` puts this major version.
fn helm_folder(major: u32) -> PathBuf {
    let folder = lab_folder().join(format!("helm/{major}/bin"));
    assert!(folder.join("helm").exists(), "run .ci/install-helm first");
    folder
}

fn use_helm(env: &TestEnv, major: u32) {
    env.set_env("PATH", helm_folder(major).to_str().unwrap());
}

/// Writes the chart `greeter`, whose ConfigMap holds its version and the value `text`.
fn write_chart(env: &TestEnv, version: &str) {
    env.write("greeter/Chart.yaml", format!("apiVersion: v2\nname: greeter\nversion: {version}\n"));
    env.write("greeter/values.yaml", "text: default\nspare: 1\n");
    env.write(
        "greeter/templates/greeting.yaml",
        "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Release.Name }}\n\
         data:\n  says: {{ printf \"%s %s\" .Chart.Version .Values.text | toJson }}\n",
    );
}
