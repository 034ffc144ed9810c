//! Characters that come with text pasted from a web page or a mail. YAML takes most of them for part
//! of a key or a value, and Keystone would only say that the login is wrong.

use crate::lang::{Lookalike, LookalikeKind, lookalike};
use crate::providers::Error;

fn found(character: char, location: &str) -> Option<Error> {
    let Lookalike { name, hint, .. } = lookalike(character)?;
    Some(Error::new(format!("found {name} (U+{:04X}) {location}", u32::from(character))).hint(hint))
}

fn is_quote(character: char) -> bool {
    lookalike(character).is_some_and(|found| found.kind == LookalikeKind::Quote)
}

fn is_invisible(character: char) -> bool {
    lookalike(character).is_some_and(|found| found.kind == LookalikeKind::Blank)
}

/// The first one before a key, or between a key and its value.
pub fn in_syntax(text: &str, file: &str) -> Option<Error> {
    text.lines().zip(1..).find_map(|(line, number)| {
        let content =
            Some(line.trim_start_matches([' ', '\t'])).filter(|content| !content.starts_with('#'))?;
        if line.starts_with("```") {
            let error = Error::new(format!("found a Markdown code fence at line {number} of {file}"));
            return Some(error.hint("Delete the lines with backticks."));
        }
        let leading = content.chars().next().filter(|first| is_quote(*first) || is_invisible(*first));
        let after_key = content
            .split_once(':')
            .and_then(|(_, rest)| rest.chars().next())
            .filter(|next| is_invisible(*next));
        found(leading.or(after_key)?, &format!("at line {number} of {file}"))
    })
}

/// Tabs are allowed in some places, so this is for a file that could not be read.
pub fn tab_in_indentation(text: &str, file: &str) -> Option<Error> {
    let is_tabbed = |line: &str| line.trim_start_matches(' ').starts_with('\t') && !line.trim().is_empty();
    let number = text.lines().position(is_tabbed)? + 1;
    Some(
        Error::new(format!("found a tab at line {number} of {file}"))
            .hint("YAML is indented with spaces only."),
    )
}

/// One around a value. `location` is as in "around `username` in clouds.yaml".
pub fn around(value: &str, location: &str) -> Option<Error> {
    let (first, last) = (value.chars().next()?, value.chars().next_back()?);
    let quote = (is_quote(first) && is_quote(last)).then_some(first);
    found(quote.or([first, last].into_iter().find(|end| is_invisible(*end)))?, location)
}
