//! Whatever is computed from a sensitive value, no command prints it.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::*;

const SECRETS: [&str; 2] = ["zq7hunter2xw", "zq7swordfishxw"];
/// How each secret begins as text, in upper case, reversed, and in Base64.
const TRACES: [&str; 4] = ["zq7", "ZQ7", "7qz", "enE3"];

/// Each takes any value for `@`. The last ones fail, and so put what they held in a diagnostic.
const STEPS: &[&str] = &[
    "[@, \"open\"]",
    "{ inner = @, other = 1 }",
    "[@][0]",
    "\"line\\n${jsonencode(@)}\\nend\\n\"",
    "upper(jsonencode(@))",
    "strrev(jsonencode(@))",
    "yamlencode(@)",
    "base64encode(trim(jsonencode(@), \"\\\"\"))",
    "{ (jsonencode(@)) = 1 }",
    "{ for text in [jsonencode(@)] : text => 1 }",
    "toset([jsonencode(@), \"open\"])",
    "keys(zipmap([jsonencode(@)], [1]))",
    "merge({ a = @ }, { b = 2 })",
    "try(tonumber(@), @)",
    "(true ? [@] : [])",
    "split(\"h\", jsonencode(@))",
    "\"${local_value.first.id}${jsonencode(@)}\"",
    "tonumber(@)",
    "{ a = 1 }[jsonencode(@)]",
    "file(jsonencode(@))",
    "cidrhost(jsonencode(@), 1)",
    "{ for text in [jsonencode(@), jsonencode(@)] : text => 1 }",
];

fn config(expression: &str, sensitive_output: bool) -> String {
    format!(
        r#"
        variable "secret" {{ sensitive = true }}
        resource "local_value" "first" {{}}
        locals {{ value = {expression} }}
        module "m" {{
          source = "./m"
          input  = local.value
        }}
        resource "local_file" "f" {{
          filename = "f"
          content  = "head\n${{jsonencode(module.m.output)}}\n"
        }}
        output "o" {{
          value     = module.m.output
          sensitive = {sensitive_output}
        }}
        "#
    )
}

const MODULE: &str = r#"
    variable "input" {}
    resource "local_value" "v" {
      input            = var.input
      triggers_replace = var.input
    }
    output "output" { value = local_value.v.output }
"#;

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, cases: 40, max_shrink_iters: 20, ..ProptestConfig::default() })]

    #[test]
    fn no_sensitive_value_reaches_any_output(steps in prop::collection::vec(prop::sample::select(STEPS), 0..4), declared in prop::bool::weighted(0.9)) {
        let expression = steps.iter().fold("var.secret".to_owned(), |inner, step| step.replace('@', &inner));
        let env = TestEnv::with_config(config(&expression, declared));
        env.write("m/main.kp", MODULE);
        let check = |arguments: &[&str]| {
            let run = env.run(&[arguments, &["-v"]].concat());
            assert!(matches!(run.status, Some(0 | 1)), "{run}");
            TRACES.iter().for_each(|trace| _ = run.never_says(trace));
            run.status == Some(0)
        };
        for secret in SECRETS {
            env.var("secret", secret);
            check(&["eval", "local.value"]);
            let applied = check(&["plan", "--out", "p"]) && check(&["apply", "p"]);
            // The steps that cannot fail must really get as far as state.
            prop_assert!(applied || !declared || steps.iter().any(|step| STEPS[STEPS.len() - 5..].contains(step)), "{}", env.plan());
        }
        for arguments in [&["state", "show", "module.m"][..], &["state", "show", "local_file.f"], &["output"], &["output", "--json"], &["output", "o"]] {
            check(arguments);
        }
        // The block is gone, so only state can tell what was sensitive.
        env.config("");
        check(&["apply", "--auto-approve"]);
    }
}

#[test]
fn a_value_that_becomes_sensitive_is_hidden_from_then_on() {
    let env = TestEnv::with_config(
        "variable \"a\" {\n  sensitive = false\n}\nresource \"local_value\" \"a\" { input = var.a }\n",
    );
    env.var("a", "hunter2");
    env.apply().says("hunter2");
    env.edit("main.kp", "false", "true");
    env.apply().never_says("hunter2");
    env.run(&["state", "show", "local_value.a"]).succeeds().never_says("hunter2");
}

#[test]
fn the_log_of_requests_has_no_secret_in_its_urls() {
    let env = TestEnv::on(&Cloud::sandbox());
    env.config(
        r#"
        variable "secret" { sensitive = true }
        resource "openstack_keypair" "a" {
          name       = "${var.secret} key"
          public_key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g"
        }
        resource "openstack_network" "a" { name = "${var.secret}/é net" }
        resource "openstack_keypair" "later" {
          name       = "${var.secret} ${openstack_network.a.id}"
          public_key = openstack_keypair.a.public_key
        }
        "#,
    );
    env.var("secret", SECRETS[0]);
    let check = |arguments: &[&str], status| {
        let run = env.run(&[arguments, &["-v"]].concat());
        run.exits(status).says("(sensitive)").says("GET http");
        TRACES.iter().for_each(|trace| _ = run.never_says(trace));
    };
    check(&["apply", "--auto-approve"], 0);
    env.write("data.kp", r#"data "openstack_network" "b" { name = "${upper(var.secret)} & co" }"#);
    check(&["plan"], 1);
    env.remove("data.kp");
    check(&["destroy", "--auto-approve"], 0);
}
