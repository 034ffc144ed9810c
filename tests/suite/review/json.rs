//! `--format json` and `apply --json`.

use super::plan_json;
use crate::support::*;

fn change<'a>(plan: &'a Json, list: &str, address: &str) -> &'a Json {
    let found = plan[list].as_array().unwrap().iter().find(|change| change["address"] == address);
    found.unwrap_or_else(|| panic!("no {address} in {}", plan[list]))
}

#[test]
fn a_plan_has_terraform_s_shape() {
    let env = TestEnv::with_config(
        r#"
        variable "n" {
          type    = number
          default = 2
        }
        resource "local_value" "same" {}
        resource "local_value" "old" {}
        resource "local_value" "pool" { count = var.n }
        resource "local_value" "swap" {
          triggers_replace = var.n
          lifecycle { create_before_destroy = true }
        }
        module "m" {
          source   = "./m"
          for_each = { a = 1 }
          input    = { id = local_value.swap.id, list = [local_value.swap.id, sensitive("s")], n = var.n }
        }
        output "fixed" { value = 123456789012345678901234567890 }
        output "later" { value = local_value.swap.id }
        "#,
    );
    env.write("m/main.kp", "variable \"input\" {}\nresource \"local_value\" \"v\" { input = var.input }");
    env.run(&["plan", "--format", "json"]).says("\"value\":123456789012345678901234567890");
    env.apply();
    env.edit(
        "main.kp",
        "\"old\" {}",
        "\"new\" {}\nmoved {\n  from = local_value.old\n  to = local_value.new\n}",
    );
    let plan = plan_json(&env, &["--var", "n=1"]);
    assert_fields(
        &plan,
        json!({"format_version": "1.2", "applyable": true, "complete": true, "errored": false}),
    );
    let of = |address| change(&plan, "resource_changes", address);
    assert_eq!(of("local_value.same")["change"]["actions"], json!(["no-op"]));
    assert_eq!(of("local_value.new")["previous_address"], "local_value.old");
    assert_fields(
        of("local_value.pool[1]"),
        json!({"mode": "managed", "type": "local_value", "name": "pool", "index": 1, "action_reason": "delete_because_count_index"}),
    );
    assert_fields(
        &of("local_value.pool[1]")["change"],
        json!({"actions": ["delete"], "after": null, "after_unknown": {}, "after_sensitive": false}),
    );
    assert_eq!(of("local_value.swap")["action_reason"], "replace_because_cannot_update");
    assert_fields(
        &of("local_value.swap")["change"],
        json!({"actions": ["create", "delete"], "replace_paths": [["triggers_replace"]], "after_unknown": {"id": true}}),
    );
    let inner = of("module.m[\"a\"].local_value.v");
    assert_eq!(inner["module_address"], "module.m[\"a\"]");
    assert_eq!(inner["change"]["after"]["input"], json!({"list": [null, null], "n": 1}));
    assert_eq!(inner["change"]["after_unknown"]["input"], json!({"id": true, "list": [true, false]}));
    assert_eq!(inner["change"]["after_sensitive"]["input"], json!({"list": [false, true]}));
    let module = &plan["planned_values"]["root_module"]["child_modules"][0];
    assert_eq!(
        (&module["address"], &module["resources"][0]["address"]),
        (&inner["module_address"], &inner["address"])
    );
    assert_eq!(plan["prior_state"]["values"]["root_module"]["resources"].as_array().unwrap().len(), 5);
    assert_eq!(plan["output_changes"]["fixed"]["actions"], json!(["no-op"]));
    assert_fields(&plan["output_changes"]["later"], json!({"actions": ["update"], "after_unknown": true}));
    assert_fields(
        &plan["kplan"]["counts"],
        json!({"create": 0, "update": 1, "replace": 1, "delete": 1, "move": 1}),
    );
    let asked = plan_json(&env, &["--replace", "local_value.same"]);
    assert_eq!(change(&asked, "resource_changes", "local_value.same")["action_reason"], "replace_by_request");
}

#[test]
fn drift_and_openings_are_listed() {
    let cloud = Cloud::sandbox();
    let env = TestEnv::on(&cloud);
    env.config(
        r#"
        resource "openstack_security_group" "a" {
          name = "@prefix@"
          rule = [
            { protocol = "tcp", port_range_min = 22, port_range_max = 22 },
            { protocol = "udp", remote_ip_prefix = "10.0.0.0/8" },
            { self = true },
            { direction = "egress" },
          ]
        }
        output "id" { value = openstack_security_group.a.id }
        "#,
    );
    let opening = |text: &str| json!([{"address": "openstack_security_group.a", "text": text}]);
    assert_eq!(plan_json(&env, &[])["kplan"]["openings"], opening("tcp 22"));
    env.apply();
    let path = format!("security-groups/{}", env.output_str("id"));
    cloud.api().put("network", &path, json!({"security_group": {"name": "other"}}));
    env.edit("main.kp", "10.0.0.0/8", "::/0");
    let plan = plan_json(&env, &[]);
    assert_eq!(plan["kplan"]["openings"], opening("udp on any port over IPv6"));
    let drift = &change(&plan, "resource_drift", "openstack_security_group.a")["change"];
    assert_eq!(
        (&drift["before"]["name"], &drift["after"]["name"]),
        (&json!(cloud.prefix()), &json!("other"))
    );
}

fn events(run: &Run) -> Vec<Json> {
    run.stdout.lines().map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("{run}"))).collect()
}

#[test]
fn an_apply_streams_events_and_nothing_else() {
    let env = TestEnv::with_config("resource \"local_value\" \"a\" {}\noutput \"o\" { value = 1 }");
    let all = events(env.run(&["apply", "--json", "--auto-approve"]).succeeds());
    let kinds: Vec<_> = all.iter().map(|event| event["event"].as_str().unwrap()).collect();
    assert_eq!(kinds, ["planned", "begun", "started", "succeeded", "ended"]);
    assert_fields(&all[3], json!({"format_version": 1, "address": "local_value.a", "operation": "create"}));
    assert_fields(&all[4], json!({"complete": true, "outputs": {"o": {"sensitive": false, "value": 1}}}));

    env.write("taken", "");
    env.config("resource \"local_file\" \"f\" {\n  filename = \"taken/f\"\n  content = \"\"\n}");
    let all = events(env.run(&["apply", "--json", "--auto-approve"]).fails());
    assert!(all.iter().any(|event| event["event"] == "failed" && event["address"] == "local_file.f"));
    assert_fields(all.last().unwrap(), json!({"event": "ended", "complete": false, "failed": 1}));

    env.config("resource \"nothing\" \"a\" {}");
    let all = events(env.run(&["apply", "--json", "--auto-approve"]).fails());
    assert_fields(&all[0], json!({"event": "diagnostic", "severity": "error", "file": "main.kp", "line": 1}));
}
