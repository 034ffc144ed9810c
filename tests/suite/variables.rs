//! Variables, their sources, and stacks.

use crate::support::*;

fn value(env: &TestEnv, arguments: &[&str]) -> Json {
    env.run(&[&["eval", "var.x"], arguments].concat()).json()
}

#[test]
fn each_source_beats_the_weaker_ones() {
    let env = TestEnv::with_config(r#"variable "x" { default = "default" }"#);
    assert_eq!(value(&env, &[]), "default");
    env.set_env("TF_VAR_x", "tf");
    assert_eq!(value(&env, &[]), "tf");
    env.var("x", "kplan");
    assert_eq!(value(&env, &[]), "kplan");
    env.write("default.kpvars", r#"x = "stack""#);
    assert_eq!(value(&env, &[]), "stack");
    env.write("a.json", r#"{"x": "json"}"#);
    assert_eq!(value(&env, &["--var", "x=flag", "--var-file", "a.json"]), "json");
    assert_eq!(value(&env, &["--var-file", "a.json", "--var", "x=a=b"]), "a=b");
    assert_eq!(
        env.run(&["--var-file", "a.json", "eval", "var.x", "--var-file", "default.kpvars"]).json(),
        "stack"
    );
    assert_eq!(env.run(&["--var", "x=before", "eval", "var.x"]).json(), "before");
}

#[test]
fn a_value_is_converted_completed_and_validated() {
    let env = TestEnv::with_config(
        r#"
        variable "x" {
          type = map(object({ size = optional(number, 3), zones = optional(set(string), []), note = optional(string) }))
          validation {
            condition     = alltrue([for pool in var.x : pool.size % 2 == 1])
            error_message = "Sizes must be odd."
          }
        }
        "#,
    );
    let pools = value(&env, &["--var", r#"x={a = {}, b = {size = "5", zones = ["z", "y", "z"]}}"#]);
    assert_eq!(
        pools,
        json!({"a": {"size": 3, "zones": [], "note": null}, "b": {"size": 5, "zones": ["y", "z"], "note": null}})
    );
    env.plan_with(&["--var", "x={a = {size = 2}}"]).fails().says("Sizes must be odd.").says("given by --var");
    env.plan_with(&["--var", "x={a = {size = true}}"]).fails().says("size");
    env.plan_with(&["--var", "x={a = "])
        .fails()
        .says("cannot read the value of `x`")
        .never_says("has no value");
    env.plan().fails().says("`x` has no value").says("KPLAN_VAR_x");
    env.run(&["validate"]).succeeds();
}

#[test]
fn a_value_for_no_variable_is_named() {
    let env = TestEnv::with_config(r#"variable "workers" { default = 1 }"#);
    env.plan_with(&["--var", "wokers=2"]).fails().says("Did you mean `workers`?");
    env.plan_with(&["--var-file", "missing.kpvars"]).fails().says("cannot read `missing.kpvars`");
    env.write("default.kpvars", "wokers = 2");
    env.plan().fails().says("default.kpvars:1 sets `wokers`").says("Did you mean `workers`?");
    env.remove("default.kpvars");
    env.var("of_another_config", 2);
    env.plan().has_no_changes();
    env.var("wokers", 2);
    env.plan().fails().says("KPLAN_VAR_wokers sets `wokers`").says("Did you mean `workers`?");
}

#[test]
fn a_faulty_file_of_values_is_never_quoted() {
    let env = TestEnv::with_config("variable \"key\" {\n  sensitive = true\n}\n");
    for text in ["key = \"hunter2", "key = hunter2", "key = \"hunter2\" x"] {
        env.write("default.kpvars", text);
        env.plan().fails().says("default.kpvars:1").never_says("hunter2");
    }
    env.config("variable \"key\" {\n  type = number\n  default = \"hunter2\"\n  sensitive = true\n}\n");
    env.remove("default.kpvars");
    env.plan().fails().says("main.kp:1").never_says("hunter2");
}

#[test]
fn stacks_have_their_own_values_and_state() {
    let env = TestEnv::with_config(
        r#"
        variable "size" { default = 1 }
        resource "local_value" "a" { count = var.size }
        output "name" { value = kplan.stack }
        "#,
    );
    env.write("prod.kpvars", "size = 2");
    env.apply_with(&["--stack", "prod"]);
    assert_eq!(env.run(&["output", "name", "--json", "--stack", "prod"]).json(), "prod");
    assert_eq!(env.run(&["state", "list", "--stack", "prod"]).succeeds().stdout.lines().count(), 2);
    assert_eq!(env.run(&["state", "list", "--stack", "default"]).succeeds().stdout, "");
    env.plan_with(&["--stack", "prdo"]).fails().says("no stack `prdo`").says("Did you mean `prod`?");
    env.plan_with(&["--stack", "../prod"]).fails().says("cannot be the name of a stack");
    env.remove("prod.kpvars");
    env.remove("kplan.lock");
    env.plan_with(&["--stack", "prod"]).has_changes().says("local_value.a[1] will be deleted");
}

const POOLS: &str =
    "map(object({ count = optional(number, 1), disks = optional(list(object({ size = number })), []) }))";

#[test]
fn a_key_that_the_type_lacks_is_refused_from_every_source() {
    let declared = |more: &str| format!("variable \"x\" {{\n  type = {POOLS}\n  {more}\n}}\n");
    let refused = |run: Run, place: &str| {
        run.fails().says("`x.a` has no attribute `cuont`").says("Did you mean `count`?").says(place);
    };
    let env = TestEnv::with_config(declared(""));
    refused(env.plan_with(&["--var", "x={a = {cuont = 6}}"]), "--var");
    env.write("x.json", r#"{"x": {"a": {"cuont": 6}}}"#);
    refused(env.plan_with(&["--var-file", "x.json"]), "x.json");
    env.write("default.kpvars", "x = {\n  a = {\n    cuont = 7007\n  }\n}\n");
    refused(env.plan(), "default.kpvars:3");
    env.plan().never_says("7007");
    env.remove("default.kpvars");
    env.var("x", "{a = {cuont = 6}}");
    refused(env.plan(), "KPLAN_VAR_x");
    env.unset_env("KPLAN_VAR_x");
    env.plan_with(&["--var", "x={a = {disks = [{size = 1}, {size = 2, kind = 3}]}}"])
        .fails()
        .says("`x.a.disks[1]` has no attribute `kind`")
        .says("Its attributes are: size.");
    env.config(declared("default = { a = { cuont = 6 } }"));
    refused(env.run(&["validate"]), "main.kp:3");
    env.config(format!(
        "variable \"y\" {{\n  type = object({{ x = optional({POOLS}, {{ a = {{ cuont = 6 }} }}) }})\n}}"
    ));
    refused(env.run(&["validate"]), "main.kp:2");
    env.config(declared("sensitive = true"));
    env.plan_with(&["--var", "x={hunter2 = {swordfish = 6}}"])
        .fails()
        .says("has no attribute")
        .never_says("hunter2")
        .never_says("swordfish");
}

fn calling(argument: &str, rest: &str) -> TestEnv {
    let env =
        TestEnv::with_config(format!("module \"m\" {{\n  source = \"./m\"\n  x = {argument}\n}}\n{rest}"));
    env.write("m/main.kp", format!("variable \"x\" {{ type = {POOLS} }}"));
    env
}

#[test]
fn a_key_is_shown_where_it_was_written_however_it_came_to_a_module() {
    let local = "locals {\n  pool = { cuont = 6 }\n}\n";
    for (argument, rest, line) in [
        ("{ a = { cuont = 6 } }", "", 3),
        ("{ a = local.pool }", local, 6),
        ("{ a = merge(local.pool, { disks = [] }) }", local, 6),
        ("{ a = true ? local.pool : {} }", local, 6),
        ("{ for name in [\"a\"] : name => local.pool }", local, 6),
        ("{ a = tolist([local.pool])[0] }", local, 6),
        (
            "{ a = merge(random_string.r, local.pool) }",
            &format!("{local}resource \"random_string\" \"r\" {{ length = 8 }}"),
            6,
        ),
        ("var.any", "variable \"any\" {\n  default = { a = { cuont = 6 } }\n}\n", 6),
        ("yamldecode(\"a: {cuont: 6}\")", "", 3),
    ] {
        let run = calling(argument, rest).plan();
        run.fails().says("`x.a` has no attribute `cuont`").says("Did you mean `count`?");
        run.says(&format!("main.kp:{line}:"));
    }
}

#[test]
fn a_type_may_take_a_part_of_a_resource_or_of_a_modules_output() {
    let rest = r#"
        resource "random_string" "r" { length = 8 }
        resource "random_string" "many" {
          for_each = toset(["a", "b"])
          length   = 8
        }
        data "cloudinit_config" "d" {
          part { content = "x" }
        }
        module "other" { source = "./other" }
        locals { passed = random_string.r }
    "#;
    for argument in [
        "{ a = random_string.r, b = data.cloudinit_config.d, c = data.cloudinit_config.d.part[0] }",
        "random_string.many",
        "{ for key, one in random_string.many : key => merge(one, { count = 2 }) }",
        "{ a = true ? local.passed : null, b = tolist([local.passed])[0] }",
        "{ a = module.other, b = module.other.pool }",
    ] {
        let env = calling(argument, rest);
        env.write(
            "other/main.kp",
            "output \"pool\" { value = { count = 2, disks = [{ size = 1, id = 2 }], id = 3 } }",
        );
        env.apply();
    }
}

#[test]
fn a_typo_neither_opens_a_cluster_nor_shrinks_it() {
    for (from, to, message) in [
        ("api     = { allowed_cidrs", "api = { allowed_cidr", "Did you mean `allowed_cidrs`?"),
        (
            "count = var.workers",
            "replicas = var.workers",
            "`worker_pools.general` has no attribute `replicas`",
        ),
        (
            "cinder_csi       = {}",
            "kubernetes = { oidc = [{ issuer_url = \"https://a.example\", client_id = \"a\", group_claim = \"g\" }] }",
            "`oidc` has no attribute `group_claim`",
        ),
    ] {
        let env = TestEnv::new();
        env.copy_case("production");
        let line = 1 + env.read("main.kp").lines().position(|line| line.contains(from)).unwrap();
        env.edit("main.kp", from, to);
        env.plan_with(&["--sandbox", "--stack", "prod"])
            .fails()
            .says(message)
            .says(&format!("main.kp:{line}:"));
    }
}
