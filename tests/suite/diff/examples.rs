//! On whole configs, a diff finds what a plan does.

use std::fs;

use super::*;

/// The folders of `examples/` that hold a config.
fn examples() -> Vec<TestEnv> {
    let folders = fs::read_dir(project_path("examples")).unwrap().map(|entry| entry.unwrap());
    let copy = |folder: fs::DirEntry| {
        let env = TestEnv::new();
        env.copy_example(folder.file_name().to_str().unwrap());
        env
    };
    let examples: Vec<_> =
        folders.filter(|folder| folder.path().join("main.kp").exists()).map(copy).collect();
    assert!(examples.len() >= 5);
    examples
}

#[test]
fn every_example_equals_itself() {
    for env in examples() {
        commit(&env);
        diff(&env, &[]).has_no_changes().says("has not looked at the cloud");
        assert_eq!(git(&env, &["status", "--porcelain", "--ignored"]), "");
    }
}

#[test]
fn every_example_equals_itself_with_no_variable_set() {
    let default =
        regex::Regex::new(r"(?ms)^  default *= \{\n.*?^  \}$|\bdefault *= (\{[^\n]*?\}|[^\n}]*)").unwrap();
    for env in examples() {
        for name in ["main.kp", "variables.kp"].into_iter().filter(|name| env.path(name).exists()) {
            env.write(name, default.replace_all(&env.read(name), ""));
        }
        commit(&env);
        diff(&env, &[]).has_no_changes().says("Variables with no value");
    }
}

#[test]
fn the_cluster_module_equals_itself_whatever_input_is_unset() {
    let given = [
        ("name", "\"a\""),
        ("image", "\"debian-12\""),
        ("kubernetes_version", "\"1.33.4\""),
        ("control_plane", "{ flavor = \"m\" }"),
        ("worker_pools", "{ w = { flavor = \"m\" } }"),
        ("cloud_controller", "{}"),
    ];
    let others =
        ["network", "api", "bastion", "ssh", "cni", "downloads", "kubernetes", "affinity", "cloud_config"];
    for unset in given.iter().map(|(name, _)| *name).chain(others) {
        let inputs = given
            .iter()
            .filter(|(name, _)| *name != unset)
            .map(|(name, value)| format!("{name} = {value}\n"));
        let env = committed(&format!(
            "variable \"x\" {{}}\nmodule \"c\" {{\nsource = \"kplan/openstack-cluster/v1\"\n{unset} = var.x\n{}}}\n\
             output \"c\" {{ value = module.c }}\n",
            inputs.collect::<String>()
        ));
        diff(&env, &[]).has_no_changes();
    }
}

/// Each edit is made on the applied config, and undone.
fn agrees_with_a_plan(env: &TestEnv, edits: &[(&str, &str)]) {
    env.apply_with(&["--sandbox"]);
    commit(env);
    for (from, to) in edits {
        env.edit("main.kp", from, to);
        let planned = actions(&env.run(&["plan", "--sandbox", "--format", "json"]).json());
        assert!(!planned.is_empty(), "{to}");
        assert_eq!(changes(env, &[]), planned, "{to}");
        git(env, &["checkout", "--quiet", "main.kp"]);
    }
}

#[test]
fn it_finds_what_a_plan_finds_in_plain_resources() {
    let env = TestEnv::new();
    env.copy_case("infra");
    agrees_with_a_plan(
        &env,
        &[
            ("198.18.64.0/22", "198.18.68.0/22"),
            ("m1.small", "m1.medium"),
            ("default = 3", "default = 2"),
            (":6443", ":6444"),
            ("role = \"master\"", "role = \"api\""),
            ("soft-anti-affinity", "soft-affinity"),
            ("\"demo\"", "\"other\""),
        ],
    );
}

#[test]
fn it_finds_what_a_plan_finds_in_the_cluster_module() {
    let env = TestEnv::new();
    env.copy_example("ha-cluster");
    env.write("default.kpvars", "site = { cni = { name = \"custom\" } }\n");
    agrees_with_a_plan(
        &env,
        &[
            ("count = 2", "count = 3"),
            ("1.33.4", "1.34.1"),
            ("count = 2, flavor = \"m1.medium\"", "count = 2, flavor = \"m1.large\""),
            ("try(var.site.ssh, {})", "{ allowed_cidrs = [\"203.0.113.0/24\"] }"),
        ],
    );
}
