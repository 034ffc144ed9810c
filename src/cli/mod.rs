//! The command line: arguments, prompts, progress and diagnostics. `args.rs` declares the commands,
//! [`Context::run`] dispatches them, and the work is done in [`crate::stack`].

mod apply;
mod args;
mod cluster;
mod comment;
mod diagnostics;
mod diff;
mod events;
mod excerpt;
mod fmt;
mod generate;
mod graph;
mod inspect;
mod log;
mod migrate;
mod normalize;
mod output;
mod plan;
mod position;
mod progress;
mod review;
mod sandbox;
mod signals;
mod ssh;
mod state;
mod status;
mod suggestions;
mod terminal;

use std::cell::OnceCell;
use std::process::ExitCode;

use args::{Cli, Command, Common, SandboxCommand};
use clap::{ArgMatches, CommandFactory, FromArgMatches};
use terminal::{Terminal, notify};

use crate::lang::{Code, Diagnostic, Diagnostics};
use crate::net::virtual_runtime;
use crate::stack::{DEFAULT_STACK, Result, Settings, Stack, VariableSource, read_file};

/// Evaluation recurses as deep as a config nests.
const CALL_STACK_BYTES: usize = 64 << 20;
const NO_INIT: &str = "`kplan init` is not needed: there is nothing to initialise. Run `kplan plan`.\n";

/// The status of a command that has ended without an error.
fn exit_code(detailed: bool, has_changes: bool) -> ExitCode {
    ExitCode::from(if detailed && has_changes { 2 } else { 0 })
}

struct Context {
    terminal: Terminal,
    settings: Settings,

    has_stack_flag: bool,
    /// The stack that the flags name, once the command has opened it.
    opened: OnceCell<Stack>,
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
    let prints_json_events =
        matches!(&cli.command, Command::Apply { apply, .. } | Command::Destroy(apply) if apply.json);
    let terminal = Terminal::new(cli.common.no_color, prints_json_events);
    let result = stacker::grow(CALL_STACK_BYTES, || {
        if let Command::Migrate(args) = &mut cli.command {
            args.prepare(cli.common.folder.as_deref())?;
        }
        // These have no meaning outside the sandbox.
        cli.common.sandbox |=
            matches!(&cli.command, Command::Sandbox(command) if !matches!(command, SandboxCommand::Serve(_)));
        let context = Context::new(terminal, &cli.common, &matches)?;
        let result = match cli.command {
            Command::Apply { file: Some(file), apply, .. } => {
                let (saved, stack) = context.open_saved(&file)?;
                block_on(stack.is_simulated(), context.apply_saved(&saved, &stack, apply))
            }
            // These talk to other programs, which keep real time.
            command @ (Command::Sandbox(SandboxCommand::Serve(_)) | Command::Comment(_)) => {
                block_on(false, context.run(command))
            }
            command => block_on(context.settings.sandbox, context.run(command)),
        };
        context.report_warnings();
        result
    });
    result.inspect_err(|errors| terminal.report(errors)).unwrap_or(ExitCode::FAILURE)
}

fn block_on(is_simulated: bool, work: impl Future<Output = Result<ExitCode>>) -> Result<ExitCode> {
    let runtime = if is_simulated { virtual_runtime() } else { tokio::runtime::Runtime::new() };
    let runtime = runtime.map_err(|cause| Code::Io.error(format!("cannot start: {cause}")))?;
    let result = runtime.block_on(work);
    // A prompt or a name look-up may still be blocking a thread.
    runtime.shutdown_background();
    result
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
        Ok(Self { terminal, settings, has_stack_flag: common.stack.is_some(), opened: OnceCell::new() })
    }

    async fn run(&self, command: Command) -> Result<ExitCode> {
        match command {
            Command::Plan(args) => return self.plan(self.stack_in_use()?, args).await,

            Command::Apply { destroy, apply, .. } => {
                return self.apply(self.stack_in_use()?, apply, destroy).await;
            }
            Command::Destroy(apply) => return self.apply(self.stack_in_use()?, apply, true).await,
            Command::Ssh(args) => return self.ssh(self.stack_in_use()?, args).await,
            Command::Status(args) => return self.status(self.stack_in_use()?, args).await,
            Command::Diff(args) => return self.diff(args),
            Command::Comment(args) => self.comment(args).await,
            Command::Graph(args) => self.graph(args).await,
            Command::Etcd(command) => self.etcd(self.stack_in_use()?, command).await,
            Command::Show { file, layout } => self.show(&file, layout),
            Command::Output(args) => self.output(self.stack_in_use()?, &args),
            Command::Kubeconfig(args) => self.kubeconfig(args).await,
            Command::Update { addresses, from } => self.update(addresses, from).await,
            Command::Validate => self.validate(self.stack()?),
            Command::New { template } => self.write_starter(template),
            Command::Migrate(args) => self.convert_terraform(self.stack()?, &args),
            Command::Fmt(args) => self.fmt(&args),
            Command::Eval { expression } => self.eval(self.stack()?, &expression),
            Command::Schema { kind } => self.schema(kind.as_deref()),
            Command::Lsp { .. } => {
                return crate::lsp::serve(self.settings.environment.get("HOME").cloned(), CALL_STACK_BYTES);
            }
            Command::State(command) => self.state(self.stack_in_use()?, command).await,
            Command::Sandbox(command) => self.sandbox(command).await,
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "kplan", &mut script);
                self.terminal.print(&String::from_utf8_lossy(&script))
            }
            Command::Man { directory } => self.write_man_pages(&directory),
            Command::Init { .. } => self.terminal.print(NO_INIT),
        }
        .map(|()| ExitCode::SUCCESS)
    }

    /// Opens the stack that the flags name. Its warnings are printed however the command ends.
    fn stack(&self) -> Result<&Stack> {
        let stack = Stack::open(self.settings.clone())?;
        suggestions::refer_to(&stack);
        Ok(self.opened.get_or_init(|| stack))
    }

    /// Like [`Context::stack`]. Without `--stack` it refuses if the folder has only named stacks, since the
    /// flag was most likely forgotten.
    fn stack_in_use(&self) -> Result<&Stack> {
        let stack = self.stack()?;
        if self.has_stack_flag { Ok(stack) } else { stack.require_in_use().map(|()| stack) }
    }

    fn report_warnings(&self) {
        self.terminal.report(&self.opened.get().map(Stack::take_warnings).unwrap_or_default());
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
