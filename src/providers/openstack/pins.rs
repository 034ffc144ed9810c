//! Answers of data sources that are stored whole in the lock file.

use serde_json::Value as Json;

use crate::providers::json::entries;
use crate::providers::{Answer, Attributes, Error, ReadJson, Result};

/// An answer whose pin is the whole of it, so that it can be given again without the cloud.
pub fn pinned(found: Json) -> Answer {
    let mut attributes = entries(found);
    attributes.retain(|_, value| !value.is_null());
    Answer { pin: Some(attributes.clone()), attributes, notes: Vec::new() }
}

/// The answer that a pin stands for. The lock file may have been edited, or badly merged.
pub fn held(pin: &Attributes) -> Result<Answer> {
    match pin.text("id") {
        Some(_) => Ok(pinned(Json::Object(pin.clone()))),
        None => Err(Error::new("its pin in the lock file has no id").hint("Run `kplan update`.")),
    }
}
