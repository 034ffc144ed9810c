//! `kplan man`: writes the man pages.

use std::path::Path;

use clap::CommandFactory;

use super::Context;
use super::args::Cli;
use crate::lang::Diagnostic;
use crate::stack::Result;

impl Context {
    pub(super) fn write_man_pages(&self, folder: &Path) -> Result<()> {
        let written =
            std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(Cli::command(), folder));
        written.map_err(|cause| Diagnostic::io("write to", folder, cause))?;
        self.terminal
            .print(&format!("Wrote kplan.1, and a page for each command, to {}.\n", folder.display()))
    }
}
