//! `kplan sandbox serve`: runs the simulated cloud until it is interrupted.

use super::args::ServeArgs;
use super::terminal::eprint;
use super::{Context, signals};
use crate::lang::Code;
use crate::sandbox::{Options, Sandbox};
use crate::stack::{Result, Stack};

impl Context {
    pub(super) async fn serve(&self, args: &ServeArgs) -> Result<()> {
        let defaults = Options::default();
        let own_folder = || Stack::open(self.settings.clone())?.sandbox_folder();
        let options = Options {
            listen: (defaults.listen.ip(), args.port.unwrap_or(defaults.listen.port())).into(),
            data_dir: self.settings.sandbox.then(own_folder).transpose()?,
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
