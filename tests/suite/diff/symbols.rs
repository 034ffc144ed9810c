//! What only a cloud or a missing value could tell is equal when its inputs are.

use super::*;

const PRELUDE: &str = r#"
    variable "a" {}
    variable "b" {}
    resource "openstack_network" "n" { name = "n" }
    locals { same = var.a }
"#;
const UPDATED: [&str; 1] = ["update local_value.x"];

fn valued(expression: &str) -> String {
    format!("{PRELUDE}\nresource \"local_value\" \"x\" {{ input = {expression} }}\n")
}

#[test]
fn expressions_differ_when_their_form_or_inputs_do() {
    let env = committed(PRELUDE);
    for (old, new, differ) in [
        ("var.a", "local.same", false),
        ("upper(var.a)", "upper( local.same )", false),
        ("\"x-${var.a}\"", "\"${lower(\"X\")}-${var.a}\"", false),
        ("var.a.b", "local.same[\"b\"]", false),
        ("[for x in var.a : x.id]", "[for y in var.a : y.id]", false),
        ("var.a", "var.b", true),
        ("var.a.b", "var.a.c", true),
        ("upper(var.a)", "lower(var.a)", true),
        ("var.a + 1", "var.a - 1", true),
        ("substr(openstack_network.n.id, 0, 8)", "substr(openstack_network.n.id, 0, 9)", true),
        ("try(var.a.b, 1)", "try(var.a.b, 2)", true),
        ("var.a ? [] : [1]", "var.a ? [1] : []", true),
        ("var.a[*].id", "var.a[*].name", true),
        ("[for x in var.a : x.id]", "[for x in var.a : x.name]", true),
        ("[for k, v in var.a : k]", "[for k, v in var.a : v]", true),
        ("[for x in var.a : [for y in var.a : x]]", "[for x in var.a : [for y in var.a : y]]", true),
        ("\"%{if var.a}x%{endif}\"", "\"%{if var.a}y%{endif}\"", true),
        ("\"%{for x in var.a}${x},%{endfor}\"", "\"%{for x in var.a}${x};%{endfor}\"", true),
        ("tolist(toset([var.a, \"x\"]))", "tolist(toset([var.a, \"y\"]))", true),
        ("{ (var.a) = 1 }", "{ (var.a) = 2 }", true),
    ] {
        env.config(valued(old));
        commit(&env);
        assert_eq!(changes(&env, &[]), [""; 0], "{old}");
        env.config(valued(new));
        assert_eq!(changes(&env, &[]), UPDATED[..usize::from(differ)], "{old} and {new}");
    }
}

#[test]
fn an_edit_of_a_template_counts_though_its_variables_are_unset() {
    let env = TestEnv::with_config(valued("templatefile(\"t\", var.a)"));
    env.write("t", "one ${x}");
    commit(&env);
    env.write("t", "two ${x}");
    assert_eq!(changes(&env, &[]), UPDATED);
}

#[test]
fn what_follows_from_a_symbol_replaces_nothing() {
    let env = committed(
        r#"
        variable "x" {}
        resource "openstack_subnet" "a" {
          name       = "${var.x.name}-old"
          network_id = var.x.network
          cidr       = var.x.range
        }
        resource "kubeadm_node" "a" {
          cluster_id = var.x.cluster
          role       = "worker"
          name       = "a"
          labels     = { age = "old" }
          ssh        = var.x.ssh
        }
        "#,
    );
    env.edit("main.kp", "old", "new");
    assert_eq!(changes(&env, &[]), ["update kubeadm_node.a", "update openstack_subnet.a"]);
}

#[test]
fn a_pin_that_moves_replaces_what_it_feeds() {
    let env = TestEnv::new();
    env.copy_case("infra");
    let query = json!({"name": "debian-12", "most_recent": true});
    let image = |id: &str| {
        pin(
            &env,
            "data.openstack_image.node",
            json!({"type": "openstack_image", "query": query, "answer": {"id": id}}),
        );
    };
    commit(&env);
    image("one");
    diff(&env, &[]).has_no_changes();
    commit(&env);
    image("two");
    diff(&env, &[])
        .has_changes()
        .says("\"one\" -> \"two\"")
        .says("the pin of data.openstack_image.node has moved");
    assert_eq!(changes(&env, &[]).len(), 4);

    env.edit("main.kp", "default = \"debian-12\"", "");
    commit(&env);
    diff(&env, &[]).has_no_changes();
    image("three");
    diff(&env, &[]).has_changes().says("4 to replace");
}

#[test]
fn a_look_up_is_the_same_while_its_query_is() {
    let env = TestEnv::new();
    env.copy_case("infra");
    commit(&env);
    env.edit("main.kp", "openstack_image\" \"node", "openstack_image\" \"base");
    env.edit("main.kp", "openstack_image.node", "openstack_image.base");
    diff(&env, &[]).has_no_changes();
    env.edit("main.kp", "debian-12", "debian-13");
    diff(&env, &[]).has_changes().says("debian-13").says("4 to replace");
}

#[test]
fn charts_change_with_their_pin_their_values_and_their_files() {
    let env = TestEnv::with_config(
        r#"
        variable "cluster" {}
        resource "helm_release" "far" {
          cluster_id = var.cluster
          name       = "far"
          repository = "https://charts.invalid"
          chart      = "far"
          values     = [yamlencode({ id = var.cluster, replicas = 1 }), "a: 1\n"]
        }
        resource "helm_release" "near" {
          cluster_id = var.cluster
          name       = "near"
          chart      = "./chart"
        }
        "#,
    );
    let chart = |version: &str| {
        let query = json!({"chart": "far", "repository": "https://charts.invalid"});
        pin(
            &env,
            "helm_release.far",
            json!({"type": "helm_release", "query": query, "answer": {"chart_version": version}}),
        );
    };
    env.write("chart/templates/a.yaml", "a: 1");
    chart("1.0.0");
    commit(&env);
    diff(&env, &[]).has_no_changes();
    env.write("chart/templates/a.yaml", "a: 2");
    assert_eq!(changes(&env, &[]), ["update helm_release.near"]);
    chart("1.1.0");
    env.edit("main.kp", "replicas = 1", "replicas = 2");
    diff(&env, &[]).has_changes().says("\"1.0.0\" -> \"1.1.0\"").says("+ \"replicas\": 2");
}

#[test]
fn no_secret_is_spelt_out_in_a_symbol() {
    let config = r#"
        variable "secret" { sensitive = true }
        variable "secrets" {
          type      = list(string)
          sensitive = true
        }
        resource "openstack_network" "n" {}
        resource "local_value" "x" {
          input = {
            a = "${var.secret}-${openstack_network.n.id}-old"
            b = nonsensitive(sha256("${var.secret}-${openstack_network.n.id}-old"))
            c = nonsensitive([for one in var.secrets : sha256("${one}-${openstack_network.n.id}-old")])
            d = yamlencode({ a = var.secret, b = openstack_network.n.id, c = "old" })
            e = file("/${var.secret}")
          }
        }
    "#;
    let env = committed(config);
    env.var("secret", "hunter2");
    env.var("secrets", "[\"hunter2\"]");
    env.edit("main.kp", "old", "new");
    for format in ["text", "markdown", "json"] {
        diff(&env, &["--format", format]).has_changes().says("sha256((sensitive))").never_says("hunter2");
    }
}
