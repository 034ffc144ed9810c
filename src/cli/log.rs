//! The log on stderr, which `-v` makes verbose. Known secrets are removed from it.

use std::io::{self, Write};

use crate::providers::Secrets;

/// Each write is one whole line of the log.
struct WithoutSecrets;

impl Write for WithoutSecrets {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        io::stderr().write_all(Secrets::hide_in_log(&String::from_utf8_lossy(line)).as_bytes())?;
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}

pub fn start(verbose: bool) {
    // Only our own targets: those of the SDK log bodies, which hold secrets.
    let log = tracing_subscriber::fmt()
        .with_env_filter(if verbose { "kplan=debug" } else { "kplan=warn" })
        .with_target(false)
        .with_ansi(false)
        .log_internal_errors(false)
        .with_writer(|| WithoutSecrets);
    // It fails only in a program that has a logger of its own.
    let _ = if verbose { log.try_init() } else { log.without_time().with_level(false).try_init() };
}
