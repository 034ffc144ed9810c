//! The formatter. Its layout is that of `terraform fmt`: line breaks stay where they are, and only
//! the space between tokens and a few outdated spellings change.

mod layout;
mod rewrite;
mod spacing;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use super::decode::{decode, uses_crlf};
use super::syntax::tokens::tokenize;
use super::{Diagnostics, SourceFile, parse_file};

/// Fails only if the file does not parse.
pub fn format(file: &Arc<SourceFile>) -> Result<String, Diagnostics> {
    let body = parse_file(file).complete()?;
    let tokens = tokenize(file)?;
    let last_end = tokens.last().map_or(0, |last| last.start + last.text.len());
    let trailing_space = " ".repeat(file.text.len() - last_end);
    Ok(layout::lay_out(&rewrite::modernize(&body, &tokens)) + &trailing_space)
}

/// Formats a file as it was saved. CRLF line ends are kept; a byte-order mark and UTF-16 are not.
pub fn format_bytes(name: &str, bytes: &[u8]) -> Result<String, Diagnostics> {
    let formatted = format(&decode(name, bytes)?)?;
    Ok(if uses_crlf(bytes) { formatted.replace('\n', "\r\n") } else { formatted })
}
