//! Files as people save them give the plan that clean ones do.

use crate::support::*;

const FILES: [(&str, &str); 4] = [
    (
        "main.kp",
        "variable \"größe\" {}\nmodule \"m\" {\n  source = \"./mödul\"\n}\nresource \"local_value\" \"a\" {\n  input = [<<-EOT\n    één\n      ${var.größe}\n  EOT\n  , templatefile(\"t.tpl\", {}), file(\"t.tpl\"), module.m.x]\n}\n",
    ),
    ("mödul/名前.kp", "# 注\noutput \"x\" {\n  value = \"字\"\n}\n"),
    ("default.kpvars", "größe = <<EOT\nzwei\nZeilen\nEOT\n"),
    ("t.tpl", "a\nb\n"),
];

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(bytes).collect()
}

#[test]
fn no_way_of_saving_changes_a_plan() {
    let env = TestEnv::new();
    FILES.iter().for_each(|(name, text)| env.write(name, text));
    env.apply();
    for name in [
        "main.kp~",
        ".main.kp.swp",
        "#main.kp#",
        ".#main.kp",
        "._main.kp",
        "~$main.kp",
        "main.kp.bak",
        "main.kp.orig",
        "folder.kp/x",
    ] {
        env.write_bytes(name, b"\xff{ not a config");
    }
    let ways: [fn(&str, &str) -> Vec<u8>; 6] = [
        |name, text| if name == "t.tpl" { text.into() } else { text.replace('\n', "\r").into() },
        |_, text| text.replace('\n', "\r\n").into(),
        |_, text| format!("\u{feff}{text}").into(),
        |_, text| utf16(text, u16::to_le_bytes),
        |_, text| utf16(text, u16::to_be_bytes),
        |name, text| {
            if name == "t.tpl" {
                text.into()
            } else {
                text.replace("\n  v", "\n\tv").replace(" = ", "\t=\t").trim_end().into()
            }
        },
    ];
    for save in ways {
        FILES.iter().for_each(|(name, text)| env.write_bytes(name, save(name, text)));
        env.plan().has_no_changes();
    }
}

#[test]
fn what_a_word_processor_has_put_in_is_named() {
    for (name, text) in [("main.kp", "locals {\n  a = VALUE\n}\n"), ("default.kpvars", "\na = VALUE\n")] {
        for (value, message) in [("“x”", "curly quote"), ("\u{a0}1", "non-breaking space")] {
            let env = TestEnv::with_config("variable \"a\" { default = 1 }");
            env.write(name, text.replace("VALUE", value));
            env.plan().fails().says(message).says(&format!("{name}:2"));
        }
    }
}

fn link(env: &TestEnv, name: &str, target: &str) {
    std::os::unix::fs::symlink(target, env.path(name)).unwrap();
}

fn spread_over_files() -> TestEnv {
    let env = TestEnv::with_config(
        r#"
        variable "size" { default = 0 }
        module "m" { source = "./m" }
        resource "local_value" "sized" { count = var.size }
        resource "local_value" "listed" {
          for_each = fileset("parts", "*.txt")
          input    = file("parts/${each.key}")
        }
        "#,
    );
    env.write("net.kp", "resource \"local_value\" \"net\" {}");
    env.write("m/main.kp", "");
    env.write("m/more.kp", "resource \"local_value\" \"more\" {}");
    env.write("default.kpvars", "size = 2");
    env.write("parts/a.txt", "a");
    env.apply();
    env
}

#[test]
fn a_link_that_leads_nowhere_is_an_error() {
    let env = spread_over_files();
    crate::diff::commit(&env);
    for name in ["net.kp", "default.kpvars", "m/more.kp", "parts/a.txt", "parts"] {
        std::fs::rename(env.path(name), env.home().join("aside")).unwrap();
        link(&env, name, "unmounted");
        env.plan().fails().says("unmounted`, which does not exist").never_says("will be deleted");
        env.run(&["diff", "HEAD"]).fails().says("unmounted`, which does not exist");
        env.remove(name);
        std::fs::rename(env.home().join("aside"), env.path(name)).unwrap();
    }
    link(&env, "circle.kp", "circle.kp");
    env.plan().fails().says("cannot read `circle.kp`");
    env.remove("circle.kp");
    [".#net.kp", ".#default.kpvars", "parts/.#a.txt", "result"]
        .iter()
        .for_each(|name| link(&env, name, "me@host.1"));
    env.plan().has_no_changes();
    env.run(&["diff", "HEAD", "--detailed-exitcode"]).has_no_changes();
}

#[test]
fn a_file_that_was_meant_to_be_read_stops_the_plan() {
    let env = spread_over_files();
    crate::diff::commit(&env);
    for (name, slip) in [
        ("net.kp", "net.kp.txt"),
        ("net.kp", "NET.KP"),
        ("net.kp", "net.kp "),
        ("net.kp", "net.tf"),
        ("m/more.kp", "m/more.kp.txt"),
        ("default.kpvars", "terraform.tfvars"),
        ("default.kpvars", "terraform.tfvars.json"),
        ("default.kpvars", "sizes.auto.tfvars"),
        ("default.kpvars", "sizes.auto.kpvars"),
        ("default.kpvars", "default.tfvars"),
        ("default.kpvars", "default.kpvars.txt"),
        ("default.kpvars", "default.KPVARS"),
    ] {
        std::fs::rename(env.path(name), env.path(slip)).unwrap();
        for command in [&["plan"][..], &["diff", "HEAD"]] {
            env.run(command).fails().says(slip.trim()).says("would not be read");
        }
        std::fs::rename(env.path(slip), env.path(name)).unwrap();
    }
    env.write("prod.kpvars", "size = 1");
    env.apply_with(&["--stack", "prod"]);
    std::fs::rename(env.path("prod.kpvars"), env.path("Prod.kpvars")).unwrap();
    env.plan_with(&["--stack", "prod"]).fails().says("`Prod.kpvars` would not be read");
    env.plan_with(&["--stack", "prod", "--var-file", "./Prod.kpvars"]).has_no_changes();
}

#[test]
fn files_that_are_terraforms_or_set_aside_are_in_nobodys_way() {
    let env = spread_over_files();
    for name in [
        "main.tf",
        "override.tf",
        "terraform.tfvars",
        "staging.tfvars",
        "default.kpvars.example",
        "default.kpvars~",
        "net.kp.off",
    ] {
        env.write(name, "size = 9");
    }
    env.plan().has_no_changes();
}
