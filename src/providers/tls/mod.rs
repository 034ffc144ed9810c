//! Keys and certificates.

mod certificate;
mod key;
pub mod pki;
mod provider;

pub use provider::provider;
