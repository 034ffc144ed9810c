//! What `validate` says of each config in `cases/diagnostics.txt`.

use crate::support::*;

const CASES: &str = "tests/cases/diagnostics.txt";

#[test]
fn mistakes_are_explained() {
    let stored = std::fs::read_to_string(project_path(CASES)).unwrap();
    let (preamble, cases) = stored.split_once("\n=== ").unwrap();
    let mut found = preamble.to_owned();
    for case in cases.split("\n=== ") {
        let (title, rest) = case.split_once('\n').unwrap();
        let config = rest.split_once("---\n").unwrap().0;
        let run = TestEnv::with_config(config).run(&["validate"]);
        let said: String =
            run.fails().stderr.trim_start().lines().map(|line| format!("{}\n", line.trim_end())).collect();
        found += &format!("\n=== {title}\n{config}---\n{said}");
    }
    assert_current(CASES, &found);
}
