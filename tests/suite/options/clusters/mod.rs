//! Two small clusters on the lab's bare hosts, which have the rare settings between them.

mod existing_hosts;
mod walled;

use std::panic::{AssertUnwindSafe, catch_unwind};

/// Installs as a host's maker might: with no repository of Kubernetes, and no kubectl.
const INSTALL: &str = include_str!("install.sh");

/// A cluster takes minutes to make, so a check that fails does not stop the others.
#[derive(Default)]
struct Checks(Vec<&'static str>);

impl Checks {
    fn that(&mut self, what: &'static str, check: impl FnOnce()) {
        self.0.extend(catch_unwind(AssertUnwindSafe(check)).is_err().then_some(what));
    }

    #[track_caller]
    fn all_held(self) {
        assert!(self.0.is_empty(), "these do not hold: {:?}", self.0);
    }
}
