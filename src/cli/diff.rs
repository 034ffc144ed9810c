//! `diff`.

use super::Context;
use crate::lang::Diagnostic;
use crate::stack::Result;

/// Not built yet
#[derive(clap::Args)]
pub struct DiffArgs {}

impl Context {
    pub(super) async fn diff(&self, _: DiffArgs) -> Result<super::Exit> {
        Err(Diagnostic::error("`kplan diff` is not built yet").into())
    }
}
