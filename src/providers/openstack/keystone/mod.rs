//! Keystone: application credentials.

mod credential;

use super::resource::Resource;

pub const RESOURCES: &[&dyn Resource] = &[&credential::Credential];
