//! Reads one cloud from a YAML file. Every value is asked for as text, so `0123` stays `0123`.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, Visitor};

use super::{CLOUD_KEYS, Credentials, is_known};

#[derive(Default)]
pub struct Listing {
    /// Whether the file has the section that lists clouds.
    pub has_section: bool,
    pub names: Vec<String>,
    pub wanted: Credentials,
    /// A key that is under `auth` and belongs beside it.
    pub misplaced: Option<String>,
}

/// The error is only a line number. The parser's own message would quote the file, secrets and all.
pub fn read(text: &str, section: &str, wanted: Option<&str>) -> Result<Listing, String> {
    let mut listing = Listing::default();
    let reader = Reader { level: Level::File, section, wanted, listing: &mut listing };
    match serde_saphyr::with_deserializer_from_str(text, |yaml| reader.deserialize(yaml)) {
        Ok(()) => Ok(listing),
        Err(error) => Err(error.location().map_or_else(String::new, |at| format!(" at line {}", at.line()))),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Level {
    File,
    Clouds,
    Cloud,
    Auth,
}

struct Reader<'a> {
    level: Level,
    section: &'a str,
    wanted: Option<&'a str>,
    listing: &'a mut Listing,
}

impl Reader<'_> {
    /// Takes note of a key, and says which level its value is, if it is a mapping that we want.
    fn enter(&mut self, key: &str) -> Option<Level> {
        match self.level {
            Level::File if key == self.section => {
                self.listing.has_section = true;
                return Some(Level::Clouds);
            }
            Level::Clouds => {
                self.listing.names.push(key.to_owned());
                return (self.wanted == Some(key)).then_some(Level::Cloud);
            }
            Level::Cloud if key == "auth" => return Some(Level::Auth),
            Level::Auth if CLOUD_KEYS.contains(&key) => self.listing.misplaced = Some(key.to_owned()),
            Level::Cloud | Level::Auth if !is_known(key) => {
                self.listing.wanted.unknown_keys.push(key.to_owned())
            }
            _ => {}
        }
        None
    }
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, yaml: D) -> Result<(), D::Error> {
        yaml.deserialize_option(self)
    }
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a mapping")
    }

    fn visit_none<E: Error>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_some<D: Deserializer<'de>>(self, yaml: D) -> Result<(), D::Error> {
        yaml.deserialize_map(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<(), A::Error> {
        while let Some(key) = entries.next_key::<String>()? {
            let in_cloud = matches!(self.level, Level::Cloud | Level::Auth);
            let key = if in_cloud { key.replace('-', "_") } else { key };
            if let Some(level) = self.enter(&key) {
                entries.next_value_seed(Reader { level, listing: &mut *self.listing, ..self })?;
            } else if in_cloud && is_known(&key) {
                self.listing.wanted.set(&key, &entries.next_value::<Option<String>>()?.unwrap_or_default());
            } else {
                entries.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}
