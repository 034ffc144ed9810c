//! Tests of the functions that read files.

use super::*;

/// Each expression, and one that has the same value.
pub const CASES: &[(&str, &str)] = &[
    (r#"file("dos.txt")"#, r#""a\nb\n""#),
    (r#"file("utf16.txt")"#, r#""é\n""#),
    (r#"filebase64("dos.txt")"#, r#"base64encode("a\r\nb\r\n")"#),
    (r#"filebase64("binary")"#, r#""wP8=""#),
    (r#"filemd5("dos.txt")"#, r#"md5("a\r\nb\r\n")"#),
    (r#"filesha1("dos.txt")"#, r#"sha1("a\r\nb\r\n")"#),
    (r#"filesha256("dos.txt")"#, r#"sha256("a\r\nb\r\n")"#),
    (r#"filesha512("dos.txt")"#, r#"sha512("a\r\nb\r\n")"#),
    (r#"filebase64sha256("dos.txt")"#, r#"base64sha256("a\r\nb\r\n")"#),
    (r#"filebase64sha512("dos.txt")"#, r#"base64sha512("a\r\nb\r\n")"#),
    (r#"[fileexists("binary"), fileexists("none")]"#, "[true, false]"),
    (r#"fileset(".", "*.txt")"#, r#"["dos.txt", "utf16.txt"]"#),
    (r#"fileset(".", "t/*.tpl")"#, r#"["t/bad.tpl", "t/hosts.tpl"]"#),
    (r#"fileset("./t/", "**/{hosts,o?ter}.tpl")"#, r#"["deep/outer.tpl", "hosts.tpl"]"#),
    (r#"fileset("t", "[^b]*")"#, r#"["hosts.tpl"]"#),
    (r#"fileset("none", "**")"#, "[]"),
    (r#"pathexpand("~/.ssh/../key")"#, r#""/home/user/key""#),
    (r#"templatefile("t/hosts.tpl", { hosts = ["a", "b"] })"#, r#""- A\n- B\n""#),
    (r#"templatefile("t/deep/outer.tpl", {})"#, r#""- C\n""#),
    (r#"try(file("none"), "fallback")"#, r#""fallback""#),
];

fn scope() -> TestScope {
    TestScope::default()
        .with_file("dos.txt", "a\r\nb\r\n")
        .with_file("utf16.txt", *b"\xff\xfe\xe9\0\r\0\n\0")
        .with_file("binary", *b"\xc0\xff")
        .with_file("t/hosts.tpl", "%{ for host in hosts ~}\r\n- ${upper(host)}\r\n%{ endfor ~}\r\n")
        .with_file("t/deep/outer.tpl", r#"${templatefile("t/hosts.tpl", { hosts = ["c"] })}"#)
        .with_file("t/bad.tpl", "a\n${1 +}")
}

#[test]
fn text_has_lf_line_ends_and_digests_see_the_bytes() {
    let scope = scope();
    for (text, same) in CASES {
        assert_eq!(scope.value(text), scope.value(same), "{text}");
    }
}

#[test]
fn errors_name_the_file_and_the_line() {
    let cases = [
        (r#"file("dos.text")"#, r#"Did you mean "dos.txt"?"#),
        (r#"file("binary")"#, "`filebase64`"),
        (r#"templatefile("t/bad.tpl", {})"#, "t/bad.tpl:2"),
        (r#"templatefile("t/hosts.tpl", { host = [] })"#, "the template was given no variable `hosts`"),
        (r#"templatefile("t/hosts.tpl", { hosts = 1 })"#, "that `templatefile` renders at test.kp:1"),
        (r#"abspath("dos.txt")"#, "differ from one checkout to the next"),
    ];
    for (text, words) in cases {
        let error = scope().error(text);
        assert!(error.contains(words), "{text}\n{error}");
    }
}

#[test]
fn a_missing_file_has_its_own_code() {
    let code = |text| scope().eval(text).unwrap_err().0[0].code;
    for text in [r#"file("none")"#, r#"file(sensitive("none"))"#, r#"try(1 / 0, filemd5("none"))"#] {
        assert_eq!(code(text), Code::MissingFile, "{text}");
    }
    assert_eq!(code(r#"try(1 / 0, file("binary"))"#), Code::InvalidValue);
}

#[test]
fn a_template_passes_on_secrets_and_unknowns() {
    let scope = scope().with("later", Value::unknown(Type::String));
    assert!(scope.value(r#"templatefile("t/hosts.tpl", { hosts = [later] })"#).is_unknown());
    assert!(scope.value(r#"templatefile("t/hosts.tpl", { hosts = [sensitive("a")] })"#).marks.sensitive);
    assert!(scope.value(r#"templatefile("t/hosts.tpl", sensitive({ hosts = ["a"] }))"#).marks.sensitive);
    for call in ["file(PATH)", "templatefile(PATH, {})", "filesha256(PATH)"] {
        let error = scope.error(&call.replace("PATH", r#"sensitive("hunter2")"#));
        assert!(!error.contains("hunter2"), "{error}");
    }
}
