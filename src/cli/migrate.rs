//! `kplan migrate`: resolves its paths, and prints the summary of the conversion.

use std::fs;
use std::path::{Path, PathBuf};

use clap::Args;

use super::Context;
use super::terminal::read_input;
use crate::lang::{Code, Diagnostic};
use crate::migrate::{REPORT_FILE, migrate};
use crate::stack::{Result, Stack};

/// Convert a Terraform or OpenTofu config, and take over its objects
#[derive(Args)]
#[command(
    after_help = "Examples:\n  kplan migrate terraform/prod -C prod\n  terraform state pull | kplan migrate . --state - -C ../prod"
)]
pub struct MigrateArgs {
    /// The folder in which Terraform runs. It is only read
    #[arg(value_name = "DIR")]
    terraform: PathBuf,
    /// Terraform's state, or - for stdin [default: DIR/terraform.tfstate, if there is one]
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
}

impl MigrateArgs {
    /// Creates the new folder, and makes the paths absolute before `-C` enters it. A path is taken from where
    /// kplan was started, or else from the new folder.
    pub fn prepare(&mut self, folder: Option<&Path>) -> Result<()> {
        let failed = |path: &Path, cause| Diagnostic::io("use", path, cause);
        let folder = folder.unwrap_or(Path::new("."));
        let folder = resolved(folder).map_err(|cause| failed(folder, cause))?;
        for path in self.state.iter_mut().filter(|path| path.as_os_str() != "-").chain([&mut self.terraform])
        {
            let found = if path.exists() { resolved(path) } else { resolved(&folder.join(&path)) };
            *path = found
                .and_then(|found| fs::metadata(&found).map(|_| found))
                .map_err(|cause| failed(path, cause))?;
        }
        if folder.starts_with(&self.terraform) {
            let error = Code::Usage.error("the new config cannot be written inside Terraform's folder");
            return Err(error.hint("Name a new folder beside it with `-C`.").into());
        }
        fs::create_dir_all(&folder).map_err(|cause| failed(&folder, cause).into())
    }
}

/// Absolute and without links, as far as it exists.
fn resolved(path: &Path) -> std::io::Result<PathBuf> {
    Ok(std::path::absolute(path)?.iter().fold(PathBuf::new(), |mut so_far, part| {
        match part.to_str() {
            Some("..") => _ = so_far.pop(),
            _ => so_far.push(part),
        }
        // A pipe, as from `<(…)`, has no path behind its link.
        so_far.canonicalize().unwrap_or(so_far)
    }))
}

impl Context {
    pub(super) fn convert_terraform(&self, stack: &Stack, args: &MigrateArgs) -> Result<()> {
        let beside = Some(args.terraform.join("terraform.tfstate")).filter(|path| path.is_file());
        let state = args.state.as_ref().or(beside.as_ref());
        let state = state.map(|path| read_input(path)).transpose()?;
        let report = migrate(&args.terraform, state.as_deref(), Path::new("."), stack)?;
        let summary = report.summary();
        self.terminal.print(&format!(
            "{summary}\n\nIn the new folder, read {REPORT_FILE}, and then run `kplan plan`.\n"
        ))
    }
}
