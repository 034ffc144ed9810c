//! State that several checkouts share: locks, moves, keys and history.

mod block;
mod ceph;
mod encryption;
mod faults;
mod history;
mod locking;
mod moving;
pub mod object_server;
mod ownership;
mod samples;
pub mod seaweed;
mod speed;
mod storage;
mod tickets;

use std::time::Duration;

use age::secrecy::ExposeSecret;
use ceph::{Protocol, Versions};
use kplan::sandbox::Options;
use storage::Storage;

use crate::support::*;

/// One test of a body for each kind of store.
macro_rules! on_every_store {
    ($name:ident, |$storage:ident| $body:block) => {
        mod $name {
            use super::*;

            fn check($storage: Storage) $body

            #[test]
            fn swift() {
                check(Storage::swift());
            }

            #[test]
            fn s3() {
                check(Storage::s3());
            }

            #[test]
            #[ignore = "needs the lab"]
            fn lab() {
                check(Storage::lab());
            }

            #[test]
            fn like_ceph() {
                check(Storage::swift().like_ceph());
            }

            #[test]
            #[ignore = "needs the lab"]
            fn ceph_swift() {
                check(Storage::ceph(Protocol::Swift, Versions::Dropped));
            }

            #[test]
            #[ignore = "needs the lab"]
            fn ceph_swift_versioned() {
                check(Storage::ceph(Protocol::Swift, Versions::Kept));
            }

            #[test]
            #[ignore = "needs the lab"]
            fn ceph_s3() {
                check(Storage::ceph(Protocol::S3, Versions::Dropped));
            }

            #[test]
            #[ignore = "needs the lab"]
            fn ceph_s3_versioned() {
                check(Storage::ceph(Protocol::S3, Versions::Kept));
            }

            #[test]
            #[ignore = "needs SeaweedFS"]
            fn seaweedfs() {
                check(Storage::seaweed());
            }
        }
    };
}
use on_every_store;

const NAMES: &str = r#"
    variable "names" { default = 2 }
    resource "random_string" "name" {
      count  = var.names
      length = 24
    }
    output "names" { value = random_string.name[*].result }
"#;

/// As the first plan leaves it, to be committed.
const LOCK_FILE: &str =
    r#"{"format_version": 1, "revision": 0, "stacks": {"default": {"id": "00c0ffee00c0ffee"}}}"#;

struct Key {
    secret: String,
    public: String,
}

impl Key {
    #[allow(deprecated, reason = "it is the kind that age-keygen makes")]
    fn new() -> Self {
        let key = age::x25519::Identity::generate();
        Self { secret: key.to_string().expose_secret().to_owned(), public: key.to_public().to_string() }
    }

    /// The line of a `state` block.
    fn recipients(&self) -> String {
        format!("recipients = [\"{}\"]", self.public)
    }
}

/// What checkouts have in common.
struct Team {
    cloud: Cloud,
    storage: Storage,
    key: Key,
    config: String,
}

impl Team {
    fn new(storage: Storage, config: &str) -> Self {
        Self::on(Options::default(), storage, config)
    }

    fn on(options: Options, storage: Storage, config: &str) -> Self {
        Self { cloud: Cloud::sandbox_with(options), storage, key: Key::new(), config: config.to_owned() }
    }

    /// A fresh clone, with these lines added to its `state` block.
    fn checkout_with(&self, lines: &str) -> TestEnv {
        let env = TestEnv::on(&self.cloud);
        env.write("kplan.lock", LOCK_FILE);
        env.config(&self.config);
        env.write("state.kp", self.storage.block(&format!("{}\n{lines}", self.key.recipients())));
        env.set_env("KPLAN_STATE_KEY", &self.key.secret);
        self.storage.admit(&env, &self.cloud);
        env
    }

    fn checkout(&self) -> TestEnv {
        self.checkout_with("")
    }

    /// The requests that could have changed the cloud.
    fn writes(&self) -> Vec<String> {
        let requests = self.cloud.requests().into_iter();
        let writes = requests.filter(|one| one.method != "GET" && !one.path.ends_with("/tokens"));
        writes.map(|one| format!("{} {}", one.method, one.path)).collect()
    }

    /// The clear part of each entry of the log.
    fn headers(&self) -> Vec<Json> {
        let entries = self.storage.objects().into_iter().filter(|(name, _)| name.contains("/log/"));
        entries
            .map(|(_, text)| serde_json::from_str::<Json>(&text).unwrap()["content"]["header"].take())
            .collect()
    }
}

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn assert_private(env: &TestEnv, name: &str) {
    use std::os::unix::fs::PermissionsExt;
    assert_eq!(std::fs::metadata(env.path(name)).unwrap().permissions().mode() & 0o777, 0o600, "{name}");
}
