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
    env.plan().has_no_changes().says("Warning: default.kpvars:1 sets `wokers`");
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
    assert!(env.state_list().is_empty());
    env.plan_with(&["--stack", "prdo"]).fails().says("no stack `prdo`").says("Did you mean `prod`?");
    env.plan_with(&["--stack", "../prod"]).fails().says("cannot be the name of a stack");
    env.remove("prod.kpvars");
    env.remove("kplan.lock");
    env.plan_with(&["--stack", "prod"]).has_changes().says("local_value.a[1] will be deleted");
}
