//! `kplan graph`: draws a stack as Mermaid, or its dependencies as DOT.

use super::Context;
use super::terminal::eprint;
use crate::lang::Code;
use crate::review::picture;
use crate::stack::Result;
use crate::stack::comparison::{Base, compare};

/// Draw the networks, servers and open ports as Mermaid, with planned changes coloured
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kplan graph > stack.mmd\n  kplan graph --deps | dot -Tsvg > stack.svg")]
pub struct GraphArgs {
    /// Draw the instances and what each waits for, as Graphviz's DOT
    #[arg(long)]
    deps: bool,
    /// Draw the config alone, without reading the state or the cloud
    #[arg(long)]
    no_plan: bool,
    /// Colour what `kplan diff REV` finds, and not what a plan does
    #[arg(long, value_name = "REV", conflicts_with = "no_plan")]
    diff: Option<String>,
}

impl Context {
    pub(super) async fn graph(&self, args: GraphArgs) -> Result<()> {
        let plan = match &args.diff {
            Some(revision) => {
                let compared =
                    compare(self.settings.clone(), &Base { revision, merge_base: false, folder: "." })?;
                self.terminal.report(&compared.warnings);
                eprint(&format!("{}\n", crate::lang::printable(&compared.caveat)));
                compared.plan
            }
            None if args.no_plan => self.stack()?.outline()?,
            None => self.stack()?.preview().await?,
        };
        self.report_warnings();
        if args.deps {
            return self.terminal.print(&picture::dependencies(&plan));
        }
        let nothing = || {
            Code::Usage
                .error("the stack has no network, server or cluster to draw")
                .hint("To draw what it has:\nkplan graph --deps")
        };
        self.terminal.print(&picture::mermaid(&plan).ok_or_else(nothing)?)
    }
}
