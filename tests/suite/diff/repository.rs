//! Which files a diff reads, and which it does not.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use super::*;

const NETWORK: &str = "resource \"openstack_network\" \"a\" { name = \"a\" }\n";
const NAMED: &str = "variable \"name\" {}\nresource \"openstack_network\" \"a\" { name = var.name }\n";
const UPDATED: [&str; 1] = ["update openstack_network.a"];

#[test]
fn a_folder_may_be_deep_new_or_gone() {
    let env = TestEnv::new();
    env.write("modules/net/main.kp", NETWORK);
    commit(&env);
    env.write("sites/one/main.kp", "module \"net\" { source = \"../../modules/net\" }\n");
    assert_eq!(changes(&env, &["-C", "sites/one"]), ["create module.net.openstack_network.a"]);
    commit(&env);
    env.edit("modules/net/main.kp", "name = \"a\"", "name = \"b\"");
    assert_eq!(changes(&env, &["-C", "sites/one"]), ["update module.net.openstack_network.a"]);
    env.remove("sites");
    assert_eq!(changes(&env, &["sites/one"]), ["delete module.net.openstack_network.a"]);
    diff(&env, &["sites/two"]).fails().says("there is no `.kp` file in this folder, now or in HEAD");
}

#[test]
fn each_side_has_its_own_values() {
    let env = TestEnv::with_config(NAMED);
    env.write("prod.kpvars", "name = \"a\"");
    env.write("more.tfvars", "name = \"a\"");
    commit(&env);
    env.write("prod.kpvars", "name = \"b\"");
    env.write("more.tfvars", "name = \"c\"");
    env.write("new.kpvars", "name = \"d\"");
    diff(&env, &["--stack", "prod"]).has_changes().says("\"a\" -> \"b\"");
    diff(&env, &["--var-file", "more.tfvars"]).has_changes().says("\"a\" -> \"c\"");
    assert_eq!(changes(&env, &["--stack", "new"]), ["create openstack_network.a"]);
    diff(&env, &["--stack", "prd"]).fails().says("there is no stack `prd`");
    env.edit("main.kp", "\"name\"", "\"title\"");
    env.edit("main.kp", "var.name", "var.title");
    diff(&env, &["--var", "name=x", "--var", "title=x"]).has_no_changes();
    diff(&env, &["--var", "neither=x"]).fails().says("no such variable");
}

#[test]
fn the_merge_base_leaves_out_what_others_have_done() {
    let env = committed(NETWORK);
    git(&env, &["branch", "topic"]);
    env.write("more.kp", "resource \"openstack_router\" \"r\" {}\n");
    commit(&env);
    git(&env, &["checkout", "--quiet", "topic"]);
    env.run(&["diff", "main"]).succeeds().says("1 to delete");
    env.run(&["diff", "main", "--merge-base"]).has_no_changes();
}

#[test]
fn what_cannot_be_compared_is_named() {
    let env = TestEnv::with_config("resource \"nonsense\" \"a\" {}\n");
    env.set_env("GIT_CEILING_DIRECTORIES", env.folder().parent().unwrap().to_str().unwrap());
    diff(&env, &[]).fails().says("cannot find the git repository");
    commit(&env);
    env.config(NETWORK);
    diff(&env, &[]).fails().says("no resource type `nonsense`").says("in the files of HEAD");
    env.run(&["diff", "nowhere"]).fails().says("git has no commit `nowhere`");
    env.run(&["diff", "--", "--output=x"]).fails().says("git has no commit");
}

#[test]
fn a_file_outside_the_repository_is_a_symbol() {
    let env = committed(NETWORK);
    let secret = env.home().join("secret");
    fs::write(&secret, "hunter2").unwrap();
    symlink(&secret, env.path("absolute")).unwrap();
    symlink("../home", env.path("relative")).unwrap();
    env.write(".gitignore", "ignored\n");
    env.write("ignored", "hunter2");
    env.write(".git/token", "hunter2");
    let paths = [
        secret.to_str().unwrap(),
        "../home/secret",
        "~/secret",
        "absolute",
        "relative/secret",
        "ignored",
        ".git/token",
    ];
    for path in paths {
        let reads =
            format!("[file(\"{path}\"), templatefile(\"{path}\", {{}}), file(pathexpand(\"{path}\"))]");
        env.write("more.kp", format!("output \"x\" {{ value = {reads} }}\n"));
        diff(&env, &[]).has_changes().never_says("hunter2").says(&format!("and so not read: {path}"));
    }
    env.write(
        "more.kp",
        "output \"x\" { value = [fileset(\"../home\", \"*\"), fileset(\".\", \"relative/*\")] }\n",
    );
    diff(&env, &[]).has_changes().never_says("secret");
    commit(&env);
    diff(&env, &[]).has_no_changes();
}

#[test]
fn a_config_outside_the_repository_is_refused() {
    let env = committed(NETWORK);
    fs::write(env.home().join("main.kp"), "hunter2 hunter2 =").unwrap();
    symlink("../home", env.path("linked")).unwrap();
    for source in ["../home", "./linked"] {
        env.write("more.kp", format!("module \"m\" {{ source = \"{source}\" }}\n"));
        diff(&env, &[]).fails().says("outside the repository").never_says("hunter2");
    }
    env.remove("more.kp");
    for name in ["more.kp", "default.kpvars", "kplan.lock"] {
        symlink("../home/main.kp", env.path(name)).unwrap();
        let run = diff(&env, &[]);
        run.fails().says("outside the repository").never_says("hunter2");
        env.remove(name);
    }
}

#[test]
fn a_repository_in_the_branch_cannot_choose_the_files() {
    let env = committed(NETWORK);
    git(&env, &["clone", "--quiet", "--bare", ".", "site"]);
    git(&env, &["config", "--file=site/config", "core.bare", "false"]);
    git(&env, &["config", "--file=site/config", "core.worktree", env.home().to_str().unwrap()]);
    fs::write(env.home().join("main.kp"), "output \"x\" { value = \"hunter2\" }").unwrap();
    diff(&env, &["-C", "site"]).fails().says("cannot find the git repository").never_says("hunter2");
}

#[test]
fn links_and_submodules_inside_the_repository_are_followed() {
    let module = committed(NETWORK);
    let env = committed("module \"m\" { source = \"./link\" }\n");
    git(
        &env,
        &[
            "-c",
            "protocol.file.allow=always",
            "submodule",
            "add",
            module.folder().to_str().unwrap(),
            "vendor",
        ],
    );
    symlink("vendor", env.path("link")).unwrap();
    commit(&env);
    diff(&env, &[]).has_no_changes();
    env.edit("vendor/main.kp", "name = \"a\"", "name = \"b\"");
    assert_eq!(changes(&env, &[]), ["update module.m.openstack_network.a"]);
}

#[test]
fn a_git_module_is_compared_by_what_is_at_hand() {
    let module = committed(&format!("{NAMED}output \"id\" {{ value = openstack_network.a.id }}\n"));
    let env = TestEnv::with_config(format!(
        "module \"m\" {{\nsource = \"git::file://{}?ref=main\"\nname = \"a\"\n}}\n\
         resource \"local_value\" \"user\" {{ input = module.m.id }}\n",
        module.folder().display()
    ));
    let pin_commit = || {
        let name = format!("git::file://{}?ref=main", module.folder().display());
        let answer = json!({"commit": git(&module, &["rev-parse", "HEAD"])});
        pin(&env, &name, json!({"type": "git", "query": {"ref": "main"}, "answer": answer}));
    };
    pin_commit();
    commit(&env);
    diff(&env, &[]).has_no_changes().says("Modules that are not fetched");
    assert!(!env.path(".kplan").exists());
    env.edit("main.kp", "name = \"a\"", "name = \"b\"");
    let by_inputs = ["update local_value.user", "update module.m.local_value.unfetched"];
    assert_eq!(changes(&env, &[]), by_inputs);

    env.run(&["validate"]).succeeds();
    assert_eq!(changes(&env, &[]), ["update module.m.openstack_network.a"]);
    commit(&env);
    commit(&module);
    pin_commit();
    assert_eq!(changes(&env, &[]), by_inputs);
}

#[test]
fn it_runs_git_alone_and_needs_no_state() {
    let env = TestEnv::with_config(format!("{NETWORK}state \"swift\" {{ container = \"c\" }}\n"));
    commit(&env);
    let (programs, trace) = (env.home().join("bin"), env.home().join("ran"));
    fs::create_dir(&programs).unwrap();
    let git_path = std::env::split_paths(&std::env::var("PATH").unwrap())
        .map(|folder| folder.join("git"))
        .find(|path| path.exists());
    symlink(git_path.unwrap(), programs.join("git")).unwrap();
    let monitor = env.home().join("monitor");
    fs::write(&monitor, format!("#!/bin/sh\n: > {}\n", trace.display())).unwrap();
    fs::set_permissions(&monitor, fs::Permissions::from_mode(0o755)).unwrap();
    git(&env, &["config", "core.fsmonitor", monitor.to_str().unwrap()]);
    env.set_env("PATH", programs.to_str().unwrap());
    env.edit("main.kp", "name = \"a\"", "name = \"b\"");
    assert_eq!(changes(&env, &[]), UPDATED);
    env.edit("main.kp", "\"c\"", "\"d\"");
    diff(&env, &[]).has_changes().says("Blocks whose settings differ: state.");
    assert!(!trace.exists() && !env.path(".kplan").exists());
}
