//! A line of source text, for guessing at the structure of a file that does not parse.

use pest::Parser;

use super::{Grammar, Rule};

#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub start: usize,
    pub text: &'a str,
}

impl<'a> Line<'a> {
    pub fn around(text: &'a str, at: usize) -> Self {
        let start = text[..at].rfind('\n').map_or(0, |newline| newline + 1);
        Self { start, text: text[start..].split('\n').next().unwrap_or_default() }
    }

    /// The lines of `text`, from the one that holds `at`.
    pub fn all_from(text: &'a str, at: usize) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(Self::around(text, at)), move |line| {
            let next = line.start + line.text.len() + 1;
            (next < text.len()).then(|| Self::around(text, next))
        })
    }

    /// The same without the text of heredocs, which can look like anything.
    pub fn code_from(text: &'a str, at: usize) -> impl Iterator<Item = Self> {
        let mut heredoc = None;
        Self::all_from(text, at).filter(move |line| {
            let is_code = heredoc.is_none();
            heredoc =
                if is_code { line.heredoc_marker() } else { heredoc.filter(|end| line.text.trim() != *end) };
            is_code
        })
    }

    pub fn indentation(&self) -> usize {
        self.text.len() - self.content().len()
    }

    pub fn content(&self) -> &'a str {
        self.text.trim_start_matches([' ', '\t'])
    }

    pub fn starts_attribute(&self) -> bool {
        Grammar::parse(Rule::attribute_start, self.content()).is_ok()
    }

    pub fn starts_block(&self) -> bool {
        Grammar::parse(Rule::block_start, self.content()).is_ok()
    }

    /// `EOT`, if the line ends in `<<EOT` or `<<-EOT`.
    fn heredoc_marker(&self) -> Option<&'a str> {
        let marker = self.text.rsplit_once("<<")?.1.trim_start_matches('-').trim().trim_matches(['"', '\'']);
        let is_word = marker.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '-'));
        (is_word && !marker.is_empty()).then_some(marker)
    }
}
