//! `kplan fmt`: formats files, or checks that they are formatted.

use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use similar::TextDiff;

use super::Context;
use super::args::FmtArgs;
use super::terminal::read_input;
use crate::config::{is_source_file, without_source};
use crate::lang::{Code, Diagnostic, Diagnostics, decode_text, format_bytes};
use crate::stack::Result;
use crate::state::write_atomically;

impl Context {
    pub(super) fn fmt(&self, args: &FmtArgs) -> Result<()> {
        let here = [PathBuf::from(".")];
        let (mut errors, mut unformatted) = (Diagnostics::default(), 0);
        for path in if args.paths.is_empty() { &here[..] } else { &args.paths } {
            let mut files = Vec::new();
            if !path.is_dir() || path == Path::new("-") {
                files.push(path.clone());
            } else if let Err(cause) = collect(path, args.recursive, &mut files) {
                errors.push(Diagnostic::io("read", path, cause));
            }
            unformatted +=
                files.iter().filter(|file| errors.keep(self.format_file(file, args)) == Some(true)).count();
        }
        if args.check && unformatted > 0 {
            let subject =
                if unformatted == 1 { "1 file is".to_owned() } else { format!("{unformatted} files are") };
            let error = Code::Syntax.error(format!("{subject} not formatted"));
            errors.push(error.hint("Run `kplan fmt` without `--check`."));
        }
        errors.or(())
    }

    /// Returns whether the layout differs.
    fn format_file(&self, path: &Path, args: &FmtArgs) -> Result<bool> {
        let is_stdin = path == Path::new("-");
        let shown = if is_stdin { Path::new("<stdin>") } else { path.strip_prefix(".").unwrap_or(path) };
        let name = shown.display().to_string();
        let bytes = read_input(path)?;
        let holds_values = name.ends_with("vars");
        let formatted = format_bytes(&name, &bytes)
            .map_err(|errors| if holds_values { without_source(errors) } else { errors })?;
        let differs = formatted.as_bytes() != bytes;
        if is_stdin && !args.check && !args.diff {
            return self.terminal.print(&formatted).map(|()| differs);
        }
        if !differs {
            return Ok(false);
        }
        if !is_stdin && !args.check {
            let mode = fs::metadata(path).map(|file| file.permissions().mode() & 0o7777);
            let written = mode.and_then(|mode| write_atomically(path, formatted.as_bytes(), mode));
            written.map_err(|cause| Diagnostic::io("write", path, cause))?;
        }
        self.terminal.print_lines([name.clone()])?;
        // A file of values may hold secrets.
        if args.diff && !holds_values {
            let [old, new] =
                [&bytes[..], formatted.as_bytes()].map(|bytes| decode_text(bytes).unwrap_or_default());
            let diff = TextDiff::from_lines(&old, &new).unified_diff().header(&name, &name).to_string();
            self.terminal.print_lines(diff.lines().map(str::to_owned))?;
        }
        Ok(true)
    }
}

/// Leaves out hidden folders, such as `.kplan` and `.git`, and links to folders.
fn collect(folder: &Path, recursive: bool, files: &mut Vec<PathBuf>) -> io::Result<()> {
    let mut entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        let name = entry.file_name().to_string_lossy().into_owned();
        if entry.file_type()?.is_dir() && recursive && !name.starts_with('.') {
            collect(&entry.path(), recursive, files)?;
        } else if [".kp", ".kpvars"].iter().any(|extension| is_source_file(&name, extension))
            && entry.path().is_file()
        {
            files.push(entry.path());
        }
    }
    Ok(())
}
