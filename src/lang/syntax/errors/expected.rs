//! The general message, "expected this, found that", with hints for the usual mistakes.

use super::{Rule, SyntaxError};
use crate::lang::syntax::builder::syntax_error;
use crate::lang::{Diagnostic, did_you_mean};

const PARENTHESES: &str = "To spread an expression over several lines, put parentheses around it.";
const FOR_FORM: &str = "Write `[for item in list : value]` or `{for key, item in map : key => value}`.";
const DIRECTIVES: [&str; 5] = ["if", "else", "endif", "for", "endfor"];

impl SyntaxError<'_> {
    pub(super) fn unexpected(&self) -> Diagnostic {
        let error = syntax_error(
            &self.found(),
            format!("expected {}, found {}", self.wanted(), self.describe_found()),
        )
        .maybe_hint(self.hint());
        let previous_end = self.before().trim_end().len();
        match self.missing {
            Rule::no_comma if self.starts_line() => error.label(&self.span(previous_end, 0), "after this"),
            _ => error,
        }
    }

    fn wanted(&self) -> String {
        let closer = self.brackets().next().map_or("", |bracket| bracket.closer);
        let wanted = match self.missing {
            Rule::no_closer | Rule::no_for_end | Rule::no_one_line_end => return format!("`{closer}`"),
            Rule::no_comma => return format!("a comma or `{closer}`"),
            Rule::no_arguments => "`(` after the function's name",
            Rule::no_body if self.has_labels() => "`{`",
            Rule::no_body => "`=` or `{`",
            Rule::no_colon => "`:` after the collection",
            Rule::no_directive => "`if`, `else`, `endif`, `for` or `endfor`",
            Rule::no_end => "the end of the expression",
            Rule::no_equals => "`=` after the key",
            Rule::no_for_name => "a variable name after `for`",
            Rule::no_in => "`in`",
            Rule::no_item => "an attribute or a block",
            Rule::no_line_end => "the end of the line",
            Rule::no_member => "a name after the dot",
            Rule::no_name => "a name after `::`",
            Rule::no_one_line_item => "a new line after `{`",
            Rule::no_otherwise => "`:` and a value for when the condition is false",
            Rule::no_separator => "a comma, a new line or `}`",
            _ => "a value",
        };
        wanted.into()
    }

    fn describe_found(&self) -> String {
        const LONGEST_WORD: usize = 40;
        let found = self.found();
        match self.rest().chars().next() {
            None => "the end of the text".into(),
            Some('\n') => "the end of the line".into(),
            Some('"') => "a string".into(),
            Some(',') => "a comma".into(),
            Some('0'..='9') => "a number".into(),
            _ if found.text().len() > LONGEST_WORD => "a name".into(),
            _ => format!("`{}`", found.text()),
        }
    }

    fn has_labels(&self) -> bool {
        self.before()[self.parent_start()..].trim_end().contains([' ', '\t', '"'])
    }

    fn hint(&self) -> Option<String> {
        let found = self.found();
        let in_text = self.brackets().next().filter(|bracket| bracket.is_in_text());
        let literal = in_text.map(|bracket| {
            let opener = bracket.opener;
            format!(
                "If this is text for another program, write `{}{opener}` to get `{opener}`.",
                &opener[..1]
            )
        });
        match (self.missing, found.text()) {
            (Rule::no_directive | Rule::no_closer, "elif" | "elseif" | "elsif" | "if")
                if in_text.is_some() =>
            {
                Some("Put a second `%{ if }` inside the `%{ else }`.".into())
            }
            (Rule::no_directive, word) => did_you_mean(word, DIRECTIVES).or(literal),
            (_, word) => {
                literal.or_else(|| self.item_hint(word).or_else(|| self.value_hint(word)).map(Into::into))
            }
        }
    }

    /// Hints for mistakes in the form of attributes, blocks and object entries.
    fn item_hint(&self, found: &str) -> Option<&'static str> {
        let is_key = matches!(self.missing, Rule::no_item | Rule::no_value);
        Some(match (self.missing, found) {
            (_, "?" | ":" | "+" | "*" | "." | "&&" | "||" | "==" | "!=") if is_key && self.starts_line() => {
                PARENTHESES
            }
            (Rule::no_item, "\"") => "An attribute's name has no quotes. For a map, write `name = { … }`.",
            (Rule::no_item, "{") if self.before().trim().is_empty() => {
                "This looks like JSON. Write `name = value`, one to a line, with no braces around them."
            }
            (Rule::no_item, _) if found.starts_with(|c: char| c.is_ascii_digit()) => {
                "A name starts with a letter or `_`."
            }
            (Rule::no_body, "") if self.rest().trim_start().starts_with('{') => {
                "Put the `{` on the same line as the block's name."
            }
            (Rule::no_body, "=") => "A block has no `=`, and an attribute's name is a single word.",
            (Rule::no_body, "." | "[") if !self.before().ends_with(' ') => {
                "A name is a single word. To set part of a value, write `name = { key = value }`."
            }
            (Rule::no_body, _) => "An attribute is written `name = value`, and a block `name { … }`.",
            (Rule::no_line_end, ",") => "Attributes and blocks are separated by new lines. Remove the comma.",
            (Rule::no_line_end, "}") => "Put the `}` on a line of its own.",
            (Rule::no_one_line_end | Rule::no_one_line_item, _) => {
                "A block on one line holds one attribute at most. Otherwise, start a new line after `{`."
            }
            (Rule::no_equals, "{") => "Inside a value there are no blocks. Write `name = { … }`.",
            (Rule::no_equals, "," | "}") => "Braces hold `key = value` pairs. For a list, use `[ ]`.",
            (Rule::no_equals, _) => {
                "Write `key = value`, with quotes around a key that is not a single word."
            }
            _ => return None,
        })
    }

    /// Hints for mistakes inside an expression.
    fn value_hint(&self, found: &str) -> Option<&'static str> {
        let is_word = found.starts_with(char::is_alphanumeric);
        let is_list = self.brackets().next().is_some_and(|bracket| bracket.rule == Rule::tuple);
        let previous = self.before().chars().next_back().unwrap_or(' ');
        Some(match (self.missing, found) {
            (Rule::no_for_name, "=" | ":") => "As a first key, `for` needs quotes: `\"for\"`.",
            (Rule::no_for_name | Rule::no_in | Rule::no_colon | Rule::no_for_end, _) => FOR_FORM,
            (Rule::no_value | Rule::no_otherwise, "") if !self.rest().is_empty() => {
                match self.before().trim_end().ends_with('=') {
                    true => "The value must start on the same line as the `=`.",
                    false => PARENTHESES,
                }
            }
            (Rule::no_value, "." | "/" | "~" | "*") => {
                "Text needs double quotes, and a number a digit first."
            }
            (Rule::no_value, _) => return None,
            (Rule::no_member, "\"" | "[" | "(") => "To look up a key, write `map[\"key\"]` with no dot.",
            (Rule::no_comma, "=" | ":") if is_list => "Square brackets hold a list. For keys, use `{ }`.",
            (Rule::no_comma, "...") => {
                "Only a call's last argument can be spread. To join lists, use `concat()`."
            }
            (_, "&" | "and") => "Write `&&`.",
            (_, "|" | "or") => "Write `||`.",
            (_, "if" | "then" | "else") => "A choice is written `condition ? a : b`.",
            (Rule::no_line_end | Rule::no_separator | Rule::no_closer | Rule::no_end, "=") => {
                "To compare, write `==`. A new attribute needs a new line."
            }
            _ if is_word && previous == '"' => {
                r#"Is a quote missing? A quote inside a string is written `\"`."#
            }
            _ if is_word && previous.is_ascii_digit() => {
                "Numbers are decimal and have no unit. Text needs double quotes."
            }
            (Rule::no_line_end, _) => {
                "Each attribute and block needs its own line. Text needs double quotes."
            }
            _ => return None,
        })
    }
}
