//! The manual and the examples are true.

use std::fs;
use std::path::PathBuf;

use kplan::providers::{catalog, reference};

use crate::support::*;

fn entries(folder: &str) -> Vec<PathBuf> {
    fs::read_dir(project_path(folder)).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn the_resource_reference_is_current() {
    assert_current("docs/resources.md", &reference::manual(catalog()));
}

#[test]
fn every_example_is_valid_and_formatted() {
    // That folder has workflows, and no config.
    for example in entries("examples").into_iter().filter(|example| !example.ends_with("ci")) {
        let env = TestEnv::new();
        env.copy_example(example.file_name().unwrap().to_str().unwrap());
        env.run(&["validate"]).succeeds();
        env.run(&["fmt", "--check", "--recursive"]).succeeds();
    }
    TestEnv::new()
        .run(&["fmt", "--check", "--recursive", project_path("modules").to_str().unwrap()])
        .succeeds();
}

#[test]
fn the_quickstart_runs_with_no_account() {
    let env = TestEnv::new();
    env.copy_example("quickstart");
    env.apply_with(&["--sandbox"]).says("api_address");
    env.apply_with(&["--sandbox", "--var", "workers=3"]).says("1 created");
    env.run(&["destroy", "--sandbox", "--auto-approve"]).succeeds();
}

#[test]
fn every_link_between_pages_leads_somewhere() {
    for page in entries("docs").into_iter().chain(["README.md", "ARCHITECTURE.md"].map(project_path)) {
        let text = fs::read_to_string(&page).unwrap();
        let targets = text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
        for target in targets.filter(|target| !target.is_empty() && !target.contains("://")) {
            assert!(page.with_file_name(target).exists(), "{} links to {target}", page.display());
        }
    }
}

/// The table in `ARCHITECTURE.md`.
#[test]
fn each_module_keeps_to_what_it_may_know() {
    let rules: [(&str, &[&str]); 9] = [
        ("migrate", &["console", "println!", "reqwest", "Connection"]),
        ("forge", &["crate::state", "crate::stack"]),
        ("lang", &["crate::providers", "crate::state", "crate::plan", "tokio", "std::fs"]),
        ("graph", &["crate::providers", "crate::state", "tokio", "std::fs"]),
        ("plan", &["tokio", "sled::", "reqwest", "std::fs", "Connection"]),
        ("apply", &["console", "indicatif", "println!"]),
        ("state", &["crate::providers", "crate::plan"]),
        ("providers", &["lang::ast", "sled::", "crate::plan", "crate::config"]),
        ("sandbox", &["crate::providers", "crate::lang", "crate::state", "crate::plan"]),
    ];
    for (module, unknown) in rules {
        let mut pending = entries(&format!("src/{module}"));
        while let Some(path) = pending.pop() {
            if path.is_dir() {
                pending.extend(entries(path.to_str().unwrap()));
            } else if !path.to_str().unwrap().rsplit("/src/").next().unwrap().contains("tests") {
                let text = fs::read_to_string(&path).unwrap();
                let code = text
                    .split("#[cfg(test)]\nmod tests {")
                    .next()
                    .unwrap()
                    .split("\n#[test]")
                    .next()
                    .unwrap();
                assert_eq!(unknown.iter().find(|name| code.contains(*name)), None, "{}", path.display());
            }
        }
    }
}
