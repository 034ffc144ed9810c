//! Functions on files and their paths.

use std::sync::Arc;

use globset::GlobBuilder;

use super::encoding::base64;
use super::signature::{Arguments, CallError, CallResult, Function, Kind, function, invalid, text};
use crate::lang::describe::quote_short;
use crate::lang::{Code, Files, Type, Value, decode_text, near_miss};

pub const PATH: &[(&str, Kind)] = &[("path", Kind::String)];

/// The most levels of folders that `**` goes through.
const MAX_FOLDER_DEPTH: usize = 64;
const MAX_PATTERN_BYTES: usize = 1_000;
const STEPS_TO_READ: u64 = 100;
const RELATIVE_PATHS: &str =
    "A relative path starts in the root folder; in a module, begin it with `${path.module}/`.";

#[rustfmt::skip]
pub const FUNCTIONS: &[Function] = &[
    function("abspath", PATH, Kind::String, "An absolute path without `.` and `..`. A relative one is an error.",
        abspath),
    function("basename", PATH, Kind::String, "The last part of the path.", |a| text(basename(a.text(0)))),
    function("dirname", PATH, Kind::String, "The path without its last part.", |a| text(dirname(a.text(0)))),
    function("file", PATH, Kind::String, "The text of the file, with LF line ends.", |a| text(read_text(a)?)),
    function("filebase64", PATH, Kind::String, "The bytes of the file, in Base64.", |a| base64(read(a)?)),
    function("fileexists", PATH, Kind::Bool, "Whether there is such a file.",
        |a| Ok(read_if_present(a)?.is_some().into())),
    function("fileset", &[("folder", Kind::String), ("pattern", Kind::String)], Kind::StringSet,
        "The files under the folder that match a pattern of `*`, `**`, `?`, `[a-z]` and `{a,b}`.", fileset),
    function("pathexpand", PATH, Kind::String, "The path with a leading `~` replaced by the home folder.",
        pathexpand),
];

/// The scope's files, unless they withhold `path`.
fn readable_files<'a>(a: &Arguments<'a>, path: &str) -> CallResult<&'a dyn Files> {
    Some(a.evaluator.scope.files()).filter(|files| !files.withholds(path)).ok_or(CallError::UnreadableFile)
}

fn read_if_present(a: &Arguments<'_>) -> CallResult<Option<Arc<[u8]>>> {
    let bytes = readable_files(a, a.text(0))?.read(a.text(0)).map_err(|reason| invalid(0, reason))?;
    a.evaluator.budget.spend(STEPS_TO_READ)?;
    a.evaluator.budget.spend_on_scan(bytes.as_ref().map_or(0, |bytes| bytes.len() as u64))?;
    Ok(bytes)
}

/// The file that the first argument names.
pub fn read(a: &Arguments<'_>) -> CallResult<Arc<[u8]>> {
    read_if_present(a)?.ok_or_else(|| {
        let path = a.text(0);
        let hint = (!a.evaluator.quiet).then(|| {
            let neighbours = a.evaluator.scope.files().list(&dirname(path), 0).unwrap_or_default();
            match near_miss(basename(path), neighbours) {
                Some(near) => format!("Did you mean {}?", quote_short(&near)),
                None => RELATIVE_PATHS.into(),
            }
        });
        let reason = format!("there is no file {}", quote_short(path)).into();
        CallError::Invalid { code: Code::MissingFile, argument: Some(0), reason, hint }
    })
}

pub fn read_text(a: &Arguments<'_>) -> CallResult<String> {
    decode_text(&read(a)?).map_err(|reason| {
        invalid(0, format!("this file is not text: {reason}")).hint("Read other files with `filebase64`.")
    })
}

fn fileset(a: &Arguments<'_>) -> CallResult {
    if a.text(1).len() > MAX_PATTERN_BYTES {
        return Err(invalid(1, "this pattern is too long"));
    }
    let pattern = clean_path(a.text(1).trim_start_matches('/'));
    let plain_end = pattern.find(['*', '?', '[', '{', '\\']).unwrap_or(pattern.len());
    let (prefix, wild) = pattern.split_at(pattern[..plain_end].rfind('/').map_or(0, |slash| slash + 1));
    let bad_input =
        |error: globset::Error| invalid(1, format!("this is not a valid pattern: {}", error.kind()));
    let glob =
        GlobBuilder::new(&wild.replace("[^", "[!")).literal_separator(true).empty_alternates(true).build();
    let matcher = globset::GlobSet::new([glob.map_err(bad_input)?]).map_err(bad_input)?;

    let depth = if wild.contains("**") { MAX_FOLDER_DEPTH } else { wild.matches('/').count() };
    let folder = clean_path(&format!("{}/{prefix}", clean_path(a.text(0))));
    let files = readable_files(a, &folder)?.list(&folder, depth).map_err(|reason| invalid(0, reason))?;
    a.evaluator.budget.spend(STEPS_TO_READ * (10 + files.len() as u64))?;
    let matching = files.iter().filter(|file| matcher.is_match(file));
    Ok(Value::set(Type::String, matching.map(|file| Value::normalized(&format!("{prefix}{file}")))))
}

fn abspath(a: &Arguments<'_>) -> CallResult {
    if a.text(0).starts_with('/') {
        return text(clean_path(a.text(0)));
    }
    let error = invalid(0, "the result would differ from one checkout to the next, and so would the plan");
    Err(error.hint("Leave out `abspath`: a relative path starts in the root folder, wherever kplan runs."))
}

fn pathexpand(a: &Arguments<'_>) -> CallResult {
    match a.text(0).strip_prefix('~') {
        None => text(a.text(0)),
        Some(rest) if rest.is_empty() || rest.starts_with('/') => {
            let home = a.evaluator.scope.files().home().map_err(|reason| invalid(0, reason))?;
            text(clean_path(&format!("{home}/{rest}")))
        }
        Some(_) => Err(invalid(0, "only `~` and `~/…` can be expanded, not another user's home")),
    }
}

pub fn basename(path: &str) -> &str {
    path.rsplit('/').find(|part| !part.is_empty()).unwrap_or(if path.is_empty() { "." } else { "/" })
}

fn dirname(path: &str) -> String {
    clean_path(&path[..path.rfind('/').map_or(0, |slash| slash + 1)])
}

/// The shortest equivalent path. It goes by the text alone, and follows no link.
pub fn clean_path(path: &str) -> String {
    let root = if path.starts_with('/') { "/" } else { "" };
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." if !root.is_empty() || parts.last().is_some_and(|last| *last != "..") => _ = parts.pop(),
            _ => parts.push(part),
        }
    }
    if parts.is_empty() && root.is_empty() { ".".into() } else { root.to_owned() + &parts.join("/") }
}
