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
