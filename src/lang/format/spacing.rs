//! Decides whether two tokens on a line have a space between them.

use crate::lang::syntax::tokens::{Kind, Token};

/// Whether a space follows `tokens[index]`, which must not be the last.
pub fn space_after(tokens: &[Token], index: usize) -> bool {
    let before = index.checked_sub(1).map(|previous| &tokens[previous]);
    let (left, right) = (&tokens[index], &tokens[index + 1]);
    match ((left.kind, left.symbol()), (right.kind, right.symbol())) {
        (_, (Kind::Newline, _)) => false,
        ((Kind::Word, _), (_, "(" | "::")) | ((_, "::"), (Kind::Word, _)) => false,
        ((Kind::Number, _), (_, ".")) => tokens.get(index + 2).is_some_and(would_continue_number),
        ((_, "."), _) | (_, (_, "." | "," | "...")) => false,
        ((_, ","), _) => true,
        ((Kind::OpenText | Kind::Text, _), _) | (_, (Kind::Text | Kind::CloseText, _)) => false,
        // In `for x in [a]`, the bracket is not an index.
        ((Kind::Word, _), _) if left.text == "in" && before.is_some_and(|it| it.kind == Kind::Word) => true,
        ((Kind::Word | Kind::Number, _), (_, "[")) => false,
        (_, (_, "[")) if left.depth_change() < 0 => false,
        ((_, "!"), _) => false,
        ((_, "-"), _) => before.is_some_and(may_precede_subtraction),
        ((_, "{"), (_, "}")) => false,
        ((_, "{"), _) | (_, (_, "}")) => true,
        ((Kind::OpenSequence, _), (_, "{")) | ((_, "}"), (Kind::CloseSequence, _)) => true,
        ((Kind::CloseSequence, _), (Kind::OpenSequence, _)) => false,
        _ => left.depth_change() <= 0 && right.depth_change() >= 0,
    }
}

/// Without its space, `list.0 .1` would hold the number `0.1`.
fn would_continue_number(after_dot: &Token) -> bool {
    let exponent = after_dot.text.strip_prefix(['e', 'E']).map(|rest| rest.strip_prefix('-').unwrap_or(rest));
    exponent.unwrap_or(after_dot.text).starts_with(|c: char| c.is_ascii_digit())
}

/// Terraform takes a minus after `=>`, `${` or a keyword for a subtraction too.
fn may_precede_subtraction(token: &Token) -> bool {
    matches!(token.symbol(), "" | ")" | "]" | "}" | "=>")
}
