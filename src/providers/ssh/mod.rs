//! Hosts that answer SSH: logging in, running scripts and forwarding ports.

mod credentials;
mod host;
mod host_keys;
mod link;
mod login;
mod pool;
mod script;
mod tunnel;

pub use host::{Finished, Host};
pub use host_keys::KnownKeys;
pub use login::{Login, login_attribute};
pub use pool::{Hosts, Patience};
pub use script::Script;
pub use tunnel::Tunnel;
