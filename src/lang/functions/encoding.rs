//! Functions that encode and decode: Base64, gzip, CSV, JSON, YAML, URLs and character sets.

use std::collections::BTreeSet;

use std::io::{self, Read, Write};

use base64::engine::general_purpose::{GeneralPurpose, GeneralPurposeConfig, STANDARD};
use base64::{Engine, alphabet};
use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};
use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::DeflateEncoder;

use super::signature::{Arguments, CallResult, Function, Kind, function, invalid, invalid_call, text};
use super::string::STRING;
use super::{yaml_reader, yaml_writer};
use crate::lang::describe::quote_short;
use crate::lang::eval::budget::{MAX_TEXT, SizeCounter, check_text};
use crate::lang::{Type, Value};

const VALUE: &[(&str, Kind)] = &[("value", Kind::Nullable)];
const ENCODED: &[(&str, Kind)] = &[("string", Kind::String), ("encoding", Kind::String)];

#[rustfmt::skip]
pub const FUNCTIONS: &[Function] = &[
    function("base64decode", STRING, Kind::String, "The UTF-8 text that the Base64 holds.",
        |a| utf8(&from_base64(a.text(0))?)),
    function("base64encode", STRING, Kind::String, "The string's UTF-8 bytes in Base64.",
        |a| base64(a.text(0))),
    function("base64gunzip", STRING, Kind::String, "The UTF-8 text that Base64 of gzip holds.", base64gunzip),
    function("base64gzip", STRING, Kind::String, "The string, compressed with gzip, in Base64.",
        |a| base64(gzip(a.text(0).as_bytes()).map_err(|error| invalid_call(error.to_string()))?)),
    function("csvdecode", STRING, Kind::List, "An object for each row of CSV; the first row names the attributes.",
        csvdecode),
    function("jsondecode", STRING, Kind::Any, "The value that the JSON spells.",
        |a| Value::from_json_text(a.text(0)).map_err(|reason| invalid(0, format!("this is not JSON: {reason}")))),
    function("jsonencode", VALUE, Kind::String, "The value as JSON on one line, with keys sorted.",
        |a| text(a[0].to_html_safe_json()?)),
    function("textdecodebase64", ENCODED, Kind::String, "The text that the Base64 holds in this character encoding.",
        |a| text(Charset::named(a)?.decode(&from_base64(a.text(0))?)?)),
    function("textencodebase64", ENCODED, Kind::String, "The string's bytes in this character encoding, in Base64.",
        |a| base64(Charset::named(a)?.encode(a.text(0))?)),
    function("urldecode", STRING, Kind::String, "The text that a part of a URL's query stands for.", urldecode),
    function("urlencode", STRING, Kind::String, "The string, escaped for a URL's query.", urlencode),
    function("yamldecode", STRING, Kind::Any, "The value that one YAML document spells.",
        |a| yaml_reader::read(a.text(0))),
    function("yamlencode", VALUE, Kind::String, "The value as YAML, with keys sorted and every string quoted.",
        |a| text(yaml_writer::write(&a[0])?)),
];

pub fn base64(bytes: impl AsRef<[u8]>) -> CallResult {
    check_text(bytes.as_ref().len() / 3 * 4)?;
    Ok(STANDARD.encode(bytes).into())
}

/// Line breaks are skipped.
pub fn from_base64(encoded: &str) -> CallResult<Vec<u8>> {
    const LENIENT: GeneralPurpose = GeneralPurpose::new(
        &alphabet::STANDARD,
        GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
    );
    LENIENT.decode(encoded.replace(['\r', '\n'], "")).map_err(|_| invalid(0, "this is not Base64"))
}

pub fn utf8(bytes: &[u8]) -> CallResult {
    text(str::from_utf8(bytes).map_err(|_| invalid(0, "the bytes that this holds are not UTF-8 text"))?)
}

/// gzip with Terraform's exact framing: no name or time, a flush, and then an empty last block.
fn gzip(bytes: &[u8]) -> io::Result<Vec<u8>> {
    const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
    const LAST_BLOCK: [u8; 5] = [1, 0, 0, 0xff, 0xff];
    let mut encoder = DeflateEncoder::new(HEADER.to_vec(), Compression::default());
    encoder.write_all(bytes)?;
    let body = encoder.flush_finish()?;
    let (checksum, length) = (crc32fast::hash(bytes).to_le_bytes(), (bytes.len() as u32).to_le_bytes());
    Ok([&body[..], &LAST_BLOCK, &checksum, &length].concat())
}

fn base64gunzip(a: &Arguments<'_>) -> CallResult {
    let (compressed, mut bytes) = (from_base64(a.text(0))?, Vec::new());
    let mut decoder = MultiGzDecoder::new(&compressed[..]).take(MAX_TEXT + 1);
    decoder.read_to_end(&mut bytes).map_err(|_| invalid(0, "the bytes that this holds are not gzip"))?;
    check_text(bytes.len())?;
    utf8(&bytes)
}

fn csvdecode(a: &Arguments<'_>) -> CallResult {
    let source = a.text(0).replace("\r\n", "\n");
    if !quotes_enclose_fields(&source) {
        return Err(invalid(
            0,
            "this is not CSV: quotes must enclose a whole field, and be doubled inside it",
        ));
    }
    let mut reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .terminator(csv::Terminator::Any(b'\n'))
        .from_reader(source.strip_suffix('\r').unwrap_or(&source).as_bytes());
    let mut rows = reader.records().map(|row| row.map_err(|error| invalid(0, error.to_string())));
    let names = rows.next().ok_or_else(|| invalid(0, "there is no header row"))??;
    let mut seen = BTreeSet::new();
    if let Some(twice) = names.iter().find(|name| !seen.insert(*name)) {
        return Err(invalid(0, format!("two columns are named {}", quote_short(twice))));
    }
    let mut counter = SizeCounter::default();
    let objects = rows.map(|row| {
        let object = Value::object(names.iter().zip(row?.iter().map(Value::normalized)));
        counter.add(&object)?;
        Ok(object)
    });
    let ty = Type::object(names.iter().map(|name| (name, Type::String)));
    Ok(Value::list(ty, objects.collect::<CallResult<Vec<_>>>()?))
}

/// The `csv` crate accepts a stray quote and swallows the rows after it, so this is checked first.
fn quotes_enclose_fields(source: &str) -> bool {
    let quotes = source.matches('"').count();
    let mut outside = source.split('"').enumerate().step_by(2).filter(|(_, piece)| !piece.is_empty());
    quotes.is_multiple_of(2)
        && outside.all(|(at, piece)| {
            (at == 0 || piece.starts_with([',', '\n'])) && (at == quotes || piece.ends_with([',', '\n']))
        })
}

#[derive(Clone, Copy)]
enum Charset {
    /// `marked` is with a byte-order mark.
    Utf16 {
        big_endian: bool,
        marked: bool,
    },
    /// One byte is one code point, up to this one.
    Bytes {
        highest: u8,
    },
    Other(&'static Encoding),
}

impl Charset {
    fn named(a: &Arguments<'_>) -> CallResult<Self> {
        Ok(match a.text(1).trim().to_ascii_uppercase().as_str() {
            "UTF-16" => Self::Utf16 { big_endian: true, marked: true },
            "UTF-16BE" => Self::Utf16 { big_endian: true, marked: false },
            "UTF-16LE" => Self::Utf16 { big_endian: false, marked: false },
            "ISO-8859-1" | "ISO_8859-1" | "LATIN1" | "L1" => Self::Bytes { highest: 0xff },
            "US-ASCII" => Self::Bytes { highest: 0x7f },
            // By canonical name only: `encoding_rs` maps many others to a merely similar encoding.
            name => Encoding::for_label_no_replacement(name.as_bytes())
                .filter(|encoding| encoding.name().eq_ignore_ascii_case(name))
                .map(Self::Other)
                .ok_or_else(|| {
                    invalid(1, "an encoding such as UTF-16LE, ISO-8859-1 or windows-1252 is required")
                })?,
        })
    }

    fn encode(self, text: &str) -> CallResult<Vec<u8>> {
        let encoded = match self {
            Self::Utf16 { big_endian, marked } => {
                let units = marked.then_some(0xfeff).into_iter().chain(text.encode_utf16());
                Some(units.flat_map(if big_endian { u16::to_be_bytes } else { u16::to_le_bytes }).collect())
            }
            Self::Bytes { highest } => {
                text.chars().map(|c| u8::try_from(c).ok().filter(|byte| *byte <= highest)).collect()
            }
            Self::Other(encoding) => {
                let (bytes, _, lossy) = encoding.encode(text);
                (!lossy).then(|| bytes.into())
            }
        };
        encoded.ok_or_else(|| invalid(0, "the encoding lacks one of these characters"))
    }

    fn decode(self, bytes: &[u8]) -> CallResult<String> {
        let strictly = |encoding: &'static Encoding, bytes| {
            encoding.decode_without_bom_handling_and_without_replacement(bytes).map(String::from)
        };
        let decoded = match (self, bytes) {
            (Self::Other(encoding), _) => strictly(encoding, bytes),
            (Self::Utf16 { marked: true, .. }, [0xfe, 0xff, rest @ ..]) => strictly(UTF_16BE, rest),
            (Self::Utf16 { marked: true, .. }, [0xff, 0xfe, rest @ ..]) => strictly(UTF_16LE, rest),
            (Self::Utf16 { big_endian, .. }, _) => {
                strictly(if big_endian { UTF_16BE } else { UTF_16LE }, bytes)
            }
            (Self::Bytes { highest }, _) => {
                bytes.iter().map(|&byte| (byte <= highest).then_some(char::from(byte))).collect()
            }
        };
        decoded.ok_or_else(|| invalid(0, "the bytes that this holds are not text in that encoding"))
    }
}

/// Terraform differs from the web's rules in two characters.
fn urlencode(a: &Arguments<'_>) -> CallResult {
    let encoded: String = url::form_urlencoded::byte_serialize(a.text(0).as_bytes()).collect();
    text(encoded.replace('*', "%2A").replace("%7E", "~"))
}

fn urldecode(a: &Arguments<'_>) -> CallResult {
    let spaced = a.text(0).replace('+', " ");
    let mut pieces = spaced.split('%');
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let escaped = piece.get(..2).and_then(|digits| hex::decode(digits).ok());
        bytes.extend(escaped.ok_or_else(|| invalid(0, "a `%` must be followed by two hexadecimal digits"))?);
        bytes.extend(piece[2..].bytes());
    }
    utf8(&bytes)
}
