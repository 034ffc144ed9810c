//! The names of instances, as in `module.pool["gpu"].openstack_server.node[2]`.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Mode {
    Managed,
    Data,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum InstanceKey {
    #[default]
    None,
    Index(usize),
    Name(Arc<str>),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ModuleStep {
    pub name: Arc<str>,
    pub key: InstanceKey,
}

/// One instance of a module. The root's path is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ModulePath(pub Vec<ModuleStep>);

/// One instance of a resource or data source. Indexes sort as numbers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address {
    pub module: ModulePath,
    pub mode: Mode,
    pub kind: Arc<str>,
    pub name: Arc<str>,
    pub key: InstanceKey,
}

impl ModulePath {
    pub fn child(&self, name: &Arc<str>, key: InstanceKey) -> Self {
        Self(self.0.iter().cloned().chain([ModuleStep { name: name.clone(), key }]).collect())
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    /// `name` as seen from the root.
    pub fn qualify(&self, name: impl fmt::Display) -> String {
        if self.is_root() { name.to_string() } else { format!("{self}.{name}") }
    }
}

impl Address {
    pub fn with_key(&self, key: InstanceKey) -> Self {
        Self { key, ..self.clone() }
    }
}

impl fmt::Display for InstanceKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => Ok(()),
            Self::Index(index) => write!(f, "[{index}]"),
            Self::Name(name) => write!(f, "[{}]", serde_json::Value::from(&**name)),
        }
    }
}

impl fmt::Display for ModulePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(position, step)| {
            write!(f, "{}module.{}{}", if position == 0 { "" } else { "." }, step.name, step.key)
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dot = if self.module.is_root() { "" } else { "." };
        let data = if self.mode == Mode::Data { "data." } else { "" };
        write!(f, "{}{dot}{data}{}.{}{}", self.module, self.kind, self.name, self.key)
    }
}

/// Splits `a.b["c"].d` into its names, each with its key.
pub(super) fn segments(mut text: &str) -> Option<Vec<(Arc<str>, InstanceKey)>> {
    let mut found = Vec::new();
    loop {
        let (name, mut rest) = text.split_at(text.find(['.', '[']).unwrap_or(text.len()));
        if name.is_empty()
            || name.contains(|c: char| c.is_ascii() && !c.is_alphanumeric() && !"_-".contains(c))
        {
            return None;
        }
        let mut key = InstanceKey::None;
        if let Some(inside) = rest.strip_prefix('[') {
            let length;
            (key, length) = leading_key(inside)?;
            rest = inside.get(length..)?.strip_prefix(']')?;
        }
        found.push((name.into(), key));
        if rest.is_empty() {
            return Some(found);
        }
        text = rest.strip_prefix('.')?;
    }
}

fn leading_key(text: &str) -> Option<(InstanceKey, usize)> {
    if text.starts_with('"') {
        let mut strings = serde_json::Deserializer::from_str(text).into_iter::<String>();
        return Some((InstanceKey::Name(strings.next()?.ok()?.into()), strings.byte_offset()));
    }
    let length = text.find(']')?;
    Some((InstanceKey::Index(text[..length].parse().ok()?), length))
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let selector: super::Selector = text.parse()?;
        selector.instance().ok_or_else(|| format!("`{text}` names a module, not a resource"))
    }
}

impl Serialize for Address {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Address {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_read_back_as_written() {
        for text in ["a.b", "data.a.b[10]", r#"module.m["x\"].y"].module.n[0].a.b["é\n"]"#] {
            assert_eq!(text.parse::<Address>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn malformed_addresses_are_refused() {
        for text in ["", "a", "a.b.c", "a[0].b", "a.b[", "a.b[x]", "a.b[-1]", "module.m", "a.b[0][1]", "a. b"]
        {
            assert!(text.parse::<Address>().is_err(), "{text}");
        }
    }

    #[test]
    fn indexes_sort_as_numbers() {
        assert!("a.b[2]".parse::<Address>().unwrap() < "a.b[10]".parse().unwrap());
    }
}
