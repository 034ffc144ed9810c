//! Rewrites the command line before clap parses it, so that Terraform's single-dash flags work.

use std::ffi::OsString;

use clap::{Arg, Command};

/// Translates Terraform's flags, and moves the subcommand's words to the front. Otherwise clap would drop a
/// `--var` before the subcommand when there is one after it.
pub fn normalize(root: &Command, arguments: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let mut arguments = arguments.into_iter();
    let (mut words, mut rest) = (Vec::from_iter(arguments.next()), Vec::new());
    let mut command = root;
    while let Some(argument) = arguments.next() {
        let text = argument.to_str().unwrap_or_default();
        if text == "--" {
            rest.push(argument);
            break;
        }
        if let Some(inner) = command.find_subcommand(text) {
            command = inner;
            words.push(argument);
            continue;
        }
        if command.has_subcommands() && !text.starts_with('-') {
            // `help`, or a typo that clap will report.
            words.push(argument);
            break;
        }
        let known = || command.get_arguments().chain(root.get_arguments());
        let (name, value) = text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value)));
        let long = name.strip_prefix("--").or_else(|| name.strip_prefix('-')).unwrap_or_default();
        let flag = known().find(|flag| {
            flag.get_long() == Some(long) || flag.get_short().is_some_and(|short| text == format!("-{short}"))
        });
        match (flag.filter(|flag| flag.get_long() == Some(long)).map(takes_value), long, value) {
            (None, "refresh", Some("false")) => rest.push("--no-refresh".into()),
            (None, "refresh", Some("true")) | (Some(false), _, Some("false")) => {}
            (None, "help" | "version", None) | (Some(false), _, None | Some("true")) => {
                rest.push(format!("--{long}").into())
            }
            (Some(true), ..) => rest.push(format!("--{}", text.trim_start_matches('-')).into()),
            _ => rest.push(argument.clone()),
        }
        if flag.is_some_and(takes_value) && value.is_none() {
            rest.extend(arguments.next());
        }
    }
    words.into_iter().chain(rest).chain(arguments).collect()
}

fn takes_value(flag: &Arg) -> bool {
    flag.get_action().takes_values()
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    fn normalized(line: &str) -> String {
        let arguments = normalize(&crate::cli::args::Cli::command(), line.split(' ').map(OsString::from));
        arguments.join(" ".as_ref()).into_string().unwrap()
    }

    #[test]
    fn terraform_s_spellings_are_understood() {
        for (given, meant) in [
            ("k -chdir=a apply -auto-approve -var x=1", "k apply --chdir=a --auto-approve --var x=1"),
            (
                "k plan -out=p -input=false -refresh=false -no-color=true",
                "k plan --out=p --no-refresh --no-color",
            ),
            ("k -C plan state --stack list list", "k state list -C plan --stack list"),
            ("k plan --var -out", "k plan --var -out"),
            ("k eval -var.x", "k eval -var.x"),
            ("k eval -- -stack", "k eval -- -stack"),
        ] {
            assert_eq!(normalized(given), meant);
        }
    }
}
