//! A review covers how each unknown value is computed, and the files that an apply reads.

use super::{digest, markdown};
use crate::support::*;

const REFUSED: &str = "not the changes that were reviewed";
const SEED: &str = "resource \"random_string\" \"r\" { length = 8 }\nlocals { r = random_string.r.result }\n";

#[test]
fn an_edit_of_what_is_not_known_yet_is_refused() {
    let env = TestEnv::new();
    env.copy_case("faults/unreviewed-edit");
    let (reviewed, config) = (digest(&env, &["--sandbox"]), env.read("main.kp"));
    for (from, to) in [("/32", "/0"), ("> /etc/admin", "> /etc/admin; reboot")] {
        env.config(config.replace(from, to));
        env.run(&["apply", "--sandbox", "--expect", &reviewed]).fails().says(REFUSED);
    }
    env.config(config.replace("= \"$", "= /* the administrator */    \"$"));
    env.run(&["apply", "--sandbox", "--expect", &reviewed]).succeeds();
}

#[test]
fn each_way_to_compute_a_value_has_its_own_digest() {
    let env = TestEnv::new();
    env.write("a.tpl", "one ${x}");
    env.write("b.tpl", "two ${x}");
    let mut seen = std::collections::BTreeMap::new();
    for expression in [
        "upper(local.r)",
        "lower(local.r)",
        "upper(random_string.r.id)",
        r#""${local.r}a""#,
        r#""${local.r}b""#,
        r#""${local.r}‹random_string.r/result›""#,
        r#""‹random_string.r/result›${local.r}""#,
        r#""%{if local.r == "a"}x%{endif}""#,
        r#""%{if local.r == "a"}y%{endif}""#,
        r#"local.r == "a" ? 1 : 2"#,
        r#"local.r != "a" ? 1 : 2"#,
        r#"local.r == "a" ? 1 : 3"#,
        r#"try(tonumber(local.r), 1)"#,
        r#"try(tonumber(local.r), 2)"#,
        r#"[for c in split("", local.r) : "${c}1"]"#,
        r#"[for c in split("", local.r) : "${c}2"]"#,
        r#"{ (local.r) = 1 }"#,
        r#"{ (local.r) = 2 }"#,
        r#"["x", "y"][length(local.r)]"#,
        r#"["x", "z"][length(local.r)]"#,
        r#"templatefile("a.tpl", { x = local.r })"#,
        r#"templatefile("b.tpl", { x = local.r })"#,
        r#""${filesha256("a.tpl")}${local.r}""#,
        r#""${filesha256("b.tpl")}${local.r}""#,
    ] {
        for block in ["resource \"local_value\" \"v\" { input = @ }", "output \"o\" { value = @ }"] {
            let block = block.replace('@', expression);
            env.config(format!("{SEED}{block}"));
            assert_eq!(seen.insert(digest(&env, &[]), block.clone()), None, "{block}");
        }
    }
}

#[test]
fn the_default_that_an_unknown_may_fall_back_to_is_covered() {
    for (declared, given) in [
        ("type = object({ a = optional(string, \"one\") })", "{ a = upper(local.r) }"),
        ("type = object({ a = optional(string, \"one\") })", "jsondecode(local.r)"),
        ("default = \"one\"\nnullable = false", "upper(local.r)"),
    ] {
        let env = TestEnv::with_config(format!("{SEED}module \"m\" {{\nsource = \"./m\"\nx = {given}\n}}"));
        env.write(
            "m/main.kp",
            format!("variable \"x\" {{\n{declared}\n}}\nresource \"local_value\" \"v\" {{ input = var.x }}"),
        );
        let reviewed = digest(&env, &[]);
        env.edit("m/main.kp", "one", "two");
        assert_ne!(digest(&env, &[]), reviewed, "{given}");
    }
}

#[test]
fn layout_the_names_of_locals_and_logins_are_not_covered() {
    let command = |command: &str, login: &str| {
        let env = TestEnv::with_config(format!(
            "{SEED}resource \"ssh_command\" \"c\" {{\ncommand = {command}\nssh {{\nhost = local.r\n{login}\n}}\n}}"
        ));
        digest(&env, &[])
    };
    let reviewed = command("\"echo ${upper(local.r)}\"", "user = \"me\"");
    let other = command(
        "\"echo ${ upper( # loud\nrandom_string.r.result) }\"",
        "user = local.r\nprivate_key_file = \"k\"",
    );
    assert_eq!(other, reviewed);
    assert_ne!(command("\"rm ${upper(local.r)}\"", "user = \"me\""), reviewed);
}

#[test]
fn a_secret_inside_an_unknown_enters_through_the_key() {
    for input in [
        "\"${var.s}${local.r}\"",
        "nonsensitive(sha256(\"${var.s}${local.r}\"))",
        "nonsensitive([for part in split(\"-\", var.s) : sha256(\"${part}${local.r}\")])",
    ] {
        let env = TestEnv::with_config(format!(
            "{SEED}variable \"s\" {{ sensitive = true }}\nresource \"local_value\" \"v\" {{ input = {input} }}"
        ));
        env.var("s", "hunter2");
        let keyed = |key| {
            env.set_env("KPLAN_DIGEST_KEY", key);
            digest(&env, &[])
        };
        assert_ne!(keyed("one"), keyed("two"), "{input}");
    }
}

#[test]
fn a_remainder_must_compute_what_has_become_known_as_it_was_reviewed() {
    let config = format!(
        r#"{SEED}
        resource "local_file" "blocked" {{
          filename = "folder/f"
          content  = "first ${{local.r}}"
        }}
        data "cloudinit_config" "d" {{
          part {{ content = "second ${{local.r}}" }}
        }}
        resource "local_value" "last" {{ input = [data.cloudinit_config.d.rendered, "third ${{local_file.blocked.id}}"] }}
        output "o" {{ value = "fourth ${{local.r}} ${{local_value.last.id}}" }}
        "#
    );
    let env = TestEnv::with_config(&config);
    env.write("folder", "");
    let reviewed = digest(&env, &[]);
    env.run(&["apply", "--expect", &reviewed]).fails().says("did not finish");
    env.remove("folder");
    for (from, to, named) in [
        ("first", "edited", "local_file.blocked: this `content`"),
        ("\"first ${local.r}\"", "\"a literal\"", "local_file.blocked: this `content`"),
        ("second", "edited", "data.cloudinit_config.d: this `part`"),
        ("third", "edited", "local_value.last: this `input`"),
        ("fourth", "edited", "output o"),
    ] {
        env.config(config.replace(from, to));
        env.run(&["apply", "--expect", &reviewed]).fails().says(REFUSED).says(named);
    }
    env.config(config);
    env.run(&["apply", "--expect", &reviewed]).succeeds().says("the rest of the changes");
}

#[test]
fn a_template_that_only_the_apply_renders_is_the_one_that_was_reviewed() {
    let env = TestEnv::with_config(format!(
        "{SEED}output \"o\" {{ value = templatefile(\"t.tpl\", jsondecode(jsonencode({{ x = local.r }}))) }}"
    ));
    env.write("t.tpl", "reviewed ${x}");
    let reviewed = digest(&env, &[]);
    env.run(&["plan", "--out", "p"]).succeeds();
    env.write("t.tpl", "edited ${x}");
    env.run(&["apply", "--expect", &reviewed]).fails().says(REFUSED);
    env.run(&["apply", "p"]).succeeds();
    assert!(env.output_str("o").starts_with("reviewed"));
}

#[test]
fn a_file_whose_name_only_the_apply_tells_cannot_be_reviewed() {
    let env = TestEnv::with_config(format!(
        "{SEED}resource \"local_value\" \"v\" {{ input = file(local.r == \"\" ? \"a\" : \"b\") }}"
    ));
    env.write("b", "text");
    assert!(!markdown(&env, &[]).contains("Digest `"));
    for command in [&["plan", "--out", "p"][..], &["apply", "--expect", &"0".repeat(40)]] {
        env.run(command).fails().says("`input` of local_value.v cannot be held to a review");
    }
    env.apply();
}

#[test]
fn the_bytes_of_an_image_are_covered() {
    let cloud = Cloud::sandbox();
    let env = TestEnv::on(&cloud);
    env.config("resource \"openstack_image\" \"i\" {\nname = \"i\"\ndisk_format = \"raw\"\nlocal_file_path = \"disk\"\n}");
    env.write("disk", "reviewed");
    let reviewed = digest(&env, &["--out", "p"]);
    env.write("disk", "swapped!");
    env.run(&["apply", "--expect", &reviewed]).fails().says(REFUSED);
    env.run(&["apply", "p"]).fails().says("The file that openstack_image.i uploads has changed.");
    env.write("disk", "reviewed");
    env.run(&["apply", "p", "--expect", &reviewed]).succeeds();
}

#[test]
fn a_whole_cluster_can_be_reviewed_and_an_edit_of_its_user_data_cannot_slip_in() {
    let env = TestEnv::new();
    env.copy_case("production");
    let flags = ["--sandbox", "--stack", "staging"];
    let with_command = |command: &str| {
        env.copy_case("production");
        env.edit(
            "main.kp",
            "cinder_csi       = {}",
            &format!("cinder_csi = {{}}\ncloud_config = {{ runcmd = [\"{command}\"] }}"),
        );
        digest(&env, &flags)
    };
    assert_eq!(with_command("true"), with_command("true"));
    assert_ne!(with_command("true"), with_command("reboot"));
}

#[test]
fn a_remainder_may_not_state_what_the_review_left_to_the_cloud() {
    let cloud = Cloud::sandbox();
    let env = TestEnv::on(&cloud);
    env.config(
        r#"
        resource "local_file" "blocked" {
          filename = "folder/f"
          content  = ""
        }
        resource "openstack_network" "n" {
          name       = "n"
          depends_on = [local_file.blocked]
        }
    "#,
    );
    env.write("folder", "");
    let reviewed = digest(&env, &[]);
    env.run(&["apply", "--expect", &reviewed]).fails().says("did not finish");
    env.remove("folder");
    env.edit("main.kp", "depends_on", "port_security_enabled = false\ndepends_on");
    env.run(&["apply", "--expect", &reviewed]).fails().says("this `port_security_enabled` was not reviewed");
}
