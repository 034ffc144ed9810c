//! Tests of the trees that the parser builds.

use itertools::Itertools;

use super::*;
use crate::lang::ast::{Accessor, AccessorKind, ExprKind, Iteration, TemplatePart};
use crate::lang::limits::MAX_NESTING;

fn joined<T>(items: &[T], show: impl Fn(&T) -> String) -> String {
    items.iter().map(show).join(" ")
}

/// The tree as one line of text, without its spans.
pub fn outline(body: &Body) -> String {
    let attributes = joined(&body.attributes, |it| format!("{}={};", it.name.text, shape(&it.value)));
    let blocks = joined(&body.blocks, |it| {
        let labels = joined(&it.labels, |label| format!("{:?}", label.text));
        format!("{}({labels}){{{}}}", it.kind.text, outline(&it.body))
    });
    attributes + &blocks
}

fn shape(expr: &Expr) -> String {
    match &expr.kind {
        ExprKind::Null => "null".into(),
        ExprKind::Bool(value) => value.to_string(),
        ExprKind::Number(value) => value.to_string(),
        ExprKind::String(text) => format!("{text:?}"),
        ExprKind::Template(parts) => format!("(text {})", joined(parts, part)),
        ExprKind::Variable(name) => name.to_string(),
        ExprKind::Tuple(items) => format!("[{}]", joined(items, shape)),
        ExprKind::Object(entries) => {
            format!("{{{}}}", joined(entries, |(key, value)| format!("{}={}", shape(key), shape(value))))
        }
        ExprKind::Group(inner) => shape(inner),
        ExprKind::Traversal(base, steps) => format!("({} {})", shape(base), joined(steps, step)),
        ExprKind::Call(call) => {
            let spread = if call.expand_last { "..." } else { "" };
            format!("{}({}{spread})", call.name.text, joined(&call.arguments, shape))
        }
        ExprKind::Unary(operator, operand) => format!("({operator:?} {})", shape(operand)),
        ExprKind::Binary(first, rest) => {
            format!("({} {})", shape(first), joined(rest, |(op, next)| format!("{op:?} {}", shape(next))))
        }
        ExprKind::Conditional(it) => {
            format!("(if {} {} {})", shape(&it.condition), shape(&it.then), shape(&it.otherwise))
        }
        ExprKind::For(it) => {
            let key = it.key.as_ref().map(|key| shape(key) + " => ").unwrap_or_default();
            let spread = if it.grouped { "..." } else { "" };
            let filter = it.condition.as_ref().map(|it| format!(" if {}", shape(it))).unwrap_or_default();
            format!("({} {key}{}{spread}{filter})", iteration(&it.iteration), shape(&it.value))
        }
    }
}

fn iteration(it: &Iteration) -> String {
    let key = it.key.as_ref().map(|key| format!("{},", key.text)).unwrap_or_default();
    format!("for {key}{} {}", it.value.text, shape(&it.collection))
}

fn step(accessor: &Accessor) -> String {
    match &accessor.kind {
        AccessorKind::Attribute(name) => format!(".{name}"),
        AccessorKind::Index(key) => format!("[{}]", shape(key)),
        AccessorKind::Splat(each) => format!("*({})", joined(each, step)),
    }
}

fn part(template_part: &TemplatePart) -> String {
    match template_part {
        TemplatePart::Literal(text) => format!("{text:?}"),
        TemplatePart::Interpolation(value) => shape(value),
        TemplatePart::If { condition, then, otherwise } => {
            format!("(if {} ({}) ({}))", shape(condition), joined(then, part), joined(otherwise, part))
        }
        TemplatePart::For { iteration: over, body } => {
            format!("({} {})", iteration(over), joined(body, part))
        }
    }
}

fn source(text: &str) -> Arc<SourceFile> {
    SourceFile::new("test.kp", text)
}

#[test]
fn expressions_take_their_shape() {
    let cases = [
        ("1 + 2 * 3 - 4", "(1 Add (2 Multiply 3) Subtract 4)"),
        ("a || b && c == d < e", "(a Or (b And (c Equal (d Less e))))"),
        ("-a.b * !!c", "((Negate (a .b)) Multiply (Not (Not c)))"),
        ("a ? b ? 1 : 2 : c ? 3 : 4", "(if a (if b 1 2) (if c 3 4))"),
        ("# note\n a\n ?\n 1 /* x */ :\n 2 // end", "(if a 1 2)"),
        ("a-1 - größe", "(a-1 Subtract größe)"),
        ("[1.5e2, 1.e2, 007, 1E-2,]", "[150 100 7 0.01]"),
        ("[format, iffy, in, nullable]", "[format iffy in nullable]"),
        ("a.0.b[1].for", "(a [0] .b [1] .for)"),
        ("a.*.b.0[1].c", "(a *(.b [0]) [1] .c)"),
        ("a[*].b[1][*].c", "(a *(.b [1] *(.c)))"),
        ("p :: ns::f(1, [2]...)", "p::ns::f(1 [2]...)"),
        ("f(1...)", "f(1...)"),
        ("{a = 1, null: 2\n(b) = 3 # c\n\n\"d\" = 4,\n}", r#"{"a"=1 "null"=2 b=3 "d"=4}"#),
        ("({a = b\n-1 = c ? d : e\n[1] = (f\n+ 1)})", r#"{"a"=b (Negate 1)=(if c d e) [1]=(f Add 1)}"#),
        ("[for v in l: v if v]", "(for v l v if v)"),
        ("{\nfor k, v in m :\nk\n=> v...\n}", "(for k,v m k => v...)"),
        (r#""\t\"\\\u00e9\U0001F600 $${a} %%{b} $$${c} $ %""#, r#""\t\"\\é😀 ${a} %{b} $${c} $ %""#),
        (r#""e\u0301""#, r#""é""#),
        (r#""${a}""#, "a"),
        (r#"" ${~a~} ""#, "(text a)"),
        (r#""%{if a}1%{ else }%{for x in l}${x}%{endfor}%{endif}""#, r#"(text (if a ("1") ((for x l x))))"#),
        ("<<E\n\\n \"\nEX\n${a}E\n  E \n", r#"(text "\\n \"\nEX\n" a "E\n")"#),
        ("<<E\n${<<F\nE\nF\n}\nE", r#"(text "E\n" "\n")"#),
        ("<<-E\n    a\n \n      b\n  E\n", r#""a\n \n  b\n""#),
        ("<<-E\n  a\n${b}\nE\n", r#"(text "  a\n" b "\n")"#),
        ("<<-E\n  a\n  ${b~}\n\n   c\nE\n", r#"(text "a\n" b "\n c\n")"#),
        ("<<-E\n  %{if a~}\n  b\n  %{endif~}\n  E\n", r#"(text (if a ("  b\n") ()))"#),
    ];
    for (text, expected) in cases {
        let parsed = parse_expression(&source(text)).unwrap_or_else(|errors| panic!("{text}\n{errors}"));
        assert_eq!(shape(&parsed), expected, "{text}");
    }
}

#[test]
fn bodies_take_their_shape() {
    let text = "for = 1 # c\n\nb x \"y z\" { /* c */\n  one { a = [\n1] }\n  none {}\n}\nlast = <<E\nE";
    let body = parse_file(&source(text)).complete().unwrap();
    assert_eq!(outline(&body), r#"for=1; last="";b("x" "y z"){one(){a=[1];} none(){}}"#);
    assert_eq!(body.attributes[0].value.span.text(), "1");
    assert_eq!(body.blocks[0].header().text(), "b x \"y z\"");
}

#[test]
fn a_file_with_errors_gives_every_item_that_can_be_read() {
    // The text, its tree, and the lines of its errors and of its further errors.
    let cases: [(&str, &str, &[usize], &[usize]); 9] = [
        ("a = 1\nb = @\nc = 3\n", "a=1; c=3;", &[2], &[]),
        ("a = \"\\q\"\nb {\n  c = \"\\q\"\n  d = 4\n}\n", "b(){d=4;}", &[1, 3], &[]),
        ("r x {\n  a = 1\n  b = @\n  c = 3,\n  d = 4\n}\ns {}\n", r#"r("x"){a=1; d=4;} s(){}"#, &[3], &[4]),
        ("r {\n  n {\n    a = [1\n    b = 2\n  }\n  c = 3\n}\n", "r(){c=3;n(){b=2;}}", &[3], &[]),
        ("r {\n  a = 1\n\ns {\n  b = 2\n}\n", "r(){a=1;} s(){b=2;}", &[1], &[]),
        ("r {\n  n {\n    a = 1\n}\ns {}\n", "r(){n(){a=1;}} s(){}", &[2], &[]),
        ("r {\n  a = @\n  b = <<E\n}\nc = 3\nE\n  d = 4\n}\n", r#"r(){b="}\nc = 3\n"; d=4;}"#, &[2], &[]),
        ("r {\n  a = 1\n},\nb = 2\n", "b=2;r(){a=1;}", &[3], &[]),
        ("r x = {\n  a = 1\n}\ns { b = @ }\nc = 3\n", "c=3;s(){}", &[1, 4], &[]),
    ];
    let lines = |errors: &Diagnostics| Vec::from_iter(errors.0.iter().map(|it| it.span().unwrap().line()));
    for (text, tree, errors, further_errors) in cases {
        let parsed = parse_file(&source(text));
        let found = (outline(&parsed.body), lines(&parsed.errors), lines(&parsed.further_errors));
        assert_eq!(found, (tree.to_owned(), errors.to_vec(), further_errors.to_vec()), "{text}");
        assert!(parsed.complete().is_err(), "{text}");
    }
}

#[test]
fn a_bare_template_has_no_backslash_escapes() {
    let parsed = parse_template(&source("\"a\\n\"\n\n ${~ b }$")).unwrap();
    assert_eq!(shape(&parsed), r#"(text "\"a\\n\"\n\n" b "$")"#);
}

/// Test threads have the 2 MB stack that the limit is made for.
#[test]
fn every_kind_of_nesting_is_limited() {
    let kinds = [
        ("x = ", "(", "1", ")", ""),
        ("x = ", "[", "1", "]", ""),
        ("x = ", "{a = ", "1", "}", ""),
        ("x = ", "f(", "1", ")", ""),
        ("x = ", "a[", "1", "]", ""),
        ("x = ", "[for a in b : ", "1", "]", ""),
        ("x = ", "\"a${", "1", "}\"", ""),
        ("x = ", "-", "1", "", ""),
        ("x = ", "a ? b : ", "1", "", ""),
        ("x = ", "a ? ", "1", " : b", ""),
        ("x = ", "", "a", "[*]", ""),
        ("x = \"", "%{if a}", "1", "%{endif}", "\""),
        ("", "b {\n", "", "}\n", ""),
    ];
    for (start, open, middle, close, end) in kinds {
        let parse = |depth: usize| {
            parse_file(&source(&[start, &open.repeat(depth), middle, &close.repeat(depth), end].concat()))
                .complete()
        };
        let deepest = parse(MAX_NESTING - 1).unwrap_or_else(|errors| panic!("{open}{close}: {errors}"));
        assert_eq!(outline(&deepest.clone()), outline(&deepest));
        for depth in [MAX_NESTING + 1, 3000] {
            let headlines: Vec<_> = parse(depth).unwrap_err().0.into_iter().map(|it| it.headline).collect();
            assert_eq!(headlines, ["this is nested too deeply"], "{open}{close}");
        }
    }
}
