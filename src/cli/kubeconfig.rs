//! `kplan kubeconfig`: prints a cluster's kubeconfig, or merges it into a file.

use std::path::Path;

use super::Context;
use crate::graph::Selector;
use crate::stack::{Result, Stack};

impl Context {
    pub(super) async fn kubeconfig(
        &self,
        stack: &Stack,
        address: Option<Selector>,
        out: Option<&Path>,
    ) -> Result<()> {
        let yaml = stack.kubeconfig(address).await?;
        if stack.is_simulated() {
            self.terminal.eprint("The cluster is simulated: nothing answers at its address.\n");
        }
        let Some(path) = out else { return self.terminal.print(&yaml) };
        stack.merge_kubeconfig(path, &yaml)?;
        self.terminal.eprint(&format!(
            "Wrote the cluster into `{}`, as its current context. It holds an administrator's key: keep it out of git.\n",
            path.display()
        ));
        Ok(())
    }
}
