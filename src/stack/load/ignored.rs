//! Finds files that were plainly meant to be read, but whose names kplan ignores, such as `main.kp.txt`. A
//! plan without them would delete what they declare, or fall back to defaults.

use super::VariableSource;
use crate::config::is_source_file;
use crate::lang::{Code, Diagnostic, Diagnostics, near_miss};
use crate::plan::Config;
use crate::stack::{DATA_FOLDER, VALUES_EXTENSION};

/// Extensions that get added by mistake, unlike `.bak`, which sets a file aside on purpose.
const ADDED_EXTENSIONS: [&str; 5] = [".txt", ".rtf", ".hcl", ".json", ".tf"];
const VALUES_EXTENSIONS: [&str; 5] = ["kpvars", "kpvar", "kp.vars", "tfvars", "tfvar"];
/// These show that Terraform has worked in a folder, or that the config was converted from one.
const TERRAFORM_TRACES: [&str; 3] = [".terraform.lock.hcl", "terraform.tfstate", "MIGRATION.md"];

/// The name in lower case, without an added extension. `None` for an editor's own file.
fn as_meant(name: &str) -> Option<String> {
    let name = Some(name).filter(|name| is_source_file(name, ""))?.to_lowercase();
    let name = name.trim_end_matches([' ', '.']);
    Some(ADDED_EXTENSIONS.iter().find_map(|added| name.strip_suffix(added)).unwrap_or(name).to_owned())
}

/// Whether the folder has `.tf` files that Terraform reads, beside those of kplan.
fn is_shared_with_terraform(names: &[String]) -> bool {
    let mut stems = names.iter().filter_map(|name| name.strip_suffix(".tf")).peekable();
    stems.peek().is_some()
        && (stems.any(|stem| names.contains(&format!("{stem}.kp")))
            || names.iter().any(|name| TERRAFORM_TRACES.contains(&name.as_str())))
}

fn not_read(path: &str, why: String, remedy: &str) -> Diagnostic {
    Code::IgnoredFile
        .error(format!("`{path}` would not be read"))
        .detail(why)
        .hint(format!("{remedy} To leave it out, add `.bak` to its name."))
}

/// Errors for the ignored source files in each module's folder, except in modules from git.
pub fn sources(config: &Config) -> Diagnostics {
    let mut errors = Diagnostics::default();
    for module in config.root.tree().into_iter().filter(|module| !module.folder.starts_with(DATA_FOLDER)) {
        let names = config.files.list(&module.folder, 0).unwrap_or_default();
        let is_shared = is_shared_with_terraform(&names);
        for name in names.iter().filter(|name| !is_source_file(name, ".kp")) {
            if as_meant(name).is_some_and(|name| name.ends_with(".kp"))
                || (is_source_file(name, ".tf") && !is_shared)
            {
                let path = format!("{}/{name}", module.folder);
                let why = "The names of a config's files end in `.kp`, in lower case.".to_owned();
                errors.push(not_read(path.trim_start_matches("./"), why, "Rename it."));
            }
        }
    }
    errors
}

/// Errors for the files in the root folder that seem to hold this stack's values, and are not `given`.
pub fn values(config: &Config, given: &[VariableSource]) -> Diagnostics {
    let names = config.files.list(".", 0).unwrap_or_default();
    let own = format!("{}{VALUES_EXTENSION}", config.stack);
    let own_text = config.files.read(&own).ok().flatten();
    let own_is_blank = own_text.as_ref().is_none_or(|bytes| bytes.trim_ascii().is_empty());
    let is_shared = is_shared_with_terraform(&names);
    let is_given = |name: &str| {
        given.iter().any(|source| matches!(source, VariableSource::File { name: path, .. } if path.rsplit('/').next() == Some(name)))
    };
    let is_meant = |name: &str| {
        let meant = as_meant(name)?;
        let (stem, extension) = VALUES_EXTENSIONS
            .iter()
            .find_map(|extension| Some((meant.strip_suffix(extension)?.strip_suffix('.')?, *extension)))?;
        let is_automatic = stem == "terraform" || stem.ends_with(".auto");
        let is_terraforms = extension == "tfvars";
        Some(if is_source_file(name, VALUES_EXTENSION) && !stem.ends_with(".auto") {
            // It is another stack's, if this one has a file of its own.
            own_text.is_none() && (is_automatic || near_miss(stem, [&config.stack]).is_some())
        } else if is_automatic {
            !(is_terraforms && is_shared && own_text.is_some())
        } else {
            stem == config.stack.to_lowercase() && (own_is_blank || !is_terraforms)
        })
    };
    let unread = names.iter().filter(|name| **name != own && !is_given(name) && is_meant(name) == Some(true));
    let error = |name: &String| {
        let why = format!("The stack `{}` takes its values from `{own}`.", config.stack);
        let other = match own_text.is_none() && name.ends_with(VALUES_EXTENSION) {
            true => format!(" If it is another stack's, create an empty `{own}`."),
            false => String::new(),
        };
        not_read(name, why, &format!("Put its values in `{own}`, or pass it with `--var-file`.{other}"))
    };
    Diagnostics(unread.map(error).collect())
}
