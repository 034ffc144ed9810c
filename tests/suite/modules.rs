//! Local, built-in and git modules.

use itertools::Itertools;

use crate::support::*;

const PAIR: &str = r#"
    variable "name" { type = string }
    variable "after" { default = null }
    module "inner" {
      source = "../leaf"
      text   = "${var.name}${var.after == null ? "" : "+"}"
    }
    output "id" { value = module.inner.id }
    output "text" { value = module.inner.text }
"#;

const LEAF: &str = r#"
    variable "text" {}
    resource "local_value" "v" { input = templatefile("${path.module}/t.tpl", { text = var.text }) }
    output "id" { value = local_value.v.id }
    output "text" { value = local_value.v.output }
"#;

fn with_modules(config: &str) -> TestEnv {
    let env = TestEnv::with_config(config);
    env.write("modules/pair/main.kp", PAIR);
    env.write("modules/leaf/main.kp", LEAF);
    env.write("modules/leaf/t.tpl", "<${text}>");
    env
}

#[test]
fn modules_nest_and_repeat_and_no_absolute_path_shows() {
    let env = with_modules(
        r#"
        module "each" {
          source   = "./modules/pair"
          for_each = toset(["a", "b"])
          name     = each.key
        }
        module "counted" {
          source = "./modules/pair"
          count  = 1
          name   = "${path.root}${count.index}"
          after  = module.each["a"].id
        }
        output "texts" { value = concat(values(module.each)[*].text, module.counted[*].text) }
        "#,
    );
    let plan = env.plan();
    plan.has_changes().never_says(env.folder().to_str().unwrap());
    let mut elsewhere = env.command(&program());
    elsewhere.current_dir(env.home()).args(["plan", "-C"]).arg(env.folder());
    assert_eq!(env.start(elsewhere).wait().succeeds().stdout, plan.stdout);
    env.apply();
    assert_eq!(env.output("texts"), json!(["<a>", "<b>", "<.0+>"]));
    assert!(env.state_list().contains(&r#"module.each["b"].module.inner.local_value.v"#.to_owned()));
}

#[test]
fn edges_stay_per_instance_through_locals_inputs_and_outputs() {
    let env = with_modules(
        r#"
        resource "local_value" "first" { count = 3 }
        locals { ids = { for index, one in local_value.first : "k${index}" => one.id } }
        module "middle" {
          source = "./modules/pair"
          count  = 3
          name   = local.ids["k${count.index}"]
        }
        resource "local_value" "last" {
          count = 3
          input = element(module.middle[*].id, count.index)
        }
        "#,
    );
    env.apply_with(&["--target", "local_value.last[1]"]);
    assert_eq!(
        env.state_list(),
        ["local_value.first[1]", "local_value.last[1]", "module.middle[1].module.inner.local_value.v"]
    );
    env.apply();
    env.plan_with(&["--target", "module.middle[7].module.inner"]).fails().says("names nothing");
    env.run(&["destroy", "--auto-approve", "--target", "local_value.first[2]"]).succeeds().says("3 deleted");
    assert!(env.state_list().iter().all(|address| !address.contains("[2]")));
}

#[test]
fn a_fault_in_a_module_names_the_call_and_the_key() {
    let env = with_modules(
        "module \"m\" {\n  source = \"./modules/pair\"\n  for_each = { ok = \"x\", bad = null }\n  name = each.value\n}\n",
    );
    env.plan()
        .fails()
        .says("modules/pair/main.kp:6")
        .says(r#"module.m["bad"], called at main.kp:1"#)
        .never_says(r#"["ok"]"#);
    env.write("modules/leaf/again.kp", "module \"again\" {\n  source = \"../pair\"\n  name = \"x\"\n}\n");
    env.plan().fails().says("a module cannot call itself");
}

contract!(the_built_in_network_module_makes_a_routed_subnet, |cloud| {
    let env = TestEnv::on(cloud);
    env.config(
        r#"
        module "net" {
          source = "kplan/openstack-network/v1"
          name   = "@prefix@"
          cidr   = "198.18.72.0/24"
        }
        output "router" { value = module.net.router_id }
        output "subnet" { value = module.net.subnet_id }
        "#,
    );
    env.apply();
    let ports = cloud.api().get("network", &format!("ports?device_id={}", env.output_str("router")));
    assert!(
        ports["ports"]
            .as_array()
            .unwrap()
            .iter()
            .any(|port| port["fixed_ips"][0]["subnet_id"] == env.output("subnet"))
    );
    env.destroy();
    cloud.assert_empty();
});

/// A repository in the home folder, whose module gives `version` as its output.
fn commit(env: &TestEnv, version: &str) -> String {
    env.write("../home/repo/mod/main.kp", "output \"version\" { value = file(\"${path.module}/version\") }");
    env.write("../home/repo/mod/version", version);
    let script = "git init -q -b main && git add -A && git -c user.name=t -c user.email=t@example.org commit -qm v && git rev-parse HEAD";
    let mut shell = env.command("sh");
    shell.current_dir(env.home().join("repo")).args(["-c", script]);
    env.start(shell).wait().succeeds().stdout.trim().to_owned()
}

fn from_git(env: &TestEnv, reference: &str) {
    let source = format!("git::file://{}/repo//mod?ref={reference}", env.home().display());
    env.config(format!(
        "module \"m\" {{\n  source = \"{source}\"\n}}\noutput \"version\" {{ value = module.m.version }}\n"
    ));
}

#[test]
fn a_git_module_stays_at_its_pinned_commit_until_update() {
    let env = TestEnv::new();
    let first = commit(&env, "one");
    from_git(&env, "main");
    env.plan_with(&["--locked"]).fails().says("is not up to date");
    assert!(!env.path("kplan.lock").exists());
    env.apply();
    assert!(env.read("kplan.lock").contains(&first));

    let second = commit(&env, "two");
    env.remove(".kplan/modules");
    env.plan_with(&["--locked"]).has_no_changes();
    env.remove("kplan.lock");
    env.plan().has_no_changes();

    env.run(&["update", "module.m"]).succeeds().says(&first).says(&second);
    env.write("prod.kpvars", "");
    commit(&env, "three");
    env.run(&["update", "--stack", "prod", "--from", "default"]).succeeds().says(&second);
    env.remove("../home/repo");
    env.apply();
    assert_eq!(env.output("version"), "two");
    env.plan_with(&["--stack", "prod", "--locked"]).has_changes().says("\"two\"");
}

#[test]
fn a_git_reference_may_be_a_short_commit_and_a_wrong_one_is_named() {
    let env = TestEnv::new();
    let first = commit(&env, "one");
    commit(&env, "two");
    from_git(&env, &first[..10]);
    env.plan().has_changes().says("\"one\"");
    from_git(&env, "v9");
    env.plan().fails().says("cannot fetch the module").says("v9").says("main.kp:2");
}

#[test]
fn the_password_in_a_git_source_is_never_printed() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let env = TestEnv::with_config(format!(
        "module \"m\" {{\n  source = \"git::http://me:hunter2@{closed}/r.git\"\n}}\n"
    ));
    env.plan().fails().says("cannot fetch the module").never_says("hunter2");
}

#[test]
fn an_error_in_a_built_in_module_shows_where_its_value_was_given() {
    const CLUSTER: &str = r#"module "cluster" {
      source             = "kplan/openstack-cluster/v1"
      name               = "ha"
      image              = "debian-12"
      kubernetes_version = "1.36.3"
      control_plane      = { count = 1, flavor = "m1.large" }
      worker_pools       = { general = { count = 2, flavor = "m1.medium" } }
      bastion            = { flavor = "m1.small" }
      api                = { allowed_cidrs = ["203.0.113.0/24"] }
      ssh                = { allowed_cidrs = ["192.0.2.0/24"] }
    }
    "#;
    let env = TestEnv::with_config(CLUSTER);
    env.apply_with(&["--sandbox"]);
    let typos = [
        ("debian-12", "debain-12", 4),
        ("1.36.3", "1.36", 5),
        ("1.36.3", "1.35.1", 5),
        ("m1.medium", "m1.meduim", 7),
        ("m1.small", "m1.smal", 8),
        ("113.0/24", "113.0/34", 9),
    ];
    for (right, wrong, line) in typos {
        env.config(CLUSTER.replace(right, wrong));
        let plan = env.plan_with(&["--sandbox"]);
        plan.fails().says("given here");
        let shown = plan.stderr.split("[main.kp:").skip(1).map(|rest| rest.split(':').next().unwrap());
        assert_eq!(shown.dedup().collect_vec(), [line.to_string()], "{}", plan.stderr);
    }

    env.config(CLUSTER.replace("\"1.36.3\"", "var.k8s") + "variable \"k8s\" {}\nvariable \"token\" {}");
    env.write("default.kpvars", "token = \"hush\"\nk8s = \"1.36\"");
    env.plan_with(&["--sandbox"]).fails().says("given as var.k8s, default.kpvars:2").never_says("hush");
}
