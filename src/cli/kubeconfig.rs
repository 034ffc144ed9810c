//! `kubeconfig`.

use std::path::Path;

use super::Context;
use crate::graph::Selector;
use crate::lang::Diagnostic;
use crate::stack::{Result, Stack};
use crate::state::write_atomically;

const OWNER_ONLY: u32 = 0o600;

impl Context {
    pub(super) async fn kubeconfig(
        &self,
        stack: &Stack,
        address: Option<Selector>,
        out: Option<&Path>,
    ) -> Result<()> {
        let yaml = stack.kubeconfig(address).await?;
        if stack.is_simulated() {
            self.terminal.tell("The cluster is simulated: nothing answers at its address.\n");
        }
        let Some(path) = out else { return self.terminal.print(&yaml) };
        write_atomically(path, yaml.as_bytes(), OWNER_ONLY)
            .map_err(|cause| Diagnostic::error(format!("cannot write `{}`: {cause}", path.display())))?;
        self.terminal.tell(&format!(
            "Wrote `{}`. It holds an administrator's key: keep it out of git.\n",
            path.display()
        ));
        Ok(())
    }
}
