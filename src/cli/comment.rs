//! `comment`.

use super::Context;
use crate::lang::Diagnostic;
use crate::stack::Result;

/// Not built yet
#[derive(clap::Args)]
pub struct CommentArgs {}

impl Context {
    pub(super) async fn comment(&self, _: CommentArgs) -> Result<()> {
        Err(Diagnostic::error("`kplan comment` is not built yet").into())
    }
}
