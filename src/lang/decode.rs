//! Decodes a file's bytes to text with LF line ends.

use std::sync::Arc;

use encoding_rs::UTF_8;

use super::limits::MAX_SOURCE_BYTES;
use super::{Code, Diagnostics, SourceFile};

/// A source file from its bytes. `name` is how messages refer to it.
pub fn decode(name: &str, bytes: &[u8]) -> Result<Arc<SourceFile>, Diagnostics> {
    if bytes.len() > MAX_SOURCE_BYTES {
        return Err(Code::Limit
            .error(format!("`{name}` is too large"))
            .detail(format!("A source file may hold at most {} MiB.", MAX_SOURCE_BYTES >> 20))
            .hint("Split it into several files, or read bulk data with `file()`.")
            .into());
    }
    let text = decode_text(bytes).map_err(|reason| {
        Code::Syntax.error(format!("cannot read `{name}` as text: {reason}")).hint("Save the file as UTF-8.")
    })?;
    // If CR line ends were kept, a first comment would hide the whole file, and a plan delete everything.
    Ok(SourceFile::new(name, if text.contains('\n') { text } else { text.replace('\r', "\n") }))
}

/// Reads UTF-8, or UTF-16 with a byte-order mark. Drops the mark and turns CRLF into LF. The error is a clause
/// such as "line 3 is not valid UTF-8", and quotes none of the text.
pub fn decode_text(bytes: &[u8]) -> Result<String, String> {
    let (text, encoding, is_malformed) = UTF_8.decode(bytes);
    if is_malformed {
        let line = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default().split('\n').count();
        return Err(format!("line {line} is not valid {}", encoding.name()));
    }
    // Such a file is also valid UTF-8, and would be misread without a word.
    if text.chars().take(2).any(|c| c == '\0') {
        return Err("it starts like UTF-32, or like UTF-16 without a byte-order mark".into());
    }
    Ok(unix_line_ends(text.trim_start_matches('\u{FEFF}')))
}

/// Whether the first line ends in CRLF.
pub fn uses_crlf(bytes: &[u8]) -> bool {
    UTF_8.decode(bytes).0.split_once('\n').is_some_and(|(line, _)| line.ends_with('\r'))
}

/// A file that was converted twice has several CRs before each LF.
fn unix_line_ends(text: &str) -> String {
    let parts = text.split_inclusive('\n').flat_map(|line| match line.strip_suffix('\n') {
        Some(content) => [content.trim_end_matches('\r'), "\n"],
        None => [line, ""],
    });
    parts.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "# größe 😀\nname = \"a\"\n";

    fn in_utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
        text.encode_utf16().flat_map(bytes).collect()
    }

    #[test]
    fn every_way_of_saving_gives_the_same_text() {
        for line_end in ["\n", "\r\n", "\r\r\n"] {
            let plain = TEXT.replace('\n', line_end);
            let marked = format!("\u{FEFF}{plain}");
            let (little, big) = (in_utf16(&marked, u16::to_le_bytes), in_utf16(&marked, u16::to_be_bytes));
            for bytes in [plain.into_bytes(), marked.into_bytes(), little, big] {
                assert_eq!(decode_text(&bytes).as_deref(), Ok(TEXT), "{bytes:?}");
            }
        }
    }

    #[test]
    fn other_control_characters_stay() {
        for text in ["", "a\rb\r", "one\0two\0"] {
            assert_eq!(decode_text(text.as_bytes()).as_deref(), Ok(text));
        }
    }

    #[test]
    fn bad_bytes_are_named_by_line() {
        let reason = |bytes: &[u8]| decode_text(bytes).unwrap_err();
        assert_eq!(reason(b"a\nb\ngr\xF6\xDFe\n"), "line 3 is not valid UTF-8");
        assert_eq!(reason(b"\xFF\xFEa\0\n\0\x00\xD8a\0"), "line 2 is not valid UTF-16LE");
        assert_eq!(reason(b"\xFF\xFEa\0b"), "line 1 is not valid UTF-16LE");
        for bytes in [&b"\xFF\xFE\0\0a\0\0\0"[..], b"a\0b\0", b"\0a\0b"] {
            assert_eq!(reason(bytes), "it starts like UTF-32, or like UTF-16 without a byte-order mark");
        }
    }

    #[test]
    fn a_huge_file_is_refused() {
        let errors = decode("big.kp", &vec![b' '; MAX_SOURCE_BYTES + 1]).unwrap_err();
        assert_eq!(errors.0[0].headline, "`big.kp` is too large");
    }
}
