//! `kplan sandbox`: serves the simulated cloud, or makes something happen in it.

use super::args::{SandboxCommand, ServeArgs};
use super::terminal::eprint;
use super::{Context, signals};
use crate::lang::{Code, Diagnostic};
use crate::sandbox::{Options, Sandbox};
use crate::stack::{Result, Stack, read_file};

impl Context {
    pub(super) async fn sandbox(&self, command: SandboxCommand) -> Result<()> {
        let done = match command {
            SandboxCommand::Serve(args) => return self.serve(&args).await,
            SandboxCommand::Init { profile } => {
                self.stack()?.start_sandbox(Some(profile)).await?;
                "The sandbox is ready for `kplan apply --sandbox`.".to_owned()
            }
            SandboxCommand::Wait { duration } => {
                format!("In the sandbox it is now {}.", self.stack()?.pass_time(duration).await?)
            }
            SandboxCommand::Break { node, fault } => {
                self.stack_in_use()?.break_node(&node, fault).await?;
                "The node is broken, and its cluster has had a minute to notice.".to_owned()
            }
            SandboxCommand::Load { file, address } => {
                let yaml = String::from_utf8(read_file(&file)?)
                    .map_err(|cause| Diagnostic::io("read", &file, cause))?;
                let count = self.stack_in_use()?.load_workloads(address, &yaml).await?;
                format!(
                    "Objects read: {count}. Workloads, budgets and volumes are simulated, and have had a minute to start."
                )
            }
        };
        self.terminal.print_lines([done])
    }

    async fn serve(&self, args: &ServeArgs) -> Result<()> {
        let defaults = Options::default();
        let own_folder = || Stack::open(self.settings.clone())?.sandbox_folder();
        let options = Options {
            listen: (defaults.listen.ip(), args.port.unwrap_or(defaults.listen.port())).into(),
            data_dir: self.settings.sandbox.then(own_folder).transpose()?,
            profile: args.profile,
            latency: args.latency.unwrap_or(defaults.latency),
            build_time: args.build_time.unwrap_or(defaults.build_time),
            ..defaults
        };
        let mut stop = signals::stop_requests()?;
        let sandbox = Sandbox::start(options).await.map_err(|cause| Code::Io.error(cause.to_string()))?;
        self.terminal.print(&sandbox.clouds_yaml())?;
        eprint(&format!("A simulated OpenStack is at {}. Ctrl-C stops it.\n", sandbox.auth_url()));
        let _ = stop.wait_for(|&stop| stop).await;
        Ok(())
    }
}
