//! Formatting of random valid programs in random layouts.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use super::formatted;
use crate::lang::syntax::tests::outline;
use crate::lang::syntax::tokens::{Kind, tokenize};
use crate::lang::{SourceFile, parse_file};

// In these forms `E` stands for an expression, `·` for space within a line, `¦` for space that may
// hold line breaks and `¶` for the end of a line.
const LEAVES: &[&str] = &[
    "a",
    "größe",
    "in",
    "null",
    "1",
    "2.5e3",
    "a·.·0 .·1",
    "a.0 .e1",
    "\"\"",
    "\" x\\n $${ # \"",
    "[¦]",
    "{¦}",
    "f·(¦)",
    "(<<-T\n   x\n\n    y\n  T\n¦)",
];
const FORMS: &[&str] = &[
    "-·E",
    "!·E",
    "E -·E",
    "E·*·E",
    "E·<=·E",
    "E·&&·E",
    "E·?·E·:·E",
    "(¦E¦)",
    "(¦E¦+¦E¦)",
    "(E)·.·b·[¦E¦]",
    "(E)·.·*·.·b·[·*·]",
    "[¦E¦,¦E¦,¦]",
    "p·::·f·(¦E¦,¦E ¦...¦)",
    "{¦k·=·E¶long_key·:·E·,¦(E)·=·E¦}",
    "[¦for x in ¦E¦:¦E ¦if ¦E¦]",
    "{¦for k¦,¦v in ¦E¦:¦E¦=>¦E ...¦}",
    "\"${¦E¦}\"",
    "\"${¦(E)¦+¦(E)¦}\"",
    "\"a ${~¦E¦~} ${E}\"",
    "\"%{¦if ¦E¦} a %{~¦else¦}%{endif}\"",
    "[<<-T\n  a ${¦E¦}\n  %{ for x in E ~}\n  b\n  %{ endfor }\n T\n¦]",
];
const ITEMS: &[&str] =
    &["·N·=·E¶", "·b·x \"y\"·{·c·=·E·}¶", "b·{¶·c·=·E¶·inner·{¶longer·=·E¶·}¶·}¶", "N=<<T\n${E}\nT\n"];

fn expression() -> impl Strategy<Value = String> {
    select(LEAVES).prop_map(String::from).prop_recursive(3, 12, 3, |inner| fill(FORMS, inner))
}

fn fill(forms: &'static [&str], inner: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
    (select(forms), vec(inner, 4)).prop_map(|(form, fillers)| {
        let mut fillers = fillers.into_iter().cycle();
        form.chars().map(|c| if c == 'E' { fillers.next().unwrap() } else { c.into() }).collect()
    })
}

fn program() -> impl Strategy<Value = String> {
    (vec(fill(ITEMS, expression()), 1..4), vec(any::<usize>(), 61)).prop_map(|(items, choices)| {
        let mut choices = choices.into_iter().cycle();
        let mut pick = |options: &[&str]| options[choices.next().unwrap() % options.len()].to_owned();
        let mut text = String::new();
        for (index, c) in items.concat().chars().enumerate() {
            text += &match c {
                'N' => format!("name{index}"),
                '·' => pick(&["", "", " ", " \t ", " /* c */"]),
                '¦' => pick(&["", "", "", " ", "\n", "\n\n  ", " # c\n", " /* c\n */"]),
                '¶' => pick(&["\n", " \n\n", " // c\n"]),
                _ => c.into(),
            };
        }
        text
    })
}

/// The tree and the comments.
fn meaning(text: &str) -> (String, Vec<String>) {
    let file = SourceFile::new("test.kp", text);
    let body = parse_file(&file).complete().unwrap_or_else(|errors| panic!("{text}\n{errors}"));
    let comments = tokenize(&file).unwrap().into_iter().filter(|token| token.kind == Kind::Comment);
    (outline(&body), comments.map(|token| token.text.to_owned()).collect())
}

proptest! {
    #![proptest_config(Config {
        cases: 400,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn formatting_keeps_the_meaning_and_is_stable(text in program()) {
        let once = formatted(&text);
        prop_assert_eq!(meaning(&once), meaning(&text));
        prop_assert_eq!(formatted(&once), once);
    }
}
