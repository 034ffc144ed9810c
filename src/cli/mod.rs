//! The command line: arguments, prompts, progress and diagnostics. `args.rs` declares the commands,
//! [`Context::run`] dispatches them, and the work is done in [`crate::stack`].

mod apply;
mod args;
mod comment;
mod diagnostics;
mod diff;
mod etcd;
mod events;
mod excerpt;
mod fmt;
mod graph;
mod inspect;
mod kubeconfig;
mod log;
mod man;
mod migrate;
mod new;
mod normalize;
mod output;
mod plan;
mod progress;
mod review;
mod serve;
mod signals;
mod ssh;
mod state;
mod terminal;
mod timings;

use std::process::ExitCode;

use args::{Cli, Command, Common, SandboxCommand};
use clap::{ArgMatches, CommandFactory, FromArgMatches};
use terminal::{Terminal, notify};

use crate::lang::{Code, Diagnostic, Diagnostics};
use crate::stack::{DEFAULT_STACK, Result, Settings, Stack, VariableSource, read_file};

/// Evaluation recurses as deep as a config nests.
const STACK_BYTES: usize = 64 << 20;

/// How a command has ended without an error.
#[derive(Clone, Copy)]
enum Exit {
    Done,
    Changes,
    /// With the exit status of a remote command.
    Remote(u8),
}

/// What every command works with.
struct Context {
    terminal: Terminal,
    settings: Settings,
    /// `--stack` was given.
    named_stack: bool,
}

pub fn main() -> ExitCode {
    let command = Cli::command();
    let arguments = normalize::normalize(&command, std::env::args_os());
    let parsed = command
        .try_get_matches_from(arguments)
        .and_then(|matches| Ok((Cli::from_arg_matches(&matches)?, matches)));
    let (mut cli, matches) = match parsed {
        Ok(parsed) => parsed,
        Err(error) => {
            let _ = error.print();
            // clap's own status is 2, which for kplan means that there are changes.
            return ExitCode::from(u8::from(error.use_stderr()));
        }
    };
    let terminal = match &cli.command {
        Command::Apply { apply, .. } | Command::Destroy(apply) if apply.json => {
            Terminal::new(cli.common.no_color).with_events()
        }
        _ => Terminal::new(cli.common.no_color),
    };
    let result = stacker::grow(STACK_BYTES, || {
        if let Command::Migrate(args) = &mut cli.command {
            args.prepare(cli.common.folder.as_deref())?;
        }
        let context = Context::new(terminal, &cli.common, &matches)?;
        let runtime = tokio::runtime::Runtime::new()
            .map_err(|cause| Code::Io.error(format!("cannot start: {cause}")))?;
        let result = runtime.block_on(context.run(cli.command));
        // A prompt or a name look-up may still be blocking a thread.
        runtime.shutdown_background();
        result
    });
    match result {
        Ok(Exit::Done) => ExitCode::SUCCESS,
        Ok(Exit::Changes) => ExitCode::from(2),
        Ok(Exit::Remote(status)) => ExitCode::from(status),
        Err(errors) => {
            terminal.report(&errors);
            ExitCode::FAILURE
        }
    }
}

impl Context {
    fn new(terminal: Terminal, common: &Common, matches: &ArgMatches) -> Result<Self> {
        if let Some(folder) = &common.folder {
            std::env::set_current_dir(folder).map_err(|cause| Diagnostic::io("enter", folder, cause))?;
        }
        log::start(common.verbose);
        let settings = Settings {
            folder: ".".into(),
            name: common.stack.clone().unwrap_or_else(|| DEFAULT_STACK.to_owned()),
            sandbox: common.sandbox,
            environment: std::env::vars_os()
                .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
                .collect(),
            variables: variable_sources(common, matches)?,
            notify,
        };
        Ok(Self { terminal, settings, named_stack: common.stack.is_some() })
    }

    async fn run(&self, command: Command) -> Result<Exit> {
        match command {
            Command::Plan(args) => return self.on_stack(async |stack| self.plan(stack, args).await).await,
            Command::Apply { file: Some(file), apply, .. } => return self.apply_saved(&file, apply).await,
            Command::Apply { destroy, apply, .. } => {
                return self.on_stack(async |stack| self.apply(stack, apply, destroy).await).await;
            }
            Command::Destroy(apply) => {
                return self.on_stack(async |stack| self.apply(stack, apply, true).await).await;
            }
            Command::Ssh(args) => return self.on_stack(async |stack| self.ssh(stack, args).await).await,
            Command::Diff(args) => return self.diff(args).await,
            Command::Comment(args) => self.comment(args).await,
            Command::Graph(args) => self.graph(args).await,
            Command::Etcd(command) => self.on_stack(async |stack| self.etcd(stack, command).await).await,
            Command::Show { file, format } => self.show(&file, format),
            Command::Output(args) => self.on_stack(async |stack| self.output(stack, &args)).await,
            Command::Kubeconfig { address, out } => {
                self.on_stack(async |stack| self.kubeconfig(stack, address, out.as_deref()).await).await
            }
            Command::Update { addresses, from } => {
                self.on_stack(async |stack| self.update(stack, addresses, from.as_deref()).await).await
            }
            Command::Validate => self.on_config(async |stack| self.validate(stack)).await,
            Command::New { template } => self.write_starter(template),
            Command::Migrate(args) => {
                self.on_config(async |stack| self.convert_terraform(stack, &args)).await
            }
            Command::Fmt(args) => self.fmt(&args),
            Command::Eval { expression } => self.on_config(async |stack| self.eval(stack, &expression)).await,
            Command::Schema { kind } => self.schema(kind.as_deref()),
            Command::State(command) => self.on_stack(async |stack| self.state(stack, command).await).await,
            Command::Sandbox(SandboxCommand::Serve(args)) => self.serve(&args).await,
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "kplan", &mut script);
                self.terminal.print(&String::from_utf8_lossy(&script))
            }
            Command::Man { directory } => self.write_man_pages(&directory),
            Command::Init { .. } => self
                .terminal
                .print("`kplan init` is not needed: there is nothing to initialise. Run `kplan plan`.\n"),
        }
        .map(|()| Exit::Done)
    }

    /// Like [`Context::on_config`], for a command that works on a deployment. It refuses to fall back to a
    /// default stack that is not in use.
    async fn on_stack<T>(&self, command: impl AsyncFnOnce(&Stack) -> Result<T>) -> Result<T> {
        self.on_config(async |stack| {
            if !self.named_stack {
                stack.require_in_use()?;
            }
            command(stack).await
        })
        .await
    }

    /// Runs `command` on the stack that the flags name, and prints its warnings however it ends.
    async fn on_config<T>(&self, command: impl AsyncFnOnce(&Stack) -> Result<T>) -> Result<T> {
        let stack = Stack::open(self.settings.clone())?;
        let result = command(&stack).await;
        self.terminal.report(&stack.take_warnings());
        result
    }
}

/// `--var` and `--var-file`, in the order in which they were given.
fn variable_sources(common: &Common, mut matches: &ArgMatches) -> Result<Vec<VariableSource>> {
    while let Some((_, inner)) = matches.subcommand() {
        matches = inner;
    }
    let positions = |flag| matches.indices_of(flag).into_iter().flatten();
    let mut sources: Vec<_> =
        positions("var").zip(common.var.iter().cloned().map(VariableSource::Assignment)).collect();
    let mut errors = Diagnostics::default();
    for (position, path) in positions("var_file").zip(&common.var_file) {
        let name = path.display().to_string();
        match read_file(path) {
            Ok(bytes) => sources.push((position, VariableSource::File { name, bytes: bytes.into() })),
            Err(error) => errors.push(error),
        }
    }
    sources.sort_by_key(|(position, _)| *position);
    errors.or(sources.into_iter().map(|(_, source)| source).collect())
}
