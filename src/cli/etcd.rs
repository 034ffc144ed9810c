//! `etcd`.

use super::Context;
use crate::lang::Diagnostic;
use crate::stack::{Result, Stack};

#[derive(clap::Subcommand)]
pub enum EtcdCommand {
    /// Not built yet
    Snapshot,
}

impl Context {
    pub(super) async fn etcd(&self, _: &Stack, _: EtcdCommand) -> Result<()> {
        Err(Diagnostic::error("`kplan etcd` is not built yet").into())
    }
}
