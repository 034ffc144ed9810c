//! Unpacks a stream of bytes by what its first bytes say it is.

use std::io::{self, Cursor, Read};

use flate2::read::MultiGzDecoder;
use liblzma::read::XzDecoder;

/// How much is read, unpacked or sent at a time.
pub const CHUNK: usize = 256 << 10;

/// Each format's usual suffix, and how its files begin.
const FORMATS: [(&str, &[u8]); 5] = [
    (".xz", b"\xfd7zXZ\0"),
    (".gz", b"\x1f\x8b\x08"),
    (".bz2", b"BZh"),
    (".zst", b"\x28\xb5\x2f\xfd"),
    (".zip", b"PK\x03\x04"),
];
const MAX_SIGNATURE: u64 = 6;

/// What `source` holds. Its `name` only serves to tell an error page from an image.
pub fn unpacked<'a>(mut source: impl Read + 'a, name: &str) -> io::Result<Box<dyn Read + 'a>> {
    let mut start = Vec::new();
    source.by_ref().take(MAX_SIGNATURE).read_to_end(&mut start)?;
    let found = FORMATS.iter().find(|(_, signature)| start.starts_with(signature));
    let promised = FORMATS.iter().find(|(suffix, _)| name.ends_with(suffix));
    let whole = Cursor::new(start).chain(source);
    match (found, promised) {
        (Some((".xz", _)), _) => Ok(Box::new(XzDecoder::new_multi_decoder(whole))),
        (Some((".gz", _)), _) => Ok(Box::new(MultiGzDecoder::new(whole))),
        (Some((suffix, _)), _) => {
            Err(io::Error::other(format!("it is a {suffix} file, and only .xz and .gz can be unpacked")))
        }
        (None, Some((suffix, _))) => {
            Err(io::Error::other(format!("its name ends in {suffix}, but it holds something else")))
        }
        (None, None) => Ok(Box::new(whole)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn xz(text: &str) -> Vec<u8> {
        liblzma::encode_all(text.as_bytes(), 1).unwrap()
    }

    fn gz(text: &str) -> Vec<u8> {
        let mut packed = Vec::new();
        flate2::read::GzEncoder::new(text.as_bytes(), Default::default()).read_to_end(&mut packed).unwrap();
        packed
    }

    fn unpack(bytes: &[u8], name: &str) -> io::Result<String> {
        io::read_to_string(unpacked(bytes, name)?)
    }

    #[test]
    fn every_part_is_unpacked_whatever_the_name() {
        assert_eq!(unpack(&[xz("one "), xz("two")].concat(), "download").unwrap(), "one two");
        assert_eq!(unpack(&[gz("one "), gz("two")].concat(), "a.xz").unwrap(), "one two");
        assert_eq!(unpack(b"raw", "a.img").unwrap(), "raw");
    }

    #[test]
    fn a_file_that_is_cut_short_anywhere_is_an_error() {
        for (packed, name) in [(xz("some content"), "a.xz"), (gz("some content"), "a.gz")] {
            for length in 0..packed.len() {
                assert!(unpack(&packed[..length], name).is_err(), "{length} bytes of {name}");
            }
        }
    }

    #[test]
    fn other_formats_and_error_pages_are_named() {
        assert!(unpack(b"BZh91AY", "a").unwrap_err().to_string().contains("a .bz2 file"));
        assert!(unpack(b"<html>", "a.xz").unwrap_err().to_string().contains("holds something else"));
    }
}
