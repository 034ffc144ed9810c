//! The workflows in `examples/ci`. `.ci/lint-scripts` runs actionlint on them.

use std::path::PathBuf;

use crate::support::*;

fn github() -> Vec<PathBuf> {
    let folder = std::fs::read_dir(project_path("examples/ci/github/workflows")).unwrap();
    folder.map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn every_command_and_flag_in_them_exists() {
    let (env, mut commands) = (TestEnv::new(), std::collections::BTreeSet::new());
    let calls = regex::Regex::new(r"kplan -C \S+ ([a-z]+)(.*)").unwrap();
    for path in github().into_iter().chain([project_path("examples/ci/gitlab-ci.yml")]) {
        let text = std::fs::read_to_string(&path).unwrap();
        serde_saphyr::from_str::<Json>(&text).unwrap();
        for call in calls.captures_iter(&text) {
            let help = env.run(&[&call[1], "--help"]);
            help.succeeds();
            for flag in call[2].split([' ', ')']).filter(|word| word.starts_with("--")) {
                help.says(flag);
            }
            commands.insert(call[1].to_owned());
        }
    }
    assert_eq!(Vec::from_iter(commands), ["apply", "comment", "diff", "plan", "update"]);
}
