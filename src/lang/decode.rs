//! Bytes, as editors and shells save them, to text.

use std::sync::Arc;

use super::limits::MAX_SOURCE_BYTES;
use super::{Diagnostic, Diagnostics, SourceFile};

/// A source file from its bytes. `name` is how messages refer to it.
pub fn decode(name: &str, bytes: &[u8]) -> Result<Arc<SourceFile>, Diagnostics> {
    if bytes.len() > MAX_SOURCE_BYTES {
        return Err(Diagnostic::error(format!("`{name}` is too large"))
            .detail(format!("A source file may hold at most {} MiB.", MAX_SOURCE_BYTES >> 20))
            .hint("Split it into several files, or read bulk data with `file()`.")
            .into());
    }
    let text = decode_text(bytes).map_err(|reason| {
        Diagnostic::error(format!("cannot read `{name}` as text: {reason}")).hint("Save the file as UTF-8.")
    })?;
    // With carriage returns alone, a first comment would swallow the file, and a plan delete everything.
    Ok(SourceFile::new(name, if text.contains('\n') { text } else { text.replace('\r', "\n") }))
}

/// Reads UTF-8 or UTF-16, drops a byte-order mark and turns CRLF into LF. The error is a clause
/// that names the line, such as "line 3 is not valid UTF-8", and quotes none of the text.
pub fn decode_text(bytes: &[u8]) -> Result<String, String> {
    Ok(unix_line_ends(unicode(bytes)?.trim_start_matches('\u{FEFF}')))
}

/// Whether the first line ends in CRLF.
pub fn uses_crlf(bytes: &[u8]) -> bool {
    unicode(bytes).is_ok_and(|text| text.split_once('\n').is_some_and(|(line, _)| line.ends_with('\r')))
}

fn unicode(bytes: &[u8]) -> Result<String, String> {
    match bytes {
        [0xFF, 0xFE, 0, 0, ..] | [0, 0, 0xFE, 0xFF, ..] => Err("it is in UTF-32".into()),
        [0xFF, 0xFE, ..] => utf16(bytes, u16::from_le_bytes),
        [0xFE, 0xFF, ..] => utf16(bytes, u16::from_be_bytes),
        _ if looks_like_utf16(bytes, u16::from_le_bytes) => utf16(bytes, u16::from_le_bytes),
        _ if looks_like_utf16(bytes, u16::from_be_bytes) => utf16(bytes, u16::from_be_bytes),
        _ => utf8(bytes),
    }
}

fn utf8(bytes: &[u8]) -> Result<String, String> {
    match bytes.utf8_chunks().next() {
        None => Ok(String::new()),
        Some(chunk) if chunk.invalid().is_empty() => Ok(chunk.valid().to_owned()),
        Some(chunk) => Err(invalid_after(chunk.valid(), "UTF-8")),
    }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, String> {
    let (pairs, odd_byte) = bytes.as_chunks();
    let mut text = String::with_capacity(pairs.len());
    for decoded in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(decoded.map_err(|_| invalid_after(&text, "UTF-16"))?);
    }
    if odd_byte.is_empty() { Ok(text) } else { Err(invalid_after(&text, "UTF-16")) }
}

/// Without a byte-order mark, UTF-16 shows by its ASCII characters, each of which has a zero byte.
fn looks_like_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> bool {
    const SAMPLE: usize = 4096;
    let sample = || bytes.as_chunks().0.iter().take(SAMPLE).copied().map(unit);
    let ascii = sample().filter(|unit| matches!(unit, 0x09 | 0x0A | 0x0D | 0x20..0x7F)).count();
    bytes.len().is_multiple_of(2) && ascii * 2 > sample().count() && sample().all(|unit| unit != 0)
}

fn invalid_after(good: &str, encoding: &str) -> String {
    format!("line {} is not valid {encoding}", 1 + good.matches('\n').count())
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
        for mark in ["", "\u{FEFF}"] {
            for line_end in ["\n", "\r\n", "\r\r\n"] {
                let saved = format!("{mark}{}", TEXT.replace('\n', line_end));
                let (little, big) = (in_utf16(&saved, u16::to_le_bytes), in_utf16(&saved, u16::to_be_bytes));
                for bytes in [saved.into_bytes(), little, big] {
                    assert_eq!(decode_text(&bytes).as_deref(), Ok(TEXT), "{bytes:?}");
                }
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
        assert_eq!(reason(b"\xFF\xFEa\0\n\0\x00\xD8a\0"), "line 2 is not valid UTF-16");
        assert_eq!(reason(b"\xFF\xFEa\0b"), "line 1 is not valid UTF-16");
        assert_eq!(reason(b"\xFF\xFE\0\0a\0\0\0"), "it is in UTF-32");
    }

    #[test]
    fn a_huge_file_is_refused() {
        let faults = decode("big.kp", &vec![b' '; MAX_SOURCE_BYTES + 1]).unwrap_err();
        assert_eq!(faults.0[0].headline, "`big.kp` is too large");
    }
}
