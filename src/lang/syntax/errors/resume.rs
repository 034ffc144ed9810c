//! Where to go on after a fault, so that one mistake gives one message.

use super::{Fault, Line, Rule};

impl Fault<'_> {
    /// The start of the top-level item that holds the fault, or else of the fault's line.
    pub fn item_start(&self) -> usize {
        self.open.first().map_or(self.line().start, |item| item.start)
    }

    /// The next line that is not indented and is surely the start of a top-level item.
    pub fn next_item(&self) -> Option<usize> {
        if self.missing == Rule::too_deep || self.merge_conflict().is_some() || self.rest().starts_with("/*")
        {
            return None;
        }
        let fault_line = self.line().start;
        let mut open_brackets = 0;
        let mut heredoc = None;
        for line in Line::all_from(&self.file.text, self.item_start()) {
            if let Some(marker) = heredoc {
                heredoc = heredoc.filter(|_| line.text.trim() != marker);
                continue;
            }
            let is_ahead = line.start > fault_line || line.start == fault_line && self.starts_item_outside();
            let is_item = || line.starts_block() || open_brackets <= 0 && line.starts_attribute();
            if is_ahead && line.indentation() == 0 && is_item() {
                return Some(line.start);
            }
            heredoc = line.heredoc_marker();
            open_brackets += line.text.bytes().map(bracket_change).sum::<isize>();
        }
        None
    }
}

fn bracket_change(byte: u8) -> isize {
    match byte {
        b'(' | b'[' | b'{' => 1,
        b')' | b']' | b'}' => -1,
        _ => 0,
    }
}
