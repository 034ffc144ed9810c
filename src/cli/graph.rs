//! `graph`.

use super::Context;
use crate::lang::Diagnostic;
use crate::stack::Result;

/// Not built yet
#[derive(clap::Args)]
pub struct GraphArgs {}

impl Context {
    pub(super) async fn graph(&self, _: GraphArgs) -> Result<()> {
        Err(Diagnostic::error("`kplan graph` is not built yet").into())
    }
}
