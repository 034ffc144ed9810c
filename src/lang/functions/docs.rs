//! A test that generates the tables of `docs/functions.md` from the signatures.

use std::fmt::Write;

use super::GROUPS;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/functions.md");
const START: &str = "<!-- Generated from here on: KPLAN_UPDATE_DOCS=1 cargo test --lib functions::docs -->\n";

fn tables() -> String {
    let mut text = String::new();
    for (heading, tables) in GROUPS {
        let mut functions: Vec<_> = tables.iter().copied().flatten().collect();
        functions.sort_by_key(|function| function.name);
        _ = writeln!(text, "\n## {heading}\n\n| Function | Result |\n| --- | --- |");
        for function in functions {
            _ = writeln!(text, "| `{function}` | {} |", function.doc);
        }
    }
    text
}

#[test]
fn the_page_is_current() {
    let page = std::fs::read_to_string(PAGE).unwrap();
    let (introduction, written) = page.split_once(START).unwrap();
    if std::env::var_os("KPLAN_UPDATE_DOCS").is_some() {
        std::fs::write(PAGE, format!("{introduction}{START}{}", tables())).unwrap();
    } else {
        assert!(
            written == tables(),
            "docs/functions.md is out of date; run this test with KPLAN_UPDATE_DOCS=1"
        );
    }
}
